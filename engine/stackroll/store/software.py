"""Software configs and deployments.

One that was made on its own is a sealed record. One of a stack is a resource, and its row here has no body:
it only lets the resource be found by its id, or by its server's.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, select

from stackroll.converge.state import Resource, serial_id, split_id
from stackroll.errors import Refused
from stackroll.store.codec import Codec
from stackroll.store.database import Database
from stackroll.store.records import StackRef
from stackroll.store.tables import resources, software, stacks
from stackroll_schemas.values import Secret, Value

Kind = Literal["config", "deployment"]
Record = dict[str, Any]

_IDS_PER_QUERY = 5000
_WITH_STACK = select(resources.c.body, stacks.c.project, stacks.c.name).join(
    stacks, stacks.c.id == resources.c.stack_id
)


class OfStack(NamedTuple):
    stack: StackRef
    resource: Resource

    @property
    def id(self) -> str:
        return serial_id(self.stack.id, self.resource.id)


def server_column(server_id: Value) -> str | None:
    """An id that came from a hidden parameter is stored as its digest."""
    return hashlib.sha256(server_id.value.encode()).hexdigest() if type(server_id) is Secret else server_id


def read_resources(connection: Connection, codec: Codec, ids: Collection[str]) -> dict[str, OfStack]:
    """Those that exist, in any project."""
    serials: dict[str, list[int]] = defaultdict(list)
    for stack_id, serial in map(split_id, ids):
        serials[stack_id].append(serial)
    found = (
        OfStack(StackRef(stack_id, row.project, row.name), codec.unpack(Resource, row.body))
        for stack_id, wanted in serials.items()
        for start in range(0, len(wanted), _IDS_PER_QUERY)
        for row in connection.execute(
            _WITH_STACK.where(
                resources.c.stack_id == stack_id, resources.c.id.in_(wanted[start : start + _IDS_PER_QUERY])
            )
        )
    )
    return {each.id: each for each in found}


class SoftwareRecords:
    """Those of one project. Each is sealed, since scripts and their inputs often hold passwords."""

    def __init__(self, database: Database, codec: Codec, project: str) -> None:
        self._database, self._codec, self._project = database, codec, project

    async def add(self, kind: Kind, record: Record, now: float) -> None:
        row = {"project": self._project, "id": record["id"], "kind": kind, "created_at": now}

        def insert(connection: Connection) -> None:
            connection.execute(software.insert(), row | self._columns(connection, record))

        await self._database.write(insert)

    async def find(self, kind: Kind, record_id: str) -> Record | OfStack | None:
        found = await self._read(self._is(kind, record_id)) if record_id.isprintable() else []
        return found[0] if found else None

    async def all(self, kind: Kind, server_id: str | None = None) -> list[Record | OfStack]:
        """The oldest first."""
        chosen = (software.c.project == self._project) & (software.c.kind == kind)
        if server_id is not None:
            chosen &= software.c.server_id.in_([server_id, server_column(Secret(server_id))])
        return await self._read(chosen)

    async def change(self, kind: Kind, record_id: str, edit: Callable[[Record], Record]) -> Record:
        def update(connection: Connection) -> Record:
            record = edit(self._lock_record(connection, kind, record_id))
            connection.execute(
                software.update().where(self._is(kind, record_id)), self._columns(connection, record)
            )
            return record

        return await self._database.write(update)

    async def remove(self, kind: Kind, record_id: str) -> None:
        def delete(connection: Connection) -> None:
            self._lock_record(connection, kind, record_id)
            users = select(software.c.id).where(
                software.c.project == self._project, software.c.config_id == record_id
            )
            if user := connection.scalar(users.limit(1)):
                raise Refused(f"the software config is used by the deployment {user}")
            connection.execute(software.delete().where(self._is(kind, record_id)))

        await self._database.write(delete)

    async def _read(self, chosen: Any) -> list[Record | OfStack]:
        query = select(software.c.id, software.c.body, software.c.created_at).where(chosen)

        def read(connection: Connection) -> list[Record | OfStack]:
            # Sorted here, or the database might prefer the primary key to the index of servers.
            rows: Sequence[Any] = sorted(connection.execute(query), key=lambda row: (row.created_at, row.id))
            owned = read_resources(connection, self._codec, [row.id for row in rows if not row.body])
            found = (from_json(self._codec.open(row.body)) if row.body else owned.get(row.id) for row in rows)
            return [each for each in found if each is not None]

        return await self._database.read(read)

    def _columns(self, connection: Connection, record: Record) -> dict[str, Any]:
        if config_id := record.get("config_id"):
            self._lock(connection, "config", config_id)
        body = self._codec.seal(to_json(record))
        return {"config_id": config_id, "server_id": record.get("server_id"), "body": body}

    def _lock_record(self, connection: Connection, kind: Kind, record_id: str) -> Record:
        if not (body := self._lock(connection, kind, record_id)):
            raise Refused(f"the software {kind} is a resource of a stack, which alone changes it", "conflict")
        record: Record = from_json(self._codec.open(body))
        return record

    def _lock(self, connection: Connection, kind: Kind, record_id: str) -> bytes:
        query = select(software.c.body).where(self._is(kind, record_id)).with_for_update()
        if (body := connection.scalar(query) if record_id.isprintable() else None) is None:
            raise not_found(kind, record_id)
        return bytes(body)

    def _is(self, kind: Kind, record_id: str) -> Any:
        return (
            (software.c.project == self._project) & (software.c.id == record_id) & (software.c.kind == kind)
        )


def not_found(kind: Kind, record_id: str) -> Refused:
    return Refused(f"the software {kind} {record_id!r:.80} could not be found", "not_found")
