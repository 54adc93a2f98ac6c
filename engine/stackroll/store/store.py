"""Opens the store that the settings name."""

from typing import Self

from sqlalchemy import Connection, select

from stackroll.errors import Refused
from stackroll.settings import Settings
from stackroll.store.codec import Codec
from stackroll.store.database import Database, dialect_insert
from stackroll.store.inbox import Inbox
from stackroll.store.inventory import StoredInventory
from stackroll.store.journal import Journal
from stackroll.store.queries import Queries
from stackroll.store.retention import Retention
from stackroll.store.schema import migrate
from stackroll.store.seats import Seats
from stackroll.store.sqlite import Sqlite
from stackroll.store.tables import key_check
from stackroll.store.tokens import Tokens
from stackroll_schemas.sealing import Keyring, SealError


class Store:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self.codec = codec = Codec(keyring)
        self.database = database
        self.inbox = Inbox(database, codec)
        self.inventory = StoredInventory(database)
        self.journal = Journal(database, codec)
        self.queries = Queries(database, codec)
        self.retention = Retention(database, codec)
        self.seats = Seats(database)
        self.tokens = Tokens(database)

    @classmethod
    async def open(cls, settings: Settings, keyring: Keyring) -> Self:
        database = open_database(settings)
        try:
            await migrate(database)
            await _check_key(database, Codec(keyring))
        except BaseException:
            await database.close()
            raise
        return cls(database, keyring)

    async def close(self) -> None:
        await self.database.close()


def open_database(settings: Settings) -> Database:
    if file := settings.database_file:
        return Sqlite(file)
    if (url := settings.database or "").startswith(("postgresql://", "postgres://")):
        from stackroll.store.postgres import Postgres

        return Postgres(url, settings.lease)
    raise Refused("STACKROLL_DATABASE must start with postgresql:// or sqlite:///")


async def _check_key(database: Database, codec: Codec) -> None:
    query = select(key_check.c.sealed)

    def first_use(connection: Connection) -> bytes:
        insert = dialect_insert(connection.dialect, key_check).on_conflict_do_nothing()
        connection.execute(insert, {"id": 0, "sealed": codec.seal(b"")})
        return bytes(connection.execute(query).scalar_one())

    try:
        codec.open(
            await database.read(lambda connection: connection.scalar(query))
            or await database.write(first_use)
        )
    except SealError:
        raise Refused("the store was written with another key: set STACKROLL_KEY to that one") from None
