"""The real queries on one SQLite connection in memory, behind a link that is slow and that fails."""

import asyncio
import contextvars
import sqlite3
import time
from contextlib import suppress
from functools import cache, partial

from sqlalchemy import StaticPool, bindparam, create_engine
from sqlalchemy.exc import IntegrityError

from stackroll.errors import Refused, Unavailable
from stackroll.store import journal
from stackroll.store.database import Database
from stackroll.store.seats import Fenced
from stackroll.store.tables import metadata
from tests.simulation.loop import current_process


@cache
def _connection():
    """One for all runs, so that each statement is compiled once."""
    connection = create_engine("sqlite://", poolclass=StaticPool, isolation_level="AUTOCOMMIT").connect()
    metadata.create_all(connection)
    return connection


class SimulatedDatabase(Database):
    seats_expire = True
    now = bindparam("now", callable_=lambda: time.time())

    def __init__(self, chaos):
        self._chaos, self._connection, self._in_doubt = chaos, _connection(), None
        self._driver = self._connection.connection.driver_connection
        self.sql = self._driver.execute
        """For checks, which no fault reaches."""
        for table in metadata.tables:
            self.sql(f"DELETE FROM {table}")

    async def read(self, work, /, *args, **kwargs):
        if not current_process():
            return work(self._connection, *args, **kwargs)
        self._connect()
        answer = work(self._connection, *args, **kwargs)
        await asyncio.sleep(self._chaos.delay())
        return answer

    async def write(self, work, /, *args, **kwargs):
        chaos, transaction = self._chaos, partial(work, self._connection, *args, **kwargs)
        await chaos.peril("before a commit")
        await asyncio.sleep(chaos.delay())
        self._connect()
        self._land()
        if chaos.strikes("late commit"):
            # Readers do not see it yet. Writers wait for its locks.
            self._in_doubt = transaction
            asyncio.get_running_loop().call_later(1, self._land, context=contextvars.Context())
            raise Unavailable("the connection was cut during the commit")
        changed = self._driver.total_changes
        answer = self._commit(transaction)
        if work.__module__ == journal.__name__ and self._driver.total_changes > changed:
            for seat in args[0]:
                [(epoch,)] = self.sql("SELECT epoch FROM seats WHERE id = ?", [seat.id])
                chaos.require(epoch == seat.epoch, "fencing", "a former holder of", seat, "has committed")
        await chaos.peril("after a commit")
        if chaos.strikes("unanswered commit"):
            raise Unavailable("the connection was cut after the commit")
        return answer

    def lock_schema(self, connection):
        """There is one schema, made before any run."""

    async def close(self):
        """The connection serves the next run."""

    def _connect(self):
        if self._chaos.is_cut("store", ("store", current_process())) or self._chaos.strikes("failed query"):
            raise Unavailable("the store cannot be reached")

    def _land(self):
        transaction, self._in_doubt = self._in_doubt, None
        if transaction:
            with suppress(Fenced, IntegrityError, sqlite3.IntegrityError, Refused):
                self._commit(transaction)

    def _commit(self, transaction):
        self.sql("BEGIN")
        try:
            answer = transaction()
        except BaseException:
            self.sql("ROLLBACK")
            raise
        self.sql("COMMIT")
        return answer
