"""Software configs and deployments that were made on their own, outside any stack."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, select

from stackroll.errors import Refused
from stackroll.store.codec import Codec
from stackroll.store.database import Database
from stackroll.store.tables import software

Kind = Literal["config", "deployment"]
Record = dict[str, Any]


class SoftwareRecords:
    """Those of one project. Each is sealed, since scripts and their inputs often hold passwords."""

    def __init__(self, database: Database, codec: Codec, project: str) -> None:
        self._database, self._codec, self._project = database, codec, project

    async def add(self, kind: Kind, record: Record, now: float) -> None:
        row = {"project": self._project, "id": record["id"], "kind": kind, "created_at": now}

        def insert(connection: Connection) -> None:
            connection.execute(software.insert(), row | self._columns(connection, record))

        await self._database.write(insert)

    async def get(self, kind: Kind, record_id: str) -> Record:
        return await self._database.read(self._get, kind, record_id)

    async def all(self, kind: Kind, server_id: str | None = None) -> list[Record]:
        """The oldest first."""
        query = select(software.c.body).where(software.c.project == self._project, software.c.kind == kind)
        if server_id is not None:
            query = query.where(software.c.server_id == server_id)
        query = query.order_by(software.c.created_at, software.c.id)
        bodies = await self._database.read(lambda connection: connection.scalars(query).all())
        return [from_json(self._codec.open(body)) for body in bodies]

    async def change(self, kind: Kind, record_id: str, edit: Callable[[Record], Record]) -> Record:
        def update(connection: Connection) -> Record:
            record = edit(self._get(connection, kind, record_id, lock=True))
            connection.execute(
                software.update().where(self._is(kind, record_id)), self._columns(connection, record)
            )
            return record

        return await self._database.write(update)

    async def remove(self, kind: Kind, record_id: str) -> None:
        def delete(connection: Connection) -> None:
            self._get(connection, kind, record_id, lock=True)
            users = select(software.c.id).where(
                software.c.project == self._project, software.c.config_id == record_id
            )
            if user := connection.scalar(users.limit(1)):
                raise Refused(f"the software config is used by the deployment {user}")
            connection.execute(software.delete().where(self._is(kind, record_id)))

        await self._database.write(delete)

    def _columns(self, connection: Connection, record: Record) -> dict[str, Any]:
        if config_id := record.get("config_id"):
            self._get(connection, "config", config_id, lock=True)
        body = self._codec.seal(to_json(record))
        return {"config_id": config_id, "server_id": record.get("server_id"), "body": body}

    def _get(self, connection: Connection, kind: Kind, record_id: str, *, lock: bool = False) -> Record:
        query = select(software.c.body).where(self._is(kind, record_id))
        body = (
            connection.scalar(query.with_for_update() if lock else query) if record_id.isprintable() else None
        )
        if body is None:
            raise Refused(f"the software {kind} {record_id!r:.80} could not be found", "not_found")
        record: Record = from_json(self._codec.open(body))
        return record

    def _is(self, kind: Kind, record_id: str) -> Any:
        return (
            (software.c.project == self._project) & (software.c.id == record_id) & (software.c.kind == kind)
        )
