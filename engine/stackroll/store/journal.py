"""A coordinator's side of the store: loading a stack that it owns, and the group commit."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Connection, bindparam, func, null, or_, select

from stackroll.aside import LARGE_STACK, aside_if
from stackroll.converge.changes import Changes
from stackroll.converge.stack import Stack
from stackroll.converge.state import Gate, Header, Resource, serial_id
from stackroll.errors import Unavailable
from stackroll.placement.market import Claim
from stackroll.store import tables
from stackroll.store.codec import Codec
from stackroll.store.database import Bulk, Database, dialect_insert, upsert
from stackroll.store.inventory import write_claims
from stackroll.store.records import Commit, Loaded, Queued, Route, Seat, StackRef, summarise
from stackroll.store.seats import fence
from stackroll.store.software import server_column
from stackroll.store.tables import events, feed, feed_ends, gates, jobs, resources, software, stacks
from stackroll_schemas.jobs import Reply

Rows = list[tuple[Any, ...]]
_STACK: Any = bindparam("stack")


def _update(table: Any, changes: dict[str, Any], *conditions: Any) -> Any:
    return lambda dialect: table.update().where(*conditions).values(changes)


_HEADERS = Bulk(
    _update(
        stacks,
        {n: bindparam(f"new_{n}") for n in ("live_name", "published", "summary", "header", "check_at")},
        stacks.c.id == _STACK,
    ),
    *("new_live_name", "new_published", "new_summary", "new_header", "new_check_at", "stack"),
)
_RESOURCES = upsert(resources, "body")
_REMOVALS = Bulk(
    lambda _: resources.delete().where(
        resources.c.stack_id == _STACK, resources.c.id == bindparam("resource")
    ),
    *("stack", "resource"),
)
_LISTINGS = upsert(software, "kind", "server_id")
_UNLISTINGS = Bulk(
    lambda _: software.delete().where(
        software.c.project == bindparam("owner"), software.c.id == bindparam("resource")
    ),
    *("owner", "resource"),
)
_EVENTS, _REVISIONS, _FEED = upsert(events), upsert(tables.revisions), upsert(feed)
_GATES = upsert(gates, "finished", "body")
_REPLIES = Bulk(
    _update(
        jobs,
        {"body": null(), "reply": bindparam("outcome")},
        jobs.c.project == bindparam("owner"),
        jobs.c.id == bindparam("job"),
    ),
    *("outcome", "owner", "job"),
)
_ANSWERED = Bulk(
    _update(
        jobs,
        {"reply_to": null()},
        jobs.c.stack_id == _STACK,
        jobs.c.number <= bindparam("taken"),
        jobs.c.reply_to.is_not(None),
    ),
    *("stack", "taken"),
)
_RELEASES = Bulk(
    _update(
        stacks,
        {"live_name": bindparam("kept_name"), "seat": null(), "published": bindparam("sent")},
        stacks.c.id == _STACK,
        stacks.c.submitted == bindparam("taken"),
    ),
    *("kept_name", "sent", "stack", "taken"),
)
_RECALL = (
    stacks.update()
    .where(stacks.c.id == _STACK)
    .values(seat=func.coalesce(stacks.c.seat, bindparam("free_seat")))
    .returning(stacks.c.seat, stacks.c.submitted)
)

_LOCK_FEED = Bulk(
    lambda dialect: (
        dialect_insert(dialect, feed_ends)
        .values(project=bindparam("owner"), position=bindparam("start"))
        .on_conflict_do_update(index_elements=["project"], set_={"position": feed_ends.c.position})
        .returning(feed_ends.c.position)
    ),
    *("owner", "start"),
)
_FED = select(
    stacks.c.id, select(func.max(feed.c.last)).where(feed.c.stack_id == stacks.c.id).scalar_subquery()
).where(stacks.c.id.in_(bindparam("stacks", expanding=True)))
_FEED_END = Bulk(
    _update(feed_ends, {"position": bindparam("end")}, feed_ends.c.project == bindparam("owner")),
    *("end", "owner"),
)

_LOAD_STACK = select(
    stacks,
    select(func.max(events.c.sequence))
    .where(events.c.stack_id == _STACK)
    .scalar_subquery()
    .label("sequence"),
    select(func.max(feed.c.last)).where(feed.c.stack_id == _STACK).scalar_subquery().label("fed"),
).where(stacks.c.id == _STACK)
_LOAD_RESOURCES = select(resources.c.body).where(resources.c.stack_id == _STACK).order_by(resources.c.id)
_LOAD_GATES = select(gates.c.body).where(gates.c.stack_id == _STACK, ~gates.c.finished).order_by(gates.c.id)
_LOAD_JOBS = (
    select(jobs)
    .where(jobs.c.stack_id == _STACK, jobs.c.number > bindparam("after"))
    .where(or_(jobs.c.body.is_not(None), jobs.c.reply_to.is_not(None)))
    .order_by(jobs.c.number)
)


@dataclass(slots=True)
class _Batch:
    """A commit's rows by statement, in the order in which they are written."""

    rows: dict[Bulk, Rows] = field(
        default_factory=lambda: {
            statement: []
            for statement in (
                _HEADERS,
                _RELEASES,
                _ANSWERED,
                _REVISIONS,
                _RESOURCES,
                _REMOVALS,
                _LISTINGS,
                _UNLISTINGS,
                _GATES,
                _EVENTS,
                _REPLIES,
            )
        }
    )
    claims: dict[str, Claim] = field(default_factory=dict)

    def write(self, connection: Connection, seats: Collection[Seat]) -> None:
        fence(connection, seats)
        for statement, rows in self.rows.items():
            statement.run(connection, rows)
        if self.claims:  # Last, so that the inventory is locked for the shortest time.
            write_claims(connection, self.claims)


