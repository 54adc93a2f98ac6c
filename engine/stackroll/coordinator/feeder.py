"""Passes committed events on, off the critical path: into their project's feed, the log and the broker."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import structlog

from stackroll.bus.bus import Bus
from stackroll.converge.state import Happening
from stackroll.coordinator.owned import Owned
from stackroll.coordinator.tenure import Tenure
from stackroll.servers import persistently
from stackroll.store.seats import Fenced
from stackroll.store.store import Store
from stackroll_schemas.events import Event

log = structlog.get_logger()

_PAUSE_SECONDS = 0.05
"""Between rounds, so that a busy stack's events are handled many at a time."""
_EVENTS_PER_PUBLISH = 256
_STACKS_AT_ONCE = 1000
_ROUTINE = ("resource.started", "resource.completed")


class Feeder:
    def __init__(self, store: Store, bus: Bus, tenure: Tenure) -> None:
        self._store, self._bus, self._tenure = store, bus, tenure
        self._to_feed: dict[Owned, None] = {}
        self._to_publish: dict[Owned, None] = {}
        self._feed_due, self._publish_due = asyncio.Event(), asyncio.Event()
        self._hurried = asyncio.Event()

    def add(self, owned: Owned, events: list[Happening]) -> None:
        in_detail = log.is_enabled_for(logging.DEBUG)
        for event in events:
            if in_detail or event.kind not in _ROUTINE:
                _log(owned, event)
        if owned.fed < owned.committed:
            self._to_feed[owned] = None
            self._feed_due.set()
        if not self._bus.external:
            owned.published = owned.committed
        elif owned.published < owned.committed:
            self._to_publish[owned] = None
            self._publish_due.set()

    def hurry(self) -> None:
        """Cut the present pause short, since someone waits for the last events."""
        self._hurried.set()
        self._hurried.clear()

    def drop(self, owned: Owned) -> None:
        self._to_feed.pop(owned, None)
        self._to_publish.pop(owned, None)

    async def feed(self) -> None:
        while True:
            await self._next_round(self._feed_due, self._to_feed)
            stacks = list(islice(self._to_feed, _STACKS_AT_ONCE))
            for seat in sorted({owned.seat for owned in stacks}):
                await self._extend_feed({owned: owned.committed for owned in stacks if owned.seat == seat})

    async def publish(self) -> None:
        """Reads the events back from the store, so that a broker which is down costs no memory."""
        while True:
            await self._next_round(self._publish_due, self._to_publish)
            while self._to_publish and await self._publish(self._next_spans()) == _EVENTS_PER_PUBLISH:
                pass

    async def _extend_feed(self, runs: dict[Owned, int]) -> None:
        seat, named = next(iter(runs)).seat, [(owned.ref, last) for owned, last in runs.items()]
        try:
            await persistently(self._store.journal.extend_feed, [seat], named)
        except Fenced:  # The seat's next holder does it.
            return self._tenure.lose(seat)
        for owned, last in runs.items():
            owned.fed = max(owned.fed, last)
            _move_on(self._to_feed, owned, owned.fed)
        return None

    def _next_spans(self) -> dict[Owned, int]:
        """Stacks take turns, each with the last event to publish now."""
        spans, room = {}, _EVENTS_PER_PUBLISH
        for owned in islice(self._to_publish, _EVENTS_PER_PUBLISH):
            spans[owned] = min(owned.published + room, owned.committed)
            if not (room := room - (spans[owned] - owned.published)):
                break
        return spans

    async def _publish(self, spans: dict[Owned, int]) -> int:
        """Gives the number of events."""
        wanted = [(owned.id, owned.published, last) for owned, last in spans.items()]
        stored = await persistently(self._store.queries.spans_of_events, wanted)
        events = [owned.ref.event(event) for owned in spans for event in stored[owned.id]]
        with suppress(Fenced):  # The stacks of the other seats keep their places.
            await persistently(self._send, spans, events)
            for owned, last in spans.items():
                owned.published = max(owned.published, last)
                _move_on(self._to_publish, owned, owned.published)
        return len(events)

    async def _send(self, stacks: Iterable[Owned], events: list[Event]) -> None:
        for seat in sorted({owned.seat for owned in stacks}):
            await self._tenure.confirm(seat)
        await self._bus.publish_events(events)

    async def _next_round(self, due: asyncio.Event, line: dict[Owned, None]) -> None:
        if not line:
            due.clear()
            await due.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PAUSE_SECONDS):
                await self._hurried.wait()


def _move_on(line: dict[Owned, None], owned: Owned, reached: int) -> None:
    """A stack keeps its place until its events are through, so that a failure forgets none."""
    if owned in line:
        del line[owned]
        if reached < owned.committed:
            line[owned] = None
        owned.wake_if_done()


def _log(owned: Owned, event: Happening) -> None:
    write = (
        log.debug if event.kind in _ROUTINE else log.warning if event.kind.endswith(".failed") else log.info
    )
    data = event.data
    write(
        event.kind,
        stack=owned.ref.name,
        operation=data.get("operation"),
        resource=event.path or None,
        action=data.get("action"),
        reason=data.get("reason") or None,
    )
