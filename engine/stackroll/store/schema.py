"""Brings a database to the present schema, safely when several processes start at once."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from stackroll.errors import Refused
from stackroll.store.database import Database
from stackroll.store.tables import SCHEMA_REVISION, metadata

MIGRATIONS = Path(__file__).with_name("migrations")

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


async def migrate(database: Database) -> None:
    if await database.read(revision) != SCHEMA_REVISION:
        await database.write(_migrate, database)


def upgrade(connection: Connection) -> None:
    # Alembic takes longer to import than most commands take to run.
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise Refused(f"the store was written by a later release of stackroll ({error})") from None


def revision(connection: Connection) -> str | None:
    return (
        connection.scalar(select(_version.c.version_num))
        if inspect(connection).has_table(_version.name)
        else None
    )


def create(connection: Connection) -> None:
    """Make the tables of an empty database. A test holds this equal to what the migrations make."""
    for tables in (metadata, _version.metadata):
        tables.create_all(connection, checkfirst=False)
    connection.execute(_version.insert().values(version_num=SCHEMA_REVISION))


def _migrate(connection: Connection, database: Database) -> None:
    database.lock_schema(connection)
    found = revision(connection)
    if found is None:
        create(connection)
    elif found != SCHEMA_REVISION:
        upgrade(connection)
