"""How many of the broker's jobs a server has in hand.

A job that waits for the cloud stays unacknowledged, so the jobs behind it need a wider window to get past.
The width is fixed for a consumer, and a second consumer would disturb the order. So for each change the jobs
in hand go back to the queue, and are taken again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import structlog

from stackroll.bus.bus import Bus, JobHandler
from stackroll.coordinator.background import Background
from stackroll.servers import persistently

log = structlog.get_logger()

_USUAL, _WIDEST, _GROWTH = 64, 16_384, 4
_MAX_BYTES = 256 << 20
_REST_SECONDS, _LOOK_SECONDS = 1, 0.25


class JobWindow:
    def __init__(self, bus: Bus, take: JobHandler, ask_store: Callable[[], Awaitable[object]]) -> None:
        self._bus, self._take, self._ask_store = bus, take, ask_store
        self.waiting = 0
        self._width = _USUAL
        self._in_hand = self._bytes_in_hand = self._settled = 0
        self._store_failed, self._cloud_failed = asyncio.Event(), asyncio.Event()
        self._changing = asyncio.Lock()
        self._background = Background()

    async def open(self) -> None:
        self._stop = await self._bus.consume_jobs(self._hold, self._width)
        self._background.spawn(self._rest_while_the_store_fails())
        self._background.spawn(self._fit_while_the_cloud_fails())

    async def close(self) -> None:
        await self._background.close()
        await self._stop()

    def rest(self) -> None:
        """Until the store answers. Meanwhile another coordinator may do better with the jobs."""
        self._store_failed.set()

    @contextmanager
    def making_room(self) -> Iterator[None]:
        """Around a job's wait for the cloud."""
        self.waiting += 1
        self._cloud_failed.set()
        try:
            yield
        finally:
            self.waiting -= 1

    async def _hold(self, body: bytes, *properties: Any) -> bool:
        self._in_hand += 1
        self._bytes_in_hand += len(body)
        try:
            return await self._take(body, *properties)
        finally:
            self._in_hand -= 1
            self._bytes_in_hand -= len(body)
            self._settled += 1

    async def _rest_while_the_store_fails(self) -> None:
        while await self._store_failed.wait():
            await self._reopen(_USUAL)

    async def _fit_while_the_cloud_fails(self) -> None:
        while await self._cloud_failed.wait():
            settled = self._settled
            await asyncio.sleep(_LOOK_SECONDS)
            if self.waiting:
                is_stuck = self._in_hand >= self._width and self._settled == settled
                if is_stuck and self._width < _WIDEST and self._bytes_in_hand * _GROWTH <= _MAX_BYTES:
                    log.warning("taking more jobs in hand, to get past those that wait", jobs=self._in_hand)
                    await self._reopen(self._width * _GROWTH)
            elif self._width == _USUAL:
                self._cloud_failed.clear()
            elif settled == self._settled and not self._in_hand:
                await self._reopen(_USUAL)

    async def _reopen(self, width: int) -> None:
        async with self._changing:
            await self._stop()
            await asyncio.sleep(_REST_SECONDS)
            await persistently(self._ask_store)
            self._store_failed.clear()
            self._width = width
            self._stop = await persistently(self._bus.consume_jobs, self._hold, width)
