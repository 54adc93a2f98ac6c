"""The readers' side of the store. It needs no coordinator."""

from collections.abc import Collection, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Select, and_, bindparam, func, or_, select

from stackroll.aside import LARGE_STACK, aside_if
from stackroll.converge.state import Gate, Happening, Header, Resource
from stackroll.errors import Refused
from stackroll.store.codec import Codec
from stackroll.store.database import Database
from stackroll.store.records import Seat, StackRef
from stackroll.store.tables import events, feed, feed_ends, gates, resources, revisions, seats, stacks
from stackroll_schemas.events import EventKind
from stackroll_schemas.sources import Source
from stackroll_schemas.views import StackSummary

_IN_PROJECT = stacks.c.project == bindparam("project")
_ALL_STACKS = select(stacks.c.summary).where(_IN_PROJECT).order_by(stacks.c.created_at.desc())
_LIVE_STACKS = _ALL_STACKS.where(stacks.c.live_name.is_not(None))
_LIVE_NAMES = select(stacks.c.live_name).where(_IN_PROJECT, stacks.c.live_name.is_not(None))
_STACK = select(stacks.c.id, stacks.c.project, stacks.c.name, stacks.c.header)
_STACK_BY_ID = _STACK.where(stacks.c.id == bindparam("key"))
_STACK_BY_NAME = _STACK.where(_IN_PROJECT, stacks.c.live_name == bindparam("key"))
_RESOURCES = select(resources.c.body).where(resources.c.stack_id == bindparam("stack"))
_RESOURCE = _RESOURCES.where(resources.c.id == bindparam("id"))
_HAPPENING = (events.c.sequence, events.c.time, events.c.kind, events.c.path, events.c.data)
_MAX_RUNS = 256


class StoredStack(NamedTuple):
    ref: StackRef
    header: Header


