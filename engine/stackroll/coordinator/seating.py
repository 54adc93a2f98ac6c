"""Keeps a coordinator's seats, and takes over those whose holders are gone.

A coordinator has one seat of its own, to which idle stacks go when a job for them is submitted
here. Stacks never leave a seat while they have work, and a seat's report queue is named for the
seat. So whoever takes a seat over gets its stacks and every result that was on the way to them.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import structlog

from stackroll.bus.bus import Bus, Stop
from stackroll.errors import Unavailable
from stackroll.store.records import Seat
from stackroll.store.seats import Seats
from stackroll_schemas.tasks import Report
from stackroll_workers.link import BusError

log = structlog.get_logger()

POLL_SECONDS = 0.2
_RENEWALS_PER_LEASE = 5


class Occupant(Protocol):
    def wants(self, stack_id: str) -> bool: ...

    def notice(self, stack_id: str, seat: Seat, submitted: int) -> None: ...

    def vacate(self, seat: Seat) -> None: ...

    def receiver(self, seat: Seat) -> Callable[[Report], Awaitable[None]]: ...


class Seating:
    def __init__(self, seats: Seats, bus: Bus, lease: float, occupant: Occupant) -> None:
        self._seats, self._bus, self._lease, self._occupant = seats, bus, lease, occupant
        self.own: Seat
        self.held: dict[int, Seat] = {}
        self._stops: dict[Seat, Stop] = {}
        self._lost: list[Seat] = []
        self._renewed_at = time.monotonic()
        self._poll_now = asyncio.Event()

    @property
    def secure(self) -> bool:
        return self.held.get(self.own.id) == self.own and time.monotonic() - self._renewed_at < self._lease

    async def start(self) -> None:
        self.own = await self._seats.take_empty(self._lease)
        self.held[self.own.id] = self.own
        await self._listen(self.own)

    def poll_now(self) -> None:
        self._poll_now.set()

    def lose(self, seat: Seat) -> None:
        if self.held.get(seat.id) == seat:
            log.warning("another coordinator has taken over", seat=seat.id)
            self._leave(seat)
            self._seats.forget(seat)
            self.poll_now()

    async def renew(self) -> None:
        while True:
            await asyncio.sleep(self._lease / _RENEWALS_PER_LEASE)
            began, held = time.monotonic(), set(self.held.values())
            with suppress(Unavailable):
                for seat in held - await self._seats.renew(held, self._lease):
                    self.lose(seat)
                self._renewed_at = began

    async def poll(self) -> None:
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

    async def close(self) -> None:
        """Give up every seat, so that another coordinator need not wait for the leases."""
        for stop in self._stops.values():
            await stop()
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(self._seats.give_up(list(self.held.values())), 5)

    async def _look_around(self) -> None:
        while self._lost:
            if stop := self._stops.pop(self._lost.pop(), None):
                await stop()
        if self.held.get(self.own.id) != self.own:
            await self.start()
        stacks = await self._seats.owned_stacks()
        wanted = {seat for stack_id, seat, _ in stacks if self._occupant.wants(stack_id)}
        for seat_id in sorted(wanted - self.held.keys()):
            if seat := await self._seats.take(seat_id, self._lease):
                log.info("taking over", seat=seat_id)
                self.held[seat_id] = seat
                # Read again, now that nobody else can change them: a report must find its stack noticed.
                stacks = await self._seats.owned_stacks()
        for stack_id, seat_id, submitted in stacks:
            if seat_id in self.held and self._occupant.wants(stack_id):
                self._occupant.notice(stack_id, self.held[seat_id], submitted)
        in_use = {seat_id for _, seat_id, _ in stacks} | {self.own.id}
        for seat in list(self.held.values()):
            if seat.id not in in_use:
                self._leave(seat)
                await self._seats.give_up([seat])
            elif seat not in self._stops:
                await self._listen(seat)

    async def _listen(self, seat: Seat) -> None:
        self._stops[seat] = await self._bus.consume_reports(seat.id, self._occupant.receiver(seat))

    def _leave(self, seat: Seat) -> None:
        self.held.pop(seat.id, None)
        self._lost.append(seat)
        self._occupant.vacate(seat)
