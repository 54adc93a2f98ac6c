"""The inbox: each job is stored, in its stack's order, before anything acts on it."""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Dialect, bindparam, func, select
from sqlalchemy.exc import IntegrityError

from stackroll.converge.state import Header
from stackroll.errors import Refused
from stackroll.store.codec import Codec
from stackroll.store.database import Database, dialect_insert
from stackroll.store.records import Filed, Queued, StackRef, summarise
from stackroll.store.tables import jobs, stacks
from stackroll_schemas.jobs import Reply

_FIND = select(jobs.c.digest, jobs.c.reply).where(
    jobs.c.project == bindparam("project"), jobs.c.id == bindparam("id")
)
_NEW_JOB = jobs.insert()
_ENQUEUED = {
    "submitted": stacks.c.submitted + 1,
    "seat": func.coalesce(stacks.c.seat, bindparam("free_seat")),
}
_WHERE_IT_WENT = (stacks.c.id, stacks.c.name, stacks.c.seat, stacks.c.submitted)
_IN_PROJECT = stacks.update().where(stacks.c.project == bindparam("in_project"))
_BY_NAME = (
    _IN_PROJECT.where(stacks.c.live_name == bindparam("key")).values(_ENQUEUED).returning(*_WHERE_IT_WENT)
)
_BY_ID = _IN_PROJECT.where(stacks.c.id == bindparam("key")).values(_ENQUEUED).returning(*_WHERE_IT_WENT)


class NoSuchStack(Refused):
    pass


class Known(NamedTuple):
    """A job that was submitted before."""

    digest: str
    reply: Reply


class Address(NamedTuple):
    """Which stack a job is for."""

    project: str
    name: str | None = None
    id: str | None = None
    """With a name too, the id that the stack gets if there is none of that name."""


class Inbox:
    def __init__(self, database: Database, codec: Codec) -> None:
        self._database, self._codec = database, codec

    async def file(
        self, queued: Queued, digest: str, address: Address, seat: int, now: float
    ) -> Filed | Known:
        """Sets `queued.number`. A stack that nobody owns goes to `seat`."""
        body = self._codec.seal(queued.body())
        try:
            return await self._database.write(self._file, queued, body, digest, address, seat, now)
        except (IntegrityError, Refused):
            if known := await self.find(address.project, queued.job.id):
                return known
            raise

    async def record(self, project: str, reply: Reply, digest: str, author: str, now: float) -> Known:
        """Store the outcome of a job that needed no coordinator. An earlier one with its id stands."""

        def insert(connection: Connection) -> Known:
            row = {"project": project, "id": reply.id, "digest": digest, "author": author, "created_at": now}
            statement = dialect_insert(connection.dialect, jobs).on_conflict_do_nothing()
            connection.execute(statement, row | {"reply": reply.model_dump_json()})
            return _find(connection, project, reply.id or "") or Known(digest, reply)

        return await self._database.write(insert)

    async def find(self, project: str, job_id: str) -> Known | None:
        return await self._database.read(_find, project, job_id)

    def _file(
        self,
        connection: Connection,
        queued: Queued,
        body: bytes,
        digest: str,
        address: Address,
        seat: int,
        now: float,
    ) -> Filed:
        # The stack's row is locked from here to the commit, so jobs are numbered in the order that they show.
        header = Header(created_at=now)
        if address.name and address.id:
            new = StackRef(address.id, address.project, address.name)
            found = self._enqueue_or_create(connection, new, header, seat)
        else:
            values = {"in_project": address.project, "key": address.name or address.id, "free_seat": seat}
            found = connection.execute(_BY_NAME if address.name else _BY_ID, values).first()
        if found is None:
            raise NoSuchStack(f"there is no stack {address.name or address.id!r}", "not_found")
        stack = StackRef(found.id, address.project, found.name)
        queued.number, route = found.submitted, queued.route
        reply = Reply(id=queued.job.id, status="queued", stack=stack.name, stack_id=stack.id)
        row = {
            "project": address.project,
            "id": queued.job.id,
            "digest": digest,
            "stack_id": stack.id,
            "number": queued.number,
            "author": queued.author,
            "created_at": now,
            "body": body,
            "reply": reply.model_dump_json(),
            "reply_to": route and route.reply_to,
            "correlation_id": route and route.correlation_id,
        }
        connection.execute(_NEW_JOB, row)
        return Filed(stack, found.seat, header if address.name and found.id == address.id else None)

    def _enqueue_or_create(self, connection: Connection, stack: StackRef, header: Header, seat: int) -> Any:
        row = stack._asdict() | {
            "live_name": stack.name,
            "seat": seat,
            "free_seat": seat,
            "submitted": 1,
            "published": 0,
            "created_at": header.created_at,
            "summary": summarise(stack, header).model_dump_json(),
            "header": self._codec.pack(header),
        }
        return connection.execute(_new_stack(connection.dialect), row).first()


@cache
def _new_stack(dialect: Dialect) -> Any:
    new, same_name = dialect_insert(dialect, stacks), ["project", "live_name"]
    return new.on_conflict_do_update(index_elements=same_name, set_=_ENQUEUED).returning(*_WHERE_IT_WENT)


def _find(connection: Connection, project: str, job_id: str) -> Known | None:
    row = connection.execute(_FIND, {"project": project, "id": job_id}).first()
    return Known(row.digest, Reply.model_validate_json(row.reply)) if row else None