class Failing(NamedTuple):
    """Every write since then has failed."""

    since: float
    error: Unavailable


class Journal:
    def __init__(self, database: Database, codec: Codec) -> None:
        self._database, self._codec = database, codec
        self.failing: Failing | None = None
        self.committed_at = -math.inf
        """By the monotonic clock."""

    async def commit(self, commit: Commit) -> None:
        """All of it or none. Raises Fenced if a seat has passed to another coordinator."""
        batch = _Batch()
        for stack, changes, published in commit.changes:
            self._add(batch.rows, stack, changes, published)
            if changes.claim:
                batch.claims[stack.id] = changes.claim
        for stack, taken in commit.releases:
            # A stack whose first job was refused has never been one.
            name = stack.name if stack.header.operation and not stack.header.gone else None
            batch.rows[_RELEASES].append((name, stack.sequence, stack.id, taken))
            batch.rows[_ANSWERED].append((stack.id, taken))
        await self._write(batch.write, commit.seats)

    async def load(self, stack_id: str) -> Loaded | None:
        """None if nobody owns the stack. Only its owner writes it, so no snapshot is needed."""
        rows = await self._database.read(_read_stack, stack_id)
        if rows is None:
            return None
        return await aside_if(len(rows[1]) > LARGE_STACK, self._unpack, *rows)

    async def recall(self, stack_id: str, seat: Seat) -> tuple[int, int] | None:
        """Put a stack that nobody owns on a seat. Gives the seat that it is on, and its count of jobs."""

        def recall(connection: Connection, seats: Collection[Seat]) -> tuple[int, int] | None:
            fence(connection, seats)
            row = connection.execute(_RECALL, {"stack": stack_id, "free_seat": seat.id}).first()
            return (row.seat, row.submitted) if row else None

        return await self._database.write(recall, [seat])

    async def due_for_check(self, now: float, seats: Collection[int]) -> list[str]:
        """The stacks that are idle or on one of the seats, the longest overdue first."""
        reachable = or_(stacks.c.seat.is_(None), stacks.c.seat.in_(list(seats)))
        due = select(stacks.c.id).where(stacks.c.check_at <= now, reachable).order_by(stacks.c.check_at)
        return await self._database.read(lambda connection: list(connection.scalars(due)))

    async def queued(self, stack_id: str, after: int) -> list[Queued]:
        values = {"stack": stack_id, "after": after}
        rows = await self._database.read(lambda connection: connection.execute(_LOAD_JOBS, values).all())
        return [self._queued(row) for row in rows if row.body is not None]

    async def extend_feed(self, seats: Collection[Seat], runs: list[tuple[StackRef, int]]) -> None:
        """Give each stack's events, up to the given one, their positions. Safe to repeat."""
        await self._write(_extend_feed, seats, runs)

    async def _write(self, work: Callable[..., None], *args: Any) -> None:
        try:
            await self._database.write(work, *args)
        except Unavailable as error:
            self.failing = Failing(self.failing.since if self.failing else time.monotonic(), error)
            raise
        self.failing, self.committed_at = None, time.monotonic()

    def _unpack(self, row: Any, bodies: list[bytes], gate_bodies: list[bytes], job_rows: list[Any]) -> Loaded:
        unpack = self._codec.unpack
        stack = Stack(
            row.id,
            row.project,
            row.name,
            unpack(Header, row.header),
            (unpack(Resource, body) for body in bodies),
            (unpack(Gate, body) for body in gate_bodies),
            row.sequence or 0,
        )
        queued = [self._queued(job) for job in job_rows if job.body is not None]
        answered = [job for job in job_rows if job.body is None]
        unanswered = [
            (Route(j.reply_to, j.correlation_id), Reply.model_validate_json(j.reply)) for j in answered
        ]
        return Loaded(stack, row.seat, row.submitted, queued, unanswered, row.fed or 0, row.published)

    def _queued(self, row: Any) -> Queued:
        route = Route(row.reply_to, row.correlation_id) if row.reply_to else None
        return Queued.from_body(self._codec.open(row.body), row.author, route, row.number)

    def _add(self, rows: dict[Bulk, Rows], stack: Stack, changes: Changes, published: int) -> None:
        pack, key, header = self._codec.pack, stack.id, stack.header
        if changes.header:
            summary = summarise(StackRef(key, stack.project, stack.name), header).model_dump_json()
            live_name, check_at = None if header.gone else stack.name, header.checks and header.checks.due_at
            rows[_HEADERS].append((live_name, published, summary, pack(header), check_at, key))
        rows[_RESOURCES] += [
            (key, r.id, r.path, r.path.count("/") if r.path else -1, pack(r))
            for r in changes.resources.values()
        ]
        rows[_REMOVALS] += [(key, resource_id) for resource_id in changes.removed]
        rows[_EVENTS] += [
            (key, e.sequence, e.time, e.kind, e.path, to_json(e.data).decode()) for e in changes.events
        ]
        rows[_GATES] += [(gate.id, key, gate.finished, pack(gate)) for gate in changes.gates.values()]
        rows[_REPLIES] += [(reply.model_dump_json(), stack.project, reply.id) for reply in changes.replies]
        for serial, listing in changes.listings.items():
            name = (stack.project, serial_id(key, serial))
            if listing:
                rows[_LISTINGS].append(
                    (*name, listing.kind, None, server_column(listing.server), listing.created_at, b"")
                )
            else:
                rows[_UNLISTINGS].append(name)
        for revision in changes.revisions:
            source = self._codec.seal(revision.source.model_dump_json().encode())
            rows[_REVISIONS].append((key, revision.number, revision.author, revision.created_at, source))


def _read_stack(connection: Connection, stack_id: str) -> Any:
    values = {"stack": stack_id}
    row = connection.execute(_LOAD_STACK, values).first()
    if row is None or row.seat is None:
        return None
    return (
        row,
        connection.scalars(_LOAD_RESOURCES, values).all(),
        connection.scalars(_LOAD_GATES, values).all(),
        connection.execute(_LOAD_JOBS, values | {"after": 0}).all(),
    )


def _extend_feed(connection: Connection, seats: Collection[Seat], runs: list[tuple[StackRef, int]]) -> None:
    fence(connection, seats)
    for project in sorted({stack.project for stack, _ in runs}):
        # The project's row stays locked until the commit, so positions show in the order of their numbers.
        position = _LOCK_FEED.scalar(connection, project, 0)
        lasts = {stack.id: last for stack, last in runs if stack.project == project}
        rows: Rows = []
        for stack_id, fed in connection.execute(_FED, {"stacks": list(lasts)}):
            if (count := lasts[stack_id] - (fed or 0)) > 0:
                position += count
                rows.append((project, position, stack_id, (fed or 0) + 1, lasts[stack_id]))
        _FEED.run(connection, rows)
        _FEED_END.run(connection, [(position, project)])
