"""SQLite: one file, shared by the processes of one machine."""

import asyncio
import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, bindparam, create_engine
from sqlalchemy.exc import DBAPIError

from stackroll.errors import Unavailable
from stackroll.servers import Denied
from stackroll.store.database import Database, P, T, Work


class Sqlite(Database):
    """Writers take turns under a file lock. That spares them busy errors, and older SQLite its WAL-reset bug.

    A seat is held by a file lock too, so it is free the moment that its process dies.
    """

    seats_expire = False
    now = bindparam("now", callable_=time.time)

    def __init__(self, path: Path) -> None:
        self._locks = path.with_name(f"{path.name}-locks")
        self._locks.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only if absent: closing any descriptor drops this process's locks on the file.
        if not path.exists():
            path.touch(mode=0o600)
        url = URL.create("sqlite", database=str(path))
        self._engine = create_engine(
            url, poolclass=NullPool, isolation_level="AUTOCOMMIT", hide_parameters=True
        )
        self._writer, self._reader = _Lane(self._connect), _Lane(self._connect)
        self._seats: dict[int, int] = {}

    async def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._writer.run(
            lambda connection: self._in_turn(connection, partial(work, connection, *args, **kwargs))
        )

    async def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._reader.run(lambda connection: work(connection, *args, **kwargs))

    def lock_schema(self, connection: Connection) -> None:
        """Every write has the file to itself."""

    def lock_seat(self, seat: int) -> bool:
        with _translating():
            descriptor = os.open(self._locks / f"seat-{seat}", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._seats[seat] = descriptor
        return True

    def unlock_seat(self, seat: int) -> None:
        if (descriptor := self._seats.pop(seat, None)) is not None:
            os.close(descriptor)

    async def close(self) -> None:
        for lane in (self._reader, self._writer):
            await lane.close(self._turn)  # The last connection to close checkpoints, which is a write.
        for seat in list(self._seats):
            self.unlock_seat(seat)

    def _in_turn(self, connection: Connection, work: Callable[[], T]) -> T:
        driver = connection.connection.driver_connection
        assert driver
        with self._turn():
            driver.execute("BEGIN IMMEDIATE")
            try:
                result = work()
                driver.commit()
            finally:
                driver.rollback()
        return result

    @contextmanager
    def _turn(self) -> Iterator[None]:
        descriptor = os.open(f"{self._locks}/write", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _connect(self) -> Connection:
        with self._turn():
            connection = self._engine.connect()
            try:
                # FULL, since we acknowledge messages and create real things on the strength of a commit.
                for pragma in ("journal_mode=WAL", "synchronous=FULL", "cache_size=-65536"):
                    connection.exec_driver_sql(f"PRAGMA {pragma}")
            except DBAPIError:
                connection.close()  # Here, in our turn, and not whenever it is collected.
                raise
        return connection


class _Lane:
    """A connection and the one thread that uses it. A cancelled caller never leaves half a transaction."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._connection: Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sqlite")

    async def run(self, work: Callable[[Connection], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._call, work)

    async def close(self, turn: Callable[[], AbstractContextManager[None]]) -> None:
        def close_in_turn() -> None:
            if self._connection:
                with turn():
                    self._connection.close()

        await asyncio.get_running_loop().run_in_executor(self._thread, close_in_turn)
        self._thread.shutdown()

    def _call(self, work: Callable[[Connection], T]) -> T:
        with _translating():
            self._connection = self._connection or self._connect()
            return work(self._connection)


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error, OSError) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        if isinstance(cause, sqlite3.OperationalError | OSError):
            raise Unavailable(f"the store failed: {cause}") from error
        if type(cause) is sqlite3.DatabaseError:
            raise Denied(f"the store's file is damaged, or is not a store: {cause}") from error
        raise
