"""Lets those who follow the same events share one poll of the store, and one copy of each page."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from stackroll.errors import Unavailable
from stackroll.service.event_sources import PAGE_SIZE, EventSource, Page

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.02, 0.25
_KEEP_SECONDS = 5
_MAX_KEPT_EVENTS = 20_000
"""A reader who is further behind than what is kept reads from the store again."""

_Key = tuple[EventSource, int]


@dataclass(slots=True)
class _Poll:
    task: asyncio.Task[Page]
    waiters: int = 0


class Tails:
    def __init__(self) -> None:
        self._polls: dict[_Key, _Poll] = {}
        self._kept: dict[_Key, Page] = {}
        self._kept_events = 0

    async def next_page(self, source: EventSource, after: int) -> Page:
        """Waits until there is one, through any outage of the store."""
        key = (source, after)
        if page := self._kept.get(key):
            return page
        if key not in self._polls:
            self._polls[key] = _Poll(asyncio.create_task(self._poll(source, after)))
        poll = self._polls[key]
        poll.waiters += 1
        try:
            return await asyncio.shield(poll.task)
        finally:
            poll.waiters -= 1
            if not poll.waiters:
                poll.task.cancel()
                del self._polls[key]

    async def _poll(self, source: EventSource, after: int) -> Page:
        # After a page that was not full, let some events gather.
        pause = _FIRST_POLL_SECONDS if after % PAGE_SIZE else 0
        while True:
            await asyncio.sleep(pause)
            with suppress(Unavailable):
                if page := await source.page(after):
                    self._keep((source, after), page)
                    return page
            pause = min(max(pause * 1.5, _FIRST_POLL_SECONDS), _LAST_POLL_SECONDS)

    def _keep(self, key: _Key, page: Page) -> None:
        self._drop(key)
        self._kept[key] = page
        self._kept_events += len(page.entries)
        while self._kept_events > _MAX_KEPT_EVENTS:
            self._drop(next(iter(self._kept)))
        asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._drop, key)

    def _drop(self, key: _Key) -> None:
        if page := self._kept.pop(key, None):
            self._kept_events -= len(page.entries)
