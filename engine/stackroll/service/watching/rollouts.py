"""A rollout as a grid: its members by batch, and the number in service against the floor."""

from stackroll.aside import LARGE_STACK, aside_if
from stackroll.converge.members import is_serving, stored_members
from stackroll.converge.stack import Stack
from stackroll.converge.state import Happening
from stackroll.converge.undoing import policy_in_force
from stackroll.service.session import Session
from stackroll.service.watching import batches
from stackroll.service.watching.batches import PlayedBatch, PlayedPool
from stackroll.service.watching.paging import page_of
from stackroll.store.queries import Queries
from stackroll.store.records import moment
from stackroll_schemas.events import EventKind
from stackroll_schemas.watching import BatchRow, Page, PoolView, RolloutView

_POOLS, _BATCHES, _MEMBERS = 6, 10, 200
_BATCHES_BEHIND = 2
_POOL_EVENTS: tuple[EventKind, ...] = ("batch.started", "batch.closed", *batches.GATE_STATUS)
_MEMBER_EVENTS: tuple[EventKind, ...] = ("resource.started", "resource.completed", "resource.failed")
_ENDINGS: tuple[EventKind, ...] = ("operation.completed", "operation.failed")


async def rollout(session: Session, stack: str, before: int | None, offset: int | None) -> RolloutView | None:
    """The last one before an event. With no `offset`, its batches are those around the latest."""
    ref, header = await session.find(stack)
    queries = session.queries

    async def last(kind: EventKind, before: int | None) -> Happening | None:
        found = await queries.events(ref.id, kinds=(kind,), before=before, newest_first=True, limit=1)
        return found[0] if found else None

    latest = await last("batch.started", before)
    if not latest or not (start := await last("operation.started", latest.sequence)):
        return None
    ends = await queries.events(ref.id, kinds=_ENDINGS, after=start.sequence, limit=1)
    until = ends[0].sequence if ends else None
    events = await queries.events(ref.id, kinds=_POOL_EVENTS, after=start.sequence, before=until)
    resources = await queries.resources(ref.id, with_root=True)
    rows = await aside_if(len(resources) > LARGE_STACK, Stack, *ref, header, resources)
    is_latest, pools = rows.operation.id == start.data["operation"], batches.play(events)
    views = [await _pool_view(queries, rows, pool, offset, is_latest) for pool in pools[:_POOLS]]
    return RolloutView(
        **(ends[0] if ends else start).data,
        started_at=moment(start.time),
        earlier=start.sequence if await last("batch.started", start.sequence) else None,
        pools=Page(items=views, offset=0, limit=_POOLS, total=len(pools)),
    )


async def _pool_view(
    queries: Queries, stack: Stack, pool: PlayedPool, offset: int | None, is_latest: bool
) -> PoolView:
    played = pool.batches()
    if offset is None:
        offset = max(0, min(len(pool.begun) - 1 - _BATCHES_BEHIND, len(played) - _BATCHES))
    shown = page_of(played, lambda batch: batch, _BATCHES, offset)
    shown.items = [await _row(queries, stack, batch) for batch in shown.items]
    size, in_service = _head_count(stack, pool.policy) if is_latest else (None, None)
    return PoolView(
        policy=pool.policy,
        floor=pool.floor,
        size=size,
        in_service=in_service,
        members=batches.tally(played),
        batches=shown,
    )


def _head_count(stack: Stack, name: str) -> tuple[int, int]:
    """How many members exist, and how many serve. One of Heat's policies has the name of its group."""
    targets = policy.targets if (policy := policy_in_force(stack, name)) else [name]
    members = [member for path in targets for member in stored_members(stack, path)]
    return len(members), sum(is_serving(stack, member) for member in members)


async def _row(queries: Queries, stack: Stack, batch: PlayedBatch) -> BatchRow:
    started, closed = batch.started, batch.closed
    if started and batch.state != "completed":
        before = closed.sequence if closed else None
        events = await queries.events(stack.id, kinds=_MEMBER_EVENTS, after=started.sequence, before=before)
        cells = batch.cells(events, {path: row.host for path, row in stack.current.items() if row.host})
    else:
        cells = batch.cells((), {})
    if len(cells) > _MEMBERS:  # A failure must not be among those that are left out.
        cells.sort(key=lambda cell: cell.state != "failed")
    return BatchRow(
        number=batch.number,
        state=batch.state,
        in_service=started.data["in_service"] if started else None,
        floor=started.data["floor"] if started else None,
        started_at=moment(started.time) if started else None,
        ended_at=moment(closed.time) if closed else None,
        members=page_of(cells, lambda cell: cell, _MEMBERS),
        gates=batch.marks,
    )
