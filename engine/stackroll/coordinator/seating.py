"""Keeps a coordinator's seats, and takes over those whose holders are gone.

A coordinator has one seat of its own, to which idle stacks go when a job for them is submitted
here. Stacks never leave a seat while they have work, and a seat's report queue is named for the
seat. So whoever takes a seat over gets its stacks and every result that was on the way to them.
"""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Protocol

import structlog

from stackroll.bus.bus import Bus, Stop
from stackroll.coordinator.background import Background
from stackroll.errors import Unavailable
from stackroll.store.records import Seat
from stackroll.store.seats import Fenced, Seats
from stackroll_schemas.tasks import Report
from stackroll_workers.link import BusError

log = structlog.get_logger()

POLL_SECONDS = 0.2
_RENEWALS_PER_LEASE = 5
_CATCH_UP_SECONDS = 1
"""For reports that have piled up to come in."""


class Occupant(Protocol):
    def wants(self, stack_id: str) -> bool: ...

    def notice(self, stack_id: str, seat: Seat, submitted: int, *, overdue: bool) -> None: ...

    def vacate(self, seat: Seat) -> None: ...

    async def receive(self, seat: Seat, report: Report) -> None: ...


class Seating:
    def __init__(self, seats: Seats, bus: Bus, lease: float, occupant: Occupant, *, roams: bool) -> None:
        """One that `roams` also visits the empty seats in turn, for late reports that nobody would hear."""
        self._seats, self._bus, self._lease, self._occupant, self._roams = seats, bus, lease, occupant, roams
        self.own: Seat
        self.held: dict[int, Seat] = {}
        self._taken_at: dict[Seat, float] = {}
        self._overdue: set[Seat] = set()
        self._stops: dict[Seat, Stop] = {}
        self._renewed_at = self._awake_at = self._visited_at = time.monotonic()
        self._troubled_at = 0.0
        self._visited = -1
        self._poll_now, self._news = asyncio.Event(), asyncio.Event()
        self._renewing, self._polling = Background(), Background()

    @property
    def secure(self) -> bool:
        return self.held.get(self.own.id) == self.own and self._fresh

    @property
    def attentive(self) -> bool:
        """Whether reports have been able to reach us. If not, a silent worker is not a lost one."""
        self._note_trouble()
        return time.monotonic() - self._troubled_at > _CATCH_UP_SECONDS

    @property
    def _fresh(self) -> bool:
        return time.monotonic() - self._renewed_at < self._lease

    async def start(self) -> None:
        await self._sit_down()
        await self._listen(self.own)
        self._renewing.keep_running(self._renew)
        self._polling.keep_running(self._poll)

    def poll_now(self) -> None:
        self._poll_now.set()

    def held_since(self, seat: Seat, when: float) -> bool:
        return self._taken_at[seat] <= when

    def require(self, seat: Seat) -> None:
        if self.held.get(seat.id) != seat:
            raise Fenced(seat)

    async def confirm(self, seat: Seat) -> None:
        """Call before anything that the store cannot fence. Waits while the seat's lease is in doubt."""
        self.require(seat)
        while not self._fresh:
            await self._news.wait()
            self.require(seat)

    def lose(self, seat: Seat) -> None:
        if self.held.get(seat.id) == seat:
            log.warning("another coordinator has taken over", seat=seat.id)
            self._leave(seat)
            self._seats.forget(seat)
            self.poll_now()

    async def stop_listening(self) -> None:
        await self._polling.close()
        while self._stops:
            await self._stops.popitem()[1]()

    async def close(self) -> None:
        """Give up every seat, so that another coordinator need not wait for the leases."""
        await self._renewing.close()
        held, self.held = list(self.held.values()), {}
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(self._seats.give_up(held), 5)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self._lease / _RENEWALS_PER_LEASE)
            began, held = time.monotonic(), set(self.held.values())
            self._note_trouble()
            self._awake_at = began
            with suppress(Unavailable):
                for seat in held - await self._seats.renew(held, self._lease):
                    self.lose(seat)
                self._renewed_at = began
                self._news.set()
                self._news.clear()

    def _note_trouble(self) -> None:
        stalled = time.monotonic() - self._awake_at > 2 * self._lease / _RENEWALS_PER_LEASE
        if stalled or not self._bus.healthy:
            self._troubled_at = time.monotonic()

    async def _poll(self) -> None:
        trouble = None
        while True:
            self._poll_now.clear()
            try:
                await self._look_around()
                trouble = None
            except (Unavailable, BusError) as error:
                if trouble != (trouble := str(error)):
                    log.warning("cannot look for work", problem=trouble)
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._poll_now.wait()

    async def _look_around(self) -> None:
        for seat in [seat for seat in self._stops if self.held.get(seat.id) != seat]:
            await self._stops.pop(seat)()
        if self.held.get(self.own.id) != self.own:
            await self._sit_down()
        stacks = await self._seats.owned_stacks()
        if await self._take_over({seat for stack_id, seat, _ in stacks if self._occupant.wants(stack_id)}):
            # Read again, now that nobody else can change them: a report must find its stack noticed.
            stacks = await self._seats.owned_stacks()
        for stack_id, seat_id, submitted in stacks:
            # On a broker a seat's reports all come here, so none of its stacks may be left out.
            if (held := self.held.get(seat_id)) and (self._bus.external or self._occupant.wants(stack_id)):
                self._occupant.notice(stack_id, held, submitted, overdue=held in self._overdue)
        self._overdue.clear()
        in_use = {seat_id for _, seat_id, _ in stacks} | {self.own.id}
        if time.monotonic() - self._visited_at < _CATCH_UP_SECONDS:
            in_use.add(self._visited)
        for seat in list(self.held.values()):
            if seat.id not in in_use:
                self._leave(seat)
                await self._seats.give_up([seat])
            elif seat not in self._stops:
                await self._listen(seat)

    async def _take_over(self, wanted: set[int]) -> bool:
        """Whether it took any seat."""
        visit_due = self._roams and time.monotonic() - self._visited_at > self._lease + _CATCH_UP_SECONDS
        if wanted <= self.held.keys() and not visit_due:
            return False
        vacant, taken = await self._seats.vacant(), False
        visits = self._next_visit(vacant) if visit_due else set()
        for seat_id in sorted((wanted | visits) - self.held.keys()):
            if seat := await self._seats.take(seat_id, self._lease):
                if seat_id in wanted:
                    log.info("taking over", seat=seat_id)
                if vacant.get(seat_id):
                    self._overdue.add(seat)
                self._hold(seat)
                taken = True
        return taken

    def _next_visit(self, vacant: Collection[int]) -> set[int]:
        """One at a time, so that a coordinator which starts finds a free seat and need not add one."""
        self._visited = min(vacant, key=lambda seat_id: (seat_id <= self._visited, seat_id), default=-1)
        self._visited_at = time.monotonic()
        return {self._visited} if vacant else set()

    async def _sit_down(self) -> None:
        self.own = await self._seats.take_empty(self._lease)
        self._hold(self.own)

    def _hold(self, seat: Seat) -> None:
        if former := self.held.get(seat.id):  # Its lease ran out, and it was we who took it.
            self._leave(former)
        self.held[seat.id], self._taken_at[seat] = seat, time.time()

    async def _listen(self, seat: Seat) -> None:
        self._stops[seat] = await self._bus.consume_reports(seat.id, partial(self._occupant.receive, seat))

    def _leave(self, seat: Seat) -> None:
        if self.held.get(seat.id) == seat:
            del self.held[seat.id], self._taken_at[seat]
            self._occupant.vacate(seat)
