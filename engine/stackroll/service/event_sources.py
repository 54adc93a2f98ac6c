"""The two orders in which events are read from the store: one stack's, and a whole project's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

from stackroll.converge.state import Happening
from stackroll.errors import Refused
from stackroll.store.records import StackRef
from stackroll.store.store import Store
from stackroll_schemas.events import EventFilter, EventPage

PAGE_SIZE = 1000
"""A full page ends at a multiple of this, so readers who began at different places come to share pages."""
_SEQUENCES, _BASES = 10**10, 900_000
"""Their product is a number that JavaScript can hold."""


@dataclass(slots=True)
class Page:
    """Events that follow each other, each with its position."""

    entries: list[tuple[int, StackRef, Happening]]
    has_deletion: bool = False
    """It is one stack's, and says that the stack is gone. The clean-up after a stale run may follow that."""
    _encoded: dict[EventFilter, bytes] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.entries)

    @property
    def end(self) -> int:
        return self.entries[-1][0]

    def events(self, only: EventFilter) -> EventPage:
        return [(at, stack.event(e)) for at, stack, e in self.entries if only.admits(e.kind, e.path)]

    def encoded(self, only: EventFilter, encode: Callable[[EventPage], bytes]) -> bytes:
        """Made once, however many readers share the page."""
        if only not in self._encoded:
            self._encoded[only] = encode(self.events(only))
        return self._encoded[only]


class StackEvents(NamedTuple):
    """A position is an event's sequence, plus `base`."""

    store: Store
    stack: StackRef
    base: int = 0

    async def latest(self) -> int:
        found = await self.store.queries.events(self.stack.id, limit=1, newest_first=True)
        return self.base + found[0].sequence if found else 0

    async def page(self, after: int, most: int = PAGE_SIZE) -> Page:
        seen = after % _SEQUENCES
        found = await self.store.queries.events(self.stack.id, after=seen, limit=min(most, _room(seen)))
        if seen and found and found[0].sequence != seen + 1:
            raise _expired(after)
        entries = [(self.base + event.sequence, self.stack, event) for event in found]
        return Page(entries, any(map(_is_deletion, found)))

    async def is_deleted(self) -> bool:
        found = await self.store.queries.stack(self.stack.id)
        return found is None or found.header.gone


async def stack_events(store: Store, stack: StackRef, after: int | None, *, by_name: bool) -> StackEvents:
    """Under a name that was used before, positions also tell the stack, so no reader strays into another."""
    base = (1 + crc32(stack.id.encode()) % (_BASES - 1)) * _SEQUENCES
    reach = await store.queries.reach_of_namesakes(stack) if by_name else 0
    given_base = after - after % _SEQUENCES if after else 0
    if given_base not in (0, base) or (after and after <= reach):
        raise Refused(
            f"the position {after} may be of an earlier stack named {stack.name!r}; "
            "resume by the stack's id, or start again from 0",
            "expired",
        )
    return StackEvents(store, stack, given_base if after else base if reach else 0)


class ProjectEvents(NamedTuple):
    """A position is an event's place in the project's feed."""

    store: Store
    project: str

    async def latest(self) -> int:
        return await self.store.queries.feed_end(self.project)

    async def page(self, after: int, most: int = PAGE_SIZE) -> Page:
        start = after or await self.store.retention.expired(self.project)
        found = await self.store.queries.feed(self.project, start, min(most, _room(start)))
        # Asked afterwards, since pruning leaves holes in the feed, and may have happened a moment ago.
        if start < await self.store.retention.expired(self.project):
            raise _expired(start)
        return Page(found)

    async def is_deleted(self) -> bool:
        return False


EventSource = StackEvents | ProjectEvents
"""In either, 0 stands before the oldest event that is kept. Any other position is followed by the next."""


def _room(after: int) -> int:
    return PAGE_SIZE - after % PAGE_SIZE


def _is_deletion(event: Happening) -> bool:
    return event.kind == "operation.completed" and event.data["action"] == "DELETE"


def _expired(after: int) -> Refused:
    return Refused(f"the events after {after} have expired; start again from 0", "expired")
