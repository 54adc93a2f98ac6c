import asyncio
import gzip
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest
from alembic import command, config
from sqlalchemy import MetaData, NullPool, create_engine

from stackroll.errors import Refused
from stackroll.service import upkeep
from stackroll.service.engine import reading_engine
from stackroll.store.schema import MIGRATIONS
from stackroll.store.store import Store, open_database
from stackroll_schemas.sealing import Keyring
from tests.operating.sample_store import FIXTURE_KEY, FIXTURES, assert_whole, fill
from tests.support.engines import settings_for

SCHEMAS = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))


async def test_a_backup_restores_whole_into_the_other_kind_of_database(settings, tmp_path, request):
    other = None if settings.database else request.getfixturevalue("database_url")
    target = settings_for(tmp_path / "elsewhere", database=other, key=settings.key)
    await fill(settings)
    await upkeep.back_up(settings, tmp_path / "backup")
    assert b"pw-1" not in (tmp_path / "backup").read_bytes()
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    await upkeep.restore(target, tmp_path / "backup")
    await assert_whole(target)


async def test_neither_a_backup_nor_a_restore_overwrites_anything(tmp_path):
    settings = settings_for(tmp_path)
    await fill(settings)
    await upkeep.back_up(settings, tmp_path / "backup")
    (tmp_path / "junk").write_text("not a database, though long enough to be taken for one" * 10)
    for work, name, words in [
        (upkeep.back_up, "backup", "exists already"),
        (upkeep.restore, "backup", "has stacks"),
        (upkeep.restore, "junk", "cannot read the backup"),
    ]:
        with pytest.raises(Refused, match=words):
            await work(settings, tmp_path / name)
    await assert_whole(settings)


def copy_as_it_is(target, stored, schema):
    """A restore migrates the file first, so it would not try PostgreSQL's own migrations."""
    options = config.Config(attributes={"connection": target})
    options.set_main_option("script_location", str(MIGRATIONS))
    command.upgrade(options, schema)
    (tables := MetaData()).reflect(target, only=lambda name, _: name != "alembic_version")
    with create_engine(f"sqlite:///{stored}", poolclass=NullPool).connect() as source:
        for table in tables.sorted_tables:
            if rows := source.execute(table.select()).mappings().all():
                target.execute(table.insert(), rows)


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize("way", ["in place", "restored"])
async def test_a_store_of_each_schema_opens_whole(settings, tmp_path, schema, way, monkeypatch):
    settings, stored = replace(settings, key=FIXTURE_KEY), tmp_path / "home" / "stackroll.db"
    stored.parent.mkdir()
    stored.write_bytes(gzip.decompress((FIXTURES / f"{schema}.db.gz").read_bytes()))
    with closing(sqlite3.connect(stored)) as connection:
        [(recorded_at,)] = connection.execute("SELECT max(time) FROM events")
    # Back to the day of the recording, or the gate's deadline would have passed.
    real_time, since = time.time, time.time() - recorded_at
    monkeypatch.setattr(time, "time", lambda: real_time() - since)
    if way == "restored":
        await upkeep.restore(settings, stored.rename(tmp_path / "backup"))
    elif settings.database:
        await (database := open_database(settings)).write(copy_as_it_is, stored, schema)
        await database.close()
    stores = await asyncio.gather(*(Store.open(settings, Keyring(FIXTURE_KEY)) for _ in range(3)))
    await asyncio.gather(*(store.close() for store in stores))
    await assert_whole(settings)


async def test_after_a_rotation_the_old_key_opens_nothing_and_is_not_needed(settings):
    new = Keyring.new_key()
    await fill(settings)
    with pytest.raises(Refused, match="another key"):
        await upkeep.rekey(replace(settings, key=new))
    both = replace(settings, key=f"{new},{settings.key}")
    assert (await upkeep.rekey(both))["resealed"] > 0
    assert await upkeep.rekey(both) == {"resealed": 0}
    with pytest.raises(Refused, match="another key"):
        async with reading_engine(settings):
            pass
    await assert_whole(replace(settings, key=new))