class Queries:
    def __init__(self, database: Database, codec: Codec) -> None:
        self._database, self._codec = database, codec

    async def summaries(self, project: str, *, deleted: bool = False) -> list[StackSummary]:
        """The newest first."""
        rows = await self._all(_ALL_STACKS if deleted else _LIVE_STACKS, project=project)
        found = (StackSummary.model_validate_json(summary) for (summary,) in rows)
        return [summary for summary in found if summary.operation]

    async def stack_names(self, project: str) -> list[str]:
        return [name for (name,) in await self._all(_LIVE_NAMES, project=project)]

    async def stack_named(self, project: str, name: str) -> StoredStack | None:
        return self._stack(await self._all(_STACK_BY_NAME, project=project, key=name))

    async def stack(self, stack_id: str) -> StoredStack | None:
        """In any project, and also if it was deleted."""
        return self._stack(await self._all(_STACK_BY_ID, key=stack_id))

    async def resource(self, stack_id: str, resource_id: int) -> Resource | None:
        rows = await self._all(_RESOURCE, stack=stack_id, id=resource_id)
        return self._codec.unpack(Resource, rows[0].body) if rows else None

    async def resources(
        self,
        stack_id: str,
        *,
        at: str | None = None,
        inside: str = "",
        depth: int | None = None,
        with_root: bool = False,
        limit: int | None = None,
    ) -> list[Resource]:
        """Those `at` a path, or `inside` one down to `depth`. Oldest first, and with replaced copies.

        `limit` takes any that many, not the oldest.
        """
        query, top = _RESOURCES, level_inside(inside)
        if at is not None:
            query = query.where(resources.c.depth == level_inside(at) - 1, resources.c.path == at)
        elif not with_root:
            if depth is None:
                query = query.where(resources.c.depth >= top)
            else:  # One range of the index for each level.
                query = query.where(resources.c.depth.in_(range(top, top + depth + 1)))
            query = query.where(_inside(resources.c.path, inside))
        rows = await self._all(query.limit(limit), stack=stack_id)

        def unpack() -> list[Resource]:
            return sorted((self._codec.unpack(Resource, body) for (body,) in rows), key=attrgetter("id"))

        return await aside_if(len(rows) > LARGE_STACK, unpack)

    async def reach_of_namesakes(self, stack: StackRef) -> int:
        """The highest sequence among the events of the earlier stacks that had its name. 0 if none did."""
        latest = select(func.max(events.c.sequence)).where(events.c.stack_id == stacks.c.id).scalar_subquery()
        query = select(latest).where(_IN_PROJECT, stacks.c.name == stack.name, stacks.c.id != stack.id)
        return max((found or 0 for (found,) in await self._all(query, project=stack.project)), default=0)

    async def events(
        self,
        stack_id: str,
        *,
        after: int = 0,
        before: int | None = None,
        limit: int | None = None,
        newest_first: bool = False,
        kinds: Collection[EventKind] = (),
        at: str | None = None,
        inside: str = "",
        depth: int | None = None,
    ) -> list[Happening]:
        """Those `at` a path, or those of the path `inside` and of what is in it down to `depth`."""
        path = events.c.path
        query = select(*_HAPPENING).where(events.c.stack_id == stack_id, events.c.sequence > after)
        if before is not None:
            query = query.where(events.c.sequence < before)
        if kinds:
            query = query.where(events.c.kind.in_(kinds))
        if at is not None:
            query = query.where(path == at)
        if inside:
            query = query.where((path == inside) | _inside(path, inside))
        if depth is not None:
            slashes = func.length(path) - func.length(func.replace(path, "/", ""))
            query = query.where(slashes <= level_inside(inside) + depth)
        order = events.c.sequence.desc() if newest_first else events.c.sequence
        return [_happening(row) for row in await self._all(query.order_by(order).limit(limit))]

    async def spans_of_events(self, spans: list[tuple[str, int, int]]) -> dict[str, list[Happening]]:
        """For each stack, its events after one number and up to another."""
        count = 1 << (len(spans) - 1).bit_length()  # So that few statements have to be compiled and planned.
        values: dict[str, Any] = {}
        for at, (key, after, last) in enumerate(spans + [("", 0, 0)] * (count - len(spans))):
            values |= {f"stack_{at}": key, f"after_{at}": after, f"last_{at}": last}
        found: dict[str, list[Happening]] = {key: [] for key, _, _ in spans}
        for row in await self._all(_events_in_spans(count), **values):
            found[row.stack_id].append(_happening(row))
        return found

    async def feed(self, project: str, after: int, limit: int) -> list[tuple[int, StackRef, Happening]]:
        """A project's events with their positions, which count from 1 without gaps."""
        runs = select(feed, stacks.c.name).join(stacks, stacks.c.id == feed.c.stack_id)
        runs = runs.where(feed.c.project == project, feed.c.position > after).order_by(feed.c.position)
        chosen: list[tuple[StackRef, int, int, int]] = []
        spans: dict[str, tuple[int, int]] = {}
        for run in await self._all(runs.limit(min(limit, _MAX_RUNS))):
            shift = run.last - run.position
            first, last = max(run.first, after + 1 + shift), min(run.last, after + limit + shift)
            if first > last:
                break
            chosen.append((StackRef(run.stack_id, project, run.name), first, last, shift))
            spans[run.stack_id] = (spans.get(run.stack_id, (first - 1,))[0], last)
        stored = await self.spans_of_events([(key, *span) for key, span in spans.items()]) if spans else {}
        by_number = {(key, event.sequence): event for key, found in stored.items() for event in found}
        try:
            return [
                (number - shift, stack, by_number[stack.id, number])
                for stack, first, last, shift in chosen
                for number in range(first, last + 1)
            ]
        except KeyError:  # They were pruned between the two reads.
            raise Refused("those events have expired", "expired") from None

    async def feed_end(self, project: str) -> int:
        """The position of the project's latest event."""
        rows = await self._all(select(feed_ends.c.position).where(feed_ends.c.project == project))
        return int(rows[0][0]) if rows else 0

    async def gate(self, gate_id: str) -> Gate | None:
        rows = await self._all(select(gates.c.body).where(gates.c.id == gate_id))
        return self._codec.unpack(Gate, rows[0].body) if rows else None

    async def gates(
        self, project: str, stack_id: str | None, *, finished: bool
    ) -> list[tuple[StackRef, Gate]]:
        query = select(stacks.c.id, stacks.c.name, gates.c.body).join(gates, gates.c.stack_id == stacks.c.id)
        if stack_id:
            query = query.where(stacks.c.id == stack_id)
        if not finished:
            query = query.where(stacks.c.seat.is_not(None), ~gates.c.finished)
        rows = await self._all(query.where(_IN_PROJECT).order_by(gates.c.id), project=project)
        return [(StackRef(row.id, project, row.name), self._codec.unpack(Gate, row.body)) for row in rows]

    async def revisions(self, stack_id: str) -> Sequence[Any]:
        """Rows of number, author and created_at."""
        query = select(revisions.c.number, revisions.c.author, revisions.c.created_at)
        return await self._all(query.where(revisions.c.stack_id == stack_id).order_by(revisions.c.number))

    async def source(self, stack_id: str, revision: int) -> Source:
        query = select(revisions.c.source).where(
            revisions.c.stack_id == stack_id, revisions.c.number == revision
        )
        if not (rows := await self._all(query)):
            raise Refused(f"revision {revision} is no longer kept", "not_found")
        return Source.model_validate_json(self._codec.open(rows[0].source))

    async def leased_seats(self) -> list[Seat]:
        """Those of the living coordinators. Empty in a store whose seats are locks and not leases."""
        query = select(seats.c.id, seats.c.epoch).where(seats.c.expires_at > self._database.now)
        rows = await self._all(query.order_by(seats.c.id)) if self._database.seats_expire else ()
        return [Seat(*row) for row in rows]

    async def _all(self, query: Select[Any], **values: Any) -> Sequence[Any]:
        return await self._database.read(lambda connection: connection.execute(query, values).all())

    def _stack(self, rows: Sequence[Any]) -> StoredStack | None:
        if not rows:
            return None
        stack_id, project, name, header = rows[0]
        return StoredStack(StackRef(stack_id, project, name), self._codec.unpack(Header, header))


def level_inside(path: str) -> int:
    """The depth of what is directly inside a path. The stack's own resources are at 0."""
    return path.count("/") + 1 if path else 0


def _inside(path: Any, parent: str) -> Any:
    """No LIKE, in which a name's characters could be wildcards. '0' is the character after '/'."""
    return and_(path > f"{parent}/", path < f"{parent}0") if parent else path > ""


@cache
def _events_in_spans(count: int) -> Select[Any]:
    chosen = (
        and_(
            events.c.stack_id == bindparam(f"stack_{at}"),
            events.c.sequence > bindparam(f"after_{at}"),
            events.c.sequence <= bindparam(f"last_{at}"),
        )
        for at in range(count)
    )
    return select(*_HAPPENING, events.c.stack_id).where(or_(*chosen)).order_by(events.c.sequence)


def _happening(row: Any) -> Happening:
    return Happening(row[0], row[1], row[2], row[3], from_json(row[4]))
