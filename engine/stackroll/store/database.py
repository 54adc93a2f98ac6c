"""What the queries need of a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import ColumnElement, Connection, Dialect, Executable, Table

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate[Connection, P], T]


class Database(ABC):
    """Runs a plain function as one whole transaction. A failure that may pass raises Unavailable."""

    seats_expire: bool
    """Whether a seat is held by a lease. If not, `lock_seat` holds it for as long as its process lives."""
    now: ColumnElement[Any]
    """The database's clock, in seconds, by which seats expire."""

    @abstractmethod
    async def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Durable once it returns. After Unavailable it may or may not have been committed."""

    async def write_urgently(self, work: Work[[], T]) -> T:
        """For renewing a lease, which must not wait in line behind a burst of jobs."""
        return await self.write(work)

    @abstractmethod
    async def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Keep other processes from migrating until this transaction ends."""

    def lock_seat(self, seat: int) -> bool:
        return True

    def unlock_seat(self, seat: int) -> None:
        return None

    @abstractmethod
    async def close(self) -> None: ...


def dialect_insert(dialect: Dialect, table: Table) -> Any:
    """An insert with `on_conflict_*`, which the two dialects spell alike but define apart."""
    if dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


class Bulk:
    """A statement that runs often, on tuples. It skips SQLAlchemy's work on each, which dominates.

    SQLite's driver is called directly. PostgreSQL's is not, as SQLAlchemy must see a connection fail.
    """

    def __init__(self, build: Callable[[Dialect], Executable], *names: str) -> None:
        self._build, self._names = build, names

    def run(self, connection: Connection, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            driver = _sqlite_driver(connection)
            execute = driver.executemany if driver else connection.exec_driver_sql
            execute(_compile(self, connection.dialect), list(rows))

    def scalar(self, connection: Connection, *values: Any) -> Any:
        driver = _sqlite_driver(connection)
        execute = driver.execute if driver else connection.exec_driver_sql
        rows = execute(_compile(self, connection.dialect), values).fetchall()
        return rows[0][0] if rows else None


def _sqlite_driver(connection: Connection) -> Any:
    return connection.connection.driver_connection if connection.dialect.name == "sqlite" else None


@cache
def _compile(bulk: Bulk, dialect: Dialect) -> str:
    compiled: Any = bulk._build(dialect).compile(dialect=dialect)  # type: ignore[attr-defined]
    assert tuple(compiled.positiontup) == bulk._names, compiled.positiontup
    return str(compiled)


def upsert(table: Table, *updated: str) -> Bulk:
    """Inserts whole rows or, for those that exist, sets the named columns."""

    def build(dialect: Dialect) -> Any:
        statement = dialect_insert(dialect, table)
        changes = {name: statement.excluded[name] for name in updated}
        return (
            statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
            if updated
            else statement
        )

    return Bulk(build, *table.columns.keys())
