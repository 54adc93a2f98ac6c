"""Work on every row of a store: copying it to another, and sealing it under a new key."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, LargeBinary, Table, func, select, tuple_

from stackroll.errors import Refused
from stackroll.store import tables
from stackroll.store.codec import Codec
from stackroll.store.database import Database

_PAGE = 500
# A seat is its holder's, so a copy has none, and the first coordinator to start takes over every stack.
_COPIED = [table for table in tables.metadata.sorted_tables if table is not tables.seats]


def copy_tables(source: Connection, target: Connection) -> dict[str, int]:
    """One moment of `source`, which must not be in a transaction. Gives the number of rows by table."""
    if any(
        target.scalar(select(func.count()).select_from(table)) for table in (tables.stacks, tables.tokens)
    ):
        raise Refused("the store has stacks or tokens already; restore into an empty one", "conflict")
    counts = dict.fromkeys((table.name for table in _COPIED), 0)
    source.exec_driver_sql(
        "BEGIN" if source.dialect.name == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ"
    )
    try:
        for table in _COPIED:
            target.execute(table.delete())
            rows = _page(source, table, None)
            while rows:
                target.execute(table.insert(), [row._asdict() for row in rows])
                counts[table.name] += len(rows)
                rows = _page(source, table, rows[-1])
    finally:
        source.exec_driver_sql("ROLLBACK")
    return counts


async def reseal(database: Database, codec: Codec) -> int:
    """Gives how many values were under an older key. It is safe while servers run."""
    resealed = 0
    # The key check goes last: until it does, a start without the old key is refused.
    for table in sorted(_COPIED, key=lambda table: table is tables.key_check):
        if any(isinstance(column.type, LargeBinary) for column in table.columns):
            rows = await database.read(_page, table, None)
            while rows:
                resealed += await database.write(_reseal_rows, table, rows, codec)
                rows = await database.read(_page, table, rows[-1])
    return resealed


def _reseal_rows(connection: Connection, table: Table, rows: Sequence[Any], codec: Codec) -> int:
    resealed = 0
    for column in (column for column in table.columns if isinstance(column.type, LargeBinary)):
        for row in rows:
            if fresh := codec.reseal(old := row._mapping[column]):
                # If a coordinator has written the row meanwhile, it used the new key.
                unchanged = [column == old, *(key == row._mapping[key] for key in table.primary_key)]
                resealed += connection.execute(
                    table.update().where(*unchanged).values({column: fresh})
                ).rowcount
    return resealed


def _page(connection: Connection, table: Table, after: Any) -> Sequence[Any]:
    keys = list(table.primary_key)
    query = select(table).order_by(*keys).limit(_PAGE)
    if after is not None:
        query = query.where(tuple_(*keys) > tuple(after._mapping[key] for key in keys))
    return connection.execute(query).all()
