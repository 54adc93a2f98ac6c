"""PostgreSQL: shared by the coordinators of a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg
from sqlalchemy import Connection, Double, cast, extract, func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from stackroll.errors import Unavailable
from stackroll.store.database import Database, P, T, Work

_SCHEMA_LOCK = 0x5354_4B52
_LASTING_FAULTS = ("22", "23", "42")
"""Classes of SQLSTATE that a retry would meet again: bad data, a broken constraint, a wrong statement."""


class Postgres(Database):
    seats_expire = True
    now = cast(extract("epoch", func.clock_timestamp()), Double)

    def __init__(self, url: str, lease: float) -> None:
        # A frozen coordinator must not keep its rows locked against the one that takes over.
        settings = {
            "idle_in_transaction_session_timeout": str(int(lease * 1000)),
            "application_name": "stackroll",
        }

        async def connect() -> asyncpg.Connection:
            # Given the URL itself, asyncpg reads libpq's options, such as sslmode.
            return await asyncpg.connect(url, timeout=10, command_timeout=120, server_settings=settings)

        def engine(**options: object) -> AsyncEngine:
            return create_async_engine(
                "postgresql+asyncpg://",
                async_creator=connect,
                pool_size=6,
                max_overflow=0,
                hide_parameters=True,
                **options,
            )

        self._writer = engine()
        self._reader = engine(isolation_level="AUTOCOMMIT")

    async def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with _translating():
            async with self._writer.begin() as connection:
                return await connection.run_sync(work, *args, **kwargs)

    async def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with _translating():
            async with self._reader.connect() as connection:
                return await connection.run_sync(work, *args, **kwargs)

    def lock_schema(self, connection: Connection) -> None:
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))

    async def close(self) -> None:
        await self._writer.dispose()
        await self._reader.dispose()


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        if (getattr(error.orig, "sqlstate", None) or "")[:2] in _LASTING_FAULTS:
            raise
        raise Unavailable(f"the database failed: {error.orig}") from error
    except (OSError, PoolTimeout, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise Unavailable(f"cannot reach the database: {str(error) or type(error).__name__}") from error
