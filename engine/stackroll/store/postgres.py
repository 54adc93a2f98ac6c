"""PostgreSQL: shared by the coordinators of a cluster."""

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import asyncpg
import structlog
from sqlalchemy import Connection, Double, cast, extract, func, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from stackroll.errors import Unavailable
from stackroll.servers import Denied, check_address, unreadable_address
from stackroll.store.database import Database, P, T, Work

log = structlog.get_logger()

_SETTING = "STACKROLL_DATABASE"
_SCHEMA_LOCK = 0x5354_4B52
_LASTING_FAULTS = ("22", "23", "42", "54")
"""SQLSTATEs that a retry would meet again: bad data, a broken constraint, a wrong or too large statement."""
_DENIALS = ("28", "3D", "3F", "42501")
"""Those for a wrong password, a missing database or schema, and a missing privilege."""
_DRIVER_FAULTS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_PATIENCE_SECONDS = 1

# idle_in_transaction_session_timeout would miss a process that froze in the middle of a statement.
_EVICT_FROZEN = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = 'stackroll'
      AND wait_event_type = 'Client' AND state_change < clock_timestamp() - make_interval(secs => :lease)
      AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')
""")


class Postgres(Database):
    seats_expire = True
    now = cast(extract("epoch", func.clock_timestamp()), Double)

    def __init__(self, url: str, lease: float) -> None:
        check_address(_SETTING, url)
        self._lease = lease

        async def connect() -> asyncpg.Connection:
            settings = {"application_name": "stackroll"}
            try:
                # Given the URL itself, asyncpg reads libpq's options, such as sslmode.
                return await asyncpg.connect(url, timeout=10, command_timeout=120, server_settings=settings)
            except (ssl.SSLCertVerificationError, asyncpg.ClientConfigurationError) as error:
                raise Denied(f"cannot use the database: {error}") from None
            except ValueError:
                raise unreadable_address(_SETTING) from None

        def engine(size: int, **options: object) -> AsyncEngine:
            return create_async_engine(
                "postgresql+asyncpg://",
                async_creator=connect,
                pool_size=size,
                max_overflow=0,
                hide_parameters=True,
                **options,
            )

        self._writer, self._urgent = engine(6), engine(1)
        self._reader = engine(6, isolation_level="AUTOCOMMIT")

    async def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._transact(self._writer, lambda connection: work(connection, *args, **kwargs))

    async def write_urgently(self, work: Work[[], T]) -> T:
        return await self._transact(self._urgent, work)

    async def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with _translating():
            async with self._reader.connect() as connection:
                return await connection.run_sync(work, *args, **kwargs)

    def lock_schema(self, connection: Connection) -> None:
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))

    async def close(self) -> None:
        for pool in (self._writer, self._urgent, self._reader):
            await pool.dispose()

    async def _transact(self, pool: AsyncEngine, work: Work[[], T]) -> T:
        with _translating():
            async with pool.begin() as connection:
                # Not before it has a connection, or a long line of writers would flood the readers' pool.
                watchdog = asyncio.create_task(self._evict_frozen())
                try:
                    return await connection.run_sync(work)
                finally:
                    watchdog.cancel()

    async def _evict_frozen(self) -> None:
        """While a write waits: end the transactions that block others, and whose process is silent."""
        while True:
            await asyncio.sleep(_PATIENCE_SECONDS)
            with suppress(Unavailable):
                if await self.read(
                    lambda connection: connection.scalar(_EVICT_FROZEN, {"lease": self._lease})
                ):
                    log.warning("ended the transaction of a coordinator that has gone silent")


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, PoolTimeout, *_DRIVER_FAULTS) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        state, words = getattr(cause, "sqlstate", None) or "", str(cause) or type(cause).__name__
        if state.startswith(_DENIALS):
            raise Denied(f"cannot use the database: {words}") from error
        if state.startswith(_LASTING_FAULTS):
            raise
        raise Unavailable(
            f"{'the database failed' if state else 'cannot reach the database'}: {words}"
        ) from error
