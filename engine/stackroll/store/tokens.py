"""Access tokens. Only their digests are stored."""

from typing import Any

from sqlalchemy import bindparam, select

from stackroll.store.database import Database
from stackroll.store.records import moment
from stackroll.store.tables import tokens
from stackroll_schemas.views import TokenView

_BY_DIGEST = select(tokens).where(tokens.c.digest == bindparam("digest"), ~tokens.c.revoked)


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, token: TokenView, digest: str) -> None:
        row = token.model_dump() | {"digest": digest, "created_at": token.created_at.timestamp()}
        await self._database.write(lambda connection: connection.execute(tokens.insert(), row).close())

    async def find(self, digest: str) -> TokenView | None:
        row = await self._database.read(
            lambda connection: connection.execute(_BY_DIGEST, {"digest": digest}).first()
        )
        return _view(row) if row else None

    async def all(self) -> list[TokenView]:
        query = select(tokens).order_by(tokens.c.created_at)
        return await self._database.read(lambda connection: [_view(row) for row in connection.execute(query)])

    async def revoke(self, token_id: str) -> bool:
        update = tokens.update().where(tokens.c.id == token_id).values(revoked=True)
        return await self._database.write(lambda connection: connection.execute(update).rowcount > 0)


def _view(row: Any) -> TokenView:
    return TokenView.model_validate(row._asdict() | {"created_at": moment(row.created_at)})
