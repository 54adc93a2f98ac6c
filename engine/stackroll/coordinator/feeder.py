"""Passes committed events on, off the critical path: into their project's feed, the log and the broker."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

from stackroll.bus.bus import Bus
from stackroll.converge.state import Happening
from stackroll.coordinator.outbox import persistently
from stackroll.coordinator.owned import Owned
from stackroll.store.seats import Fenced
from stackroll.store.store import Store

log = structlog.get_logger()

_PAUSE_SECONDS = 0.02
"""Between rounds, so that a busy stack's events are handled many at a time."""
_EVENTS_PER_PUBLISH = 256
_STACKS_AT_ONCE = 1000


class Feeder:
    def __init__(self, store: Store, bus: Bus, nudge: Callable[[Owned], None]) -> None:
        self._store, self._bus, self._nudge = store, bus, nudge
        self._to_feed: dict[Owned, None] = {}
        self._to_publish: dict[Owned, None] = {}
        self._feed_due, self._publish_due = asyncio.Event(), asyncio.Event()

    def add(self, owned: Owned, events: list[Happening]) -> None:
        for event in events:
            _log(owned, event)
        if owned.fed < owned.committed:
            self._to_feed[owned] = None
            self._feed_due.set()
        if not self._bus.external:
            owned.published = owned.committed
        elif owned.published < owned.committed:
            self._to_publish[owned] = None
            self._publish_due.set()

    def drop(self, owned: Owned) -> None:
        self._to_feed.pop(owned, None)
        self._to_publish.pop(owned, None)

    async def feed(self) -> None:
        while await self._feed_due.wait():
            await asyncio.sleep(_PAUSE_SECONDS)
            self._feed_due.clear()
            behind, self._to_feed = list(self._to_feed), {}
            for start in range(0, len(behind), _STACKS_AT_ONCE):
                await self._extend_feed(behind[start : start + _STACKS_AT_ONCE])

    async def publish(self) -> None:
        """Reads the events back from the store, so that a broker which is down costs no memory."""
        while await self._publish_due.wait():
            await asyncio.sleep(_PAUSE_SECONDS)
            self._publish_due.clear()
            while spans := self._next_spans():
                wanted = [(owned.id, owned.published, last) for owned, last in spans.items()]
                stored = await persistently(self._store.queries.spans_of_events, wanted)
                events = [owned.ref.event(event) for owned in spans for event in stored[owned.id]]
                await persistently(self._bus.publish_events, events)
                for owned, last in spans.items():
                    owned.published = last
                    self._nudge(owned)
                    if last < owned.committed:
                        self._to_publish[owned] = None
                if len(events) < _EVENTS_PER_PUBLISH:
                    break

    async def _extend_feed(self, stacks: list[Owned]) -> None:
        for seat in {owned.seat for owned in stacks}:
            runs = {owned: owned.committed for owned in stacks if owned.seat == seat}
            with suppress(Fenced):  # The seat's next holder does it.
                await persistently(
                    self._store.journal.extend_feed, [seat], [(o.ref, n) for o, n in runs.items()]
                )
                for owned, last in runs.items():
                    owned.fed = last
                    self._nudge(owned)

    def _next_spans(self) -> dict[Owned, int]:
        """Stacks take turns, each with the last event to publish now."""
        spans, room = {}, _EVENTS_PER_PUBLISH
        while self._to_publish and room:
            del self._to_publish[owned := next(iter(self._to_publish))]
            if count := min(room, owned.committed - owned.published):
                spans[owned] = owned.published + count
                room -= count
        return spans


def _log(owned: Owned, event: Happening) -> None:
    routine = event.kind in ("resource.started", "resource.completed")
    write = log.debug if routine else log.warning if event.kind.endswith(".failed") else log.info
    data = event.data
    write(
        event.kind,
        stack=owned.ref.name,
        operation=data.get("operation"),
        resource=event.path or None,
        action=data.get("action"),
        reason=data.get("reason") or None,
    )
