"""Reads events from the store in order. A reader misses none, or is told that they have expired."""

import asyncio
import time
from contextlib import suppress
from typing import Self

from stackroll.errors import Refused, Unavailable
from stackroll.store.queries import StoredStack
from stackroll.store.store import Store
from stackroll_schemas.events import EventPage

EVENTS_PER_READ = 2000
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.02, 0.25


class EventReader:
    """A position is an event's sequence in one stack, or its place in the project's feed."""

    def __init__(self, store: Store, project: str, stack: StoredStack | None) -> None:
        self._store, self._project = store, project
        self._stack = stack.ref if stack else None
        self._deleted = bool(stack and stack.header.gone)
        self._pause = 0.0
        self.position = 0
        self.finished = False
        """Whether it has read the last event of a stack that was deleted."""

    async def seek(self, after: int | None) -> Self:
        """0 is before the oldest event that is kept, and None is after the latest."""
        latest = await self._latest() if after != 0 else 0
        if after and latest and after > latest:  # As when a stack's name has passed to a new one.
            raise Refused(f"there is no event {after}, the latest is {latest}; start again from 0", "expired")
        self.position = latest if after is None else after
        return self

    async def read(self) -> EventPage:
        """The next events, or none if there are none yet."""
        page = await (self._read_stack() if self._stack else self._read_feed())
        if page:
            self.position, last = page[-1]
            deletion = last.kind == "operation.completed" and last.data["action"] == "DELETE"
            self._deleted |= deletion and self._stack is not None
        full = len(page) == EVENTS_PER_READ
        self.finished = self._deleted and not full
        idle = min(max(self._pause * 1.5, _FIRST_POLL_SECONDS), _LAST_POLL_SECONDS)
        self._pause = 0 if full else _FIRST_POLL_SECONDS if page else idle
        return page

    async def wait(self, patience: float) -> EventPage:
        """The next events, or none after `patience` seconds. It outlasts an outage of the store."""
        deadline = time.monotonic() + patience
        while not self.finished and time.monotonic() < deadline:
            await asyncio.sleep(self._pause)
            self._pause = self._pause or _FIRST_POLL_SECONDS
            with suppress(Unavailable):
                if page := await self.read():
                    return page
        return []

    async def _read_stack(self) -> EventPage:
        assert self._stack
        found = await self._store.queries.events(self._stack.id, after=self.position, limit=EVENTS_PER_READ)
        if found and self.position and found[0].sequence != self.position + 1:
            raise self._expired()
        return [(event.sequence, self._stack.event(event)) for event in found]

    async def _read_feed(self) -> EventPage:
        expired = await self._store.retention.expired(self._project)
        if 0 < self.position < expired:
            raise self._expired()
        after = self.position or expired
        found = await self._store.queries.feed(self._project, after, EVENTS_PER_READ)
        if found and self.position and found[0][0] != after + 1:  # Pruned between the two reads.
            raise self._expired()
        return [(position, owner.event(event)) for position, owner, event in found]

    async def _latest(self) -> int:
        if self._stack is None:
            return await self._store.queries.feed_end(self._project)
        found = await self._store.queries.events(self._stack.id, limit=1, newest_first=True)
        return found[0].sequence if found else 0

    def _expired(self) -> Refused:
        return Refused(f"the events after {self.position} have expired; start again from 0", "expired")
