"""The seats that a coordinator holds, and how sure of them it can be."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from stackroll.errors import Unavailable
from stackroll.store.records import Seat
from stackroll.store.seats import Fenced, Seats

log = structlog.get_logger()

RENEWALS_PER_LEASE = 5


class Tenure:
    def __init__(self, seats: Seats, lease: float, vacate: Callable[[Seat], None]) -> None:
        self._seats, self._lease, self._vacate = seats, lease, vacate
        self.held: dict[int, Seat] = {}
        self._taken_at: dict[Seat, float] = {}
        self._renewed_at: dict[Seat, float] = {}
        """When the request was sent, so the store's lease ends no sooner than ours."""
        self._news = asyncio.Event()

    @property
    def in_doubt(self) -> list[Seat]:
        """The seats that another coordinator may have taken."""
        now = time.monotonic()
        return [seat for seat, when in self._renewed_at.items() if now - when >= self._lease]

    def holds(self, seat: Seat) -> bool:
        return seat in self._renewed_at

    def held_since(self, seat: Seat, when: float) -> bool:
        return self._taken_at[seat] <= when

    def require(self, seat: Seat) -> None:
        if not self.holds(seat):
            raise Fenced(seat)

    async def confirm(self, seat: Seat) -> None:
        """Call before anything that the store cannot fence. Waits while a lease is in doubt."""
        self.require(seat)
        while self.in_doubt:
            await self._news.wait()
            self.require(seat)

    async def take(self, seat_id: int) -> Seat | None:
        began = time.monotonic()
        seat = await self._seats.take(seat_id, self._lease)
        return seat and self._hold(seat, began)

    async def take_empty(self) -> Seat:
        began = time.monotonic()
        return self._hold(await self._seats.take_empty(self._lease), began)

    async def give_up(self, seats: list[Seat]) -> None:
        """So that another coordinator need not wait for the leases."""
        for seat in seats:
            self._leave(seat)
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(5):
                await self._seats.give_up(seats)

    def lose(self, seat: Seat, why: str = "another coordinator has taken it") -> None:
        if self.holds(seat):
            log.warning("a seat is lost", seat=seat.id, why=why)
            self._leave(seat)
            self._seats.forget(seat)

    async def renew(self) -> None:
        while True:
            await asyncio.sleep(self._lease / RENEWALS_PER_LEASE)
            began, held = time.monotonic(), list(self.held.values())
            with suppress(Unavailable):
                kept = await self._seats.renew(held, self._lease) if held else set()
                for seat in held:
                    if seat not in kept:
                        self.lose(seat)
                    elif self.holds(seat):
                        self._renewed_at[seat] = began
                self._announce()

    def _hold(self, seat: Seat, since: float) -> Seat:
        if former := self.held.get(seat.id):  # Its lease ran out, and it was we who took it.
            self._leave(former)
        self.held[seat.id], self._taken_at[seat], self._renewed_at[seat] = seat, time.time(), since
        return seat

    def _leave(self, seat: Seat) -> None:
        if self.holds(seat):
            del self.held[seat.id], self._taken_at[seat], self._renewed_at[seat]
            self._vacate(seat)
            self._announce()

    def _announce(self) -> None:
        self._news.set()
        self._news.clear()
