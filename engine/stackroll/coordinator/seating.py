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
from stackroll.coordinator.tenure import RENEWALS_PER_LEASE, Tenure
from stackroll.errors import Unavailable
from stackroll.store.records import Seat
from stackroll.store.seats import Seats
from stackroll_schemas.tasks import Report
from stackroll_workers.link import BusError

log = structlog.get_logger()

POLL_SECONDS = 0.2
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
        self.tenure = Tenure(seats, lease, self._vacate)
        self._overdue: set[Seat] = set()
        self._stops: dict[Seat, Stop] = {}
        self._awake_at = self._connected_at = self._visited_at = time.monotonic()
        self._troubled_at = self._aside_until = 0.0
        self._visited = -1
        self._poll_now = asyncio.Event()
        self._renewing, self._looking, self._leaving = Background(), Background(), Background()

    @property
    def secure(self) -> bool:
        return self.tenure.holds(self.own) and not self.tenure.in_doubt

    @property
    def attentive(self) -> bool:
        """Whether reports have been able to reach us. If not, a silent worker is not a lost one."""
        self._note_trouble()
        return time.monotonic() - self._troubled_at > _CATCH_UP_SECONDS

    async def start(self) -> None:
        self.own = await self.tenure.take_empty()
        await self._listen(self.own)
        self._renewing.keep_running(self.tenure.renew)
        self._looking.keep_running(self._watch)
        self._looking.keep_running(self._poll)

    def poll_now(self) -> None:
        self._poll_now.set()

    async def stop_listening(self) -> None:
        await self._looking.close()
        while self._stops:
            await self._stops.popitem()[1]()

    async def close(self) -> None:
        await self._renewing.close()
        await self.tenure.give_up(list(self.tenure.held.values()))
        await self._leaving.close(grace=1)

    async def _watch(self) -> None:
        """A coordinator that can reach only one of the store and the broker must not keep another out."""
        while True:
            await asyncio.sleep(self._lease / RENEWALS_PER_LEASE)
            self._note_trouble()
            stalled = self._stalled  # Then neither link has had its chance yet.
            self._awake_at = now = time.monotonic()
            for seat in self.tenure.in_doubt if self._bus.external and not stalled else ():
                self.tenure.lose(seat, "it could not be renewed")
            if self._bus.healthy or stalled:
                self._connected_at, self._aside_until = now, 0
            elif now - self._connected_at >= self._lease:
                # Only for a while. If nobody has the broker, somebody must still answer jobs and keep time.
                log.warning("the broker cannot be reached, so other coordinators may take over")
                self._connected_at = self._aside_until = now + self._lease / 2
                self._leaving.spawn(self.tenure.give_up(list(self.tenure.held.values())))

    @property
    def _stalled(self) -> bool:
        """Whether this process has just been frozen, or too busy to keep time."""
        return time.monotonic() - self._awake_at > 2 * self._lease / RENEWALS_PER_LEASE

    def _note_trouble(self) -> None:
        if self._stalled or not self._bus.healthy:
            self._troubled_at = time.monotonic()

    async def _poll(self) -> None:
        trouble = None
        while True:
            self._poll_now.clear()
            try:
                if time.monotonic() >= self._aside_until:
                    await self._look_around()
                trouble = None
            except (Unavailable, BusError) as error:
                if trouble != (trouble := str(error)):
                    log.warning("cannot look for work", problem=trouble)
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._poll_now.wait()

    async def _look_around(self) -> None:
        tenure, occupant = self.tenure, self._occupant
        if not tenure.holds(self.own):
            self.own = await tenure.take_empty()
        stacks = await self._seats.owned_stacks()
        if await self._take_over({seat_id for stack_id, seat_id, _ in stacks if occupant.wants(stack_id)}):
            # Read again, now that nobody else can change them: a report must find its stack noticed.
            stacks = await self._seats.owned_stacks()
        for stack_id, seat_id, submitted in stacks:
            # On a broker a seat's reports all come here, so none of its stacks may be left out.
            if (held := tenure.held.get(seat_id)) and (self._bus.external or occupant.wants(stack_id)):
                occupant.notice(stack_id, held, submitted, overdue=held in self._overdue)
        self._overdue.clear()
        in_use = {seat_id for _, seat_id, _ in stacks} | {self.own.id}
        if time.monotonic() - self._visited_at < _CATCH_UP_SECONDS:
            in_use.add(self._visited)
        if spare := [seat for seat in tenure.held.values() if seat.id not in in_use]:
            await tenure.give_up(spare)
        for seat in [seat for seat in tenure.held.values() if seat not in self._stops]:
            await self._listen(seat)

    async def _take_over(self, wanted: set[int]) -> bool:
        """Whether it took any seat."""
        held = self.tenure.held.keys()
        visit_due = self._roams and time.monotonic() - self._visited_at > self._lease + _CATCH_UP_SECONDS
        if wanted <= held and not visit_due:
            return False
        vacant, taken = await self._seats.vacant(), False
        visits = self._next_visit(vacant) if visit_due else set()
        for seat_id in sorted((wanted | visits) - held):
            if seat := await self.tenure.take(seat_id):
                taken = True
                if seat_id in wanted:
                    log.info("taking over", seat=seat_id)
                if vacant.get(seat_id):
                    self._overdue.add(seat)
        return taken

    def _next_visit(self, vacant: Collection[int]) -> set[int]:
        """One at a time, so that a coordinator which starts finds a free seat and need not add one."""
        self._visited = min(vacant, key=lambda seat_id: (seat_id <= self._visited, seat_id), default=-1)
        self._visited_at = time.monotonic()
        return {self._visited} if vacant else set()

    async def _listen(self, seat: Seat) -> None:
        self._stops[seat] = await self._bus.consume_reports(seat.id, partial(self._occupant.receive, seat))
        if not self.tenure.holds(seat):
            self._vacate(seat)

    def _vacate(self, seat: Seat) -> None:
        self._occupant.vacate(seat)
        if stop := self._stops.pop(seat, None):
            self._leaving.spawn(_call(stop))
        self.poll_now()


async def _call(stop: Stop) -> None:
    await stop()
