import asyncio
import json
import random
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from stackroll.converge.stack import Stack
from stackroll.errors import Refused
from stackroll.store import schema, tables
from stackroll.store.inbox import Address
from stackroll.store.records import Commit, Queued
from stackroll.store.seats import Fenced
from stackroll.store.store import Store, open_database
from stackroll.template.definition import MAX_PATH_BYTES
from stackroll_schemas.jobs import DeleteJob
from stackroll_schemas.sealing import Keyring
from tests.support.bench import STACK_ID
from tests.support.engines import admin_session, apply, settings_for
from tests.support.templates import hot

KEYRING = Keyring(Keyring.new_key())


@pytest.fixture
def settings(tmp_path, database):
    return settings_for(tmp_path, database=database)


async def test_the_migrations_make_the_present_schema(settings):
    def differences(connection):
        schema.upgrade(connection)
        context = MigrationContext.configure(connection)
        return context.get_current_revision(), compare_metadata(context, tables.metadata)

    database = open_database(settings)
    assert await database.write(differences) == (tables.SCHEMA_REVISION, [])
    await database.close()


async def test_several_engines_can_start_at_once_and_each_gets_its_own_seat(settings):
    stores = await asyncio.gather(*(Store.open(settings, KEYRING) for _ in range(4)))
    seats = await asyncio.gather(*(store.seats.take_empty(60) for store in stores))
    assert sorted(seat.id for seat in seats) == [0, 1, 2, 3]
    for store in stores:
        await store.close()


async def test_a_former_holder_of_a_seat_can_commit_nothing(settings):
    old, new = await Store.open(settings, KEYRING), await Store.open(settings, KEYRING)
    seat = await old.seats.take_empty(60)
    filed = await old.inbox.file(
        Queued(DeleteJob(stack="a"), "me"), "", Address("p", "a", STACK_ID), seat.id, 0
    )
    assert await new.seats.take(seat.id, 60) is None
    await old.seats.give_up([seat])
    assert (await new.seats.take(seat.id, 60)).epoch == seat.epoch + 1

    stack = Stack(*filed.stack, filed.header)
    stack.emit("rollout.paused", {})
    with pytest.raises(Fenced):
        await old.journal.commit(Commit({seat}, [(stack, stack.take_changes(), 0)]))
    assert await new.queries.events(STACK_ID) == []
    for store in (old, new):
        await store.close()


async def test_another_key_is_refused_at_once(settings):
    await (await Store.open(settings, KEYRING)).close()
    with pytest.raises(Refused, match="another key"):
        await Store.open(settings, Keyring(Keyring.new_key()))


async def test_a_store_from_a_later_release_is_refused(tmp_path):
    settings = settings_for(tmp_path)
    await (await Store.open(settings, KEYRING)).close()
    with closing(sqlite3.connect(settings.home / "stackroll.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Refused, match="later release"):
        await Store.open(settings, KEYRING)


@pytest.mark.parametrize(("levels", "status"), [(MAX_PATH_BYTES // 251, "completed"), (12, "refused")])
async def test_a_path_fits_its_index_or_is_refused(settings, levels, status):
    types = [*(f"{level}.json" for level in range(1, levels)), "OS::Heat::None"]
    # Random, since PostgreSQL compresses an index's entries.
    nested = [hot({random.Random(kind).randbytes(125).hex(): {"type": kind}}) for kind in types]
    files = {f"{level}.json": json.dumps(template) for level, template in enumerate(nested)}
    async with admin_session(settings) as session:
        reply = await apply(session, nested[0], files=files)
    assert (reply.status, "shorten the names" in reply.reason) == (status, status == "refused")
