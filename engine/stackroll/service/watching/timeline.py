"""A stack's events, a page at a time from the latest backwards."""

from typing import Literal, get_args

from stackroll.converge.state import Happening
from stackroll.service.session import Session
from stackroll.store.records import moment
from stackroll_schemas.events import EventKind
from stackroll_schemas.watching import Timeline, TimelineEntry

Only = Literal["milestones", "failures", "operations"]

_ENTRIES = 100
_KINDS: dict[Only, list[EventKind]] = {
    "milestones": [k for k in get_args(EventKind) if k not in ("resource.started", "resource.completed")],
    "failures": [
        "operation.failed",
        "resource.failed",
        "gate.aborted",
        "gate.expired",
        "rollout.held",
        "drift.found",
    ],
    "operations": ["operation.started", "operation.completed", "operation.failed"],
}


async def timeline(
    session: Session, stack: str, before: int | None, only: Only | None, inside: str
) -> Timeline:
    found = await session.queries.events(
        (await session.find(stack)).ref.id,
        kinds=_KINDS[only] if only else (),
        inside=inside,
        before=before,
        newest_first=True,
        limit=_ENTRIES + 1,
    )
    entries = [_entry(event) for event in found[:_ENTRIES]]
    return Timeline(entries=entries, earlier=entries[-1].sequence if found[_ENTRIES:] else None)


def _entry(event: Happening) -> TimelineEntry:
    data = {
        key: len(item) if key == "members" else item for key, item in event.data.items() if key != "ahead"
    }
    return TimelineEntry(sequence=event.sequence, time=moment(event.time), kind=event.kind, data=data)
