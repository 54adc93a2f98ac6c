"""Removes what is older than the retention, in short transactions that any number of servers may run."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, exists, select, tuple_

from stackroll.converge.state import Header
from stackroll.store.codec import Codec
from stackroll.store.database import Database
from stackroll.store.tables import events, feed, feed_ends, gates, jobs, resources, revisions, stacks

KEPT_REVISIONS = 10
"""However old, a stack keeps this many of its newest revisions, and as many of those that completed."""
_CHUNK = 200

_EXPIRED = select(feed_ends.c.expired).where(feed_ends.c.project == bindparam("project"))


@dataclass(slots=True)
class Pruned:
    events: int = 0
    jobs: int = 0
    revisions: int = 0
    stacks: int = 0


class Retention:
    def __init__(self, database: Database, codec: Codec) -> None:
        self._database, self._codec = database, codec

    async def expired(self, project: str) -> int:
        """The last position of the project's feed that can no longer be read."""
        return await self._database.read(lambda c: c.scalar(_EXPIRED, {"project": project})) or 0

    async def prune(self, cutoff: float) -> Pruned:
        database, pruned = self._database, Pruned()
        for project in await database.read(lambda c: c.scalars(select(feed_ends.c.project)).all()):
            while await database.write(_prune_feed, project, cutoff, pruned):
                pass
        while count := await database.write(_prune_jobs, cutoff):
            pruned.jobs += count
        old = select(stacks.c.id).where(stacks.c.created_at < cutoff, stacks.c.seat.is_(None))
        for stack_id in await database.read(lambda connection: connection.scalars(old).all()):
            await database.write(self._prune_stack, stack_id, cutoff, pruned)
        return pruned

    def _prune_stack(self, connection: Connection, stack_id: str, cutoff: float, pruned: Pruned) -> None:
        # Locked and idle, so no job can be choosing a revision meanwhile.
        this = select(stacks).where(stacks.c.id == stack_id, stacks.c.seat.is_(None)).with_for_update()
        if (stack := connection.execute(this).first()) is None:
            return
        expired = connection.scalar(_EXPIRED, {"project": stack.project}) or 0
        readable = exists().where(feed.c.stack_id == stack_id, feed.c.position > expired)
        if not connection.scalar(select(readable)):
            connection.execute(gates.delete().where(gates.c.stack_id == stack_id, gates.c.finished))
            if stack.live_name is None:
                for table in (events, feed, gates, resources, revisions):
                    connection.execute(table.delete().where(table.c.stack_id == stack_id))
                pruned.stacks += connection.execute(stacks.delete().where(stacks.c.id == stack_id)).rowcount
                return
        header = self._codec.unpack(Header, stack.header)
        in_use = [header.revision, *(listing.revision for listing in header.listings.values())]
        stale = revisions.delete().where(
            revisions.c.stack_id == stack_id,
            revisions.c.created_at < cutoff,
            revisions.c.number <= header.revisions - KEPT_REVISIONS,
            revisions.c.number.not_in([*in_use, *header.completed[-KEPT_REVISIONS:]]),
        )
        pruned.revisions += connection.execute(stale).rowcount


def _prune_feed(connection: Connection, project: str, cutoff: float, pruned: Pruned) -> bool:
    """Events go in the order of the feed, so what is left of it, and of each stack, has no gap.

    A stack's last expired event and run stay, since its numbering goes on from them.
    """
    expired = connection.scalar(_EXPIRED.with_for_update(), {"project": project}) or 0
    ends_with = (events.c.stack_id == feed.c.stack_id) & (events.c.sequence == feed.c.last)
    runs = (
        select(feed, events.c.time, stacks.c.published)
        .select_from(feed.join(events, ends_with).join(stacks, stacks.c.id == feed.c.stack_id))
        .where(feed.c.project == project, feed.c.position > expired)
    )
    lasts: dict[str, int] = {}
    for run in connection.execute(runs.order_by(feed.c.position).limit(_CHUNK)).all():
        if run.time >= cutoff or run.last > run.published:
            break
        lasts[run.stack_id], expired = run.last, run.position
    for stack_id, last in lasts.items():
        older = events.delete().where(events.c.stack_id == stack_id, events.c.sequence < last)
        pruned.events += connection.execute(older).rowcount
        connection.execute(feed.delete().where(feed.c.stack_id == stack_id, feed.c.last < last))
    connection.execute(feed_ends.update().where(feed_ends.c.project == project).values(expired=expired))
    return bool(lasts)


def _prune_jobs(connection: Connection, cutoff: float) -> int:
    """A job of a stack that has work may still be waiting for its outcome, however old it is."""
    busy = exists().where(stacks.c.id == jobs.c.stack_id, stacks.c.seat.is_not(None))
    old = select(jobs.c.project, jobs.c.id).where(jobs.c.created_at < cutoff, ~busy).limit(50 * _CHUNK)
    return connection.execute(jobs.delete().where(tuple_(jobs.c.project, jobs.c.id).in_(old))).rowcount
