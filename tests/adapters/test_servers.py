"""Databases and brokers that are misnamed, down, or held up by a frozen process."""

import asyncio

import asyncpg
import pytest
from sqlalchemy import text
from yarl import URL

from stackroll.errors import Refused, Unavailable
from stackroll.servers import Denied, once_reachable
from stackroll.service.engine import reading_engine, running_engine
from stackroll_schemas.jobs import DeleteJob
from tests.support.engines import admin_session, apply, settings_for
from tests.support.proxy import Proxy
from tests.support.templates import hot, simulated
from tests.support.waiting import eventually, free_port

SCHEMES = {"database": "postgresql", "broker": "amqp"}


async def failure_to_start(folder, **servers):
    with pytest.raises((Refused, Unavailable)) as raised:
        async with running_engine(settings_for(folder, **servers)):
            pass
    return raised.value


@pytest.mark.parametrize("server", SCHEMES)
@pytest.mark.parametrize("password", ["mark/er", "12/marker", "mark@er", "mark#er", "mark?er", "[marker"])
async def test_an_address_that_would_be_misread_is_refused_and_not_quoted(tmp_path, server, password):
    error = await failure_to_start(tmp_path, **{server: f"{SCHEMES[server]}://me:{password}@127.0.0.1/x"})
    assert (type(error), "mark" in str(error)) == (Refused, False)
    assert "percent-encode" in str(error)


@pytest.mark.parametrize("server", SCHEMES)
async def test_a_password_that_stands_where_the_port_should_is_not_quoted(tmp_path, server):
    error = await failure_to_start(tmp_path, **{server: f"{SCHEMES[server]}://me:marker/x"})
    assert (type(error), "marker" in str(error)) == (Refused, False)


@pytest.mark.parametrize("server", SCHEMES)
async def test_a_server_that_is_down_is_worth_waiting_for(tmp_path, server, caplog):
    error = await failure_to_start(
        tmp_path, **{server: f"{SCHEMES[server]}://me:marker@127.0.0.1:{free_port()}"}
    )
    assert type(error) is Unavailable
    assert f"cannot reach the {server}" in str(error)
    assert "marker" not in f"{error} {caplog.text}"


async def test_a_server_that_will_not_have_us_is_not(tmp_path, database_url, broker_url, caplog):
    for server, url, words in [
        ("broker", URL(broker_url).with_password("marker"), "Login was refused"),
        ("broker", URL(broker_url).with_path("/missing"), "no vhost"),
        ("database", URL(database_url).with_path("/missing"), '"missing" does not exist'),
        ("database", URL(database_url).with_user("nobody").with_password("marker"), "nobody"),
    ]:
        error = await failure_to_start(tmp_path, **{server: str(url)})
        assert (type(error), words in str(error)) == (Denied, True), error
        assert "marker" not in f"{error} {caplog.text}"


async def test_a_file_that_is_no_store_is_named_as_such_and_left_alone(tmp_path):
    (path := tmp_path / "notes").write_text("not a database\n" * 100)
    assert "is not a store" in str(await failure_to_start(tmp_path, database=f"sqlite:///{path}"))
    assert path.read_text() == "not a database\n" * 100


async def test_waiting_to_start_ends_when_told_to_stop():
    async def unreachable():
        stop.set()
        raise Unavailable("down")

    await asyncio.wait_for(once_reachable(unreachable, stop := asyncio.Event()), 60)


async def test_a_process_frozen_inside_a_statement_loses_its_locks(tmp_path, database_url):
    async with reading_engine(settings_for(tmp_path, database=database_url, lease=0.2)) as engine:
        frozen = await asyncpg.connect(database_url, server_settings={"application_name": "stackroll"})
        await frozen.execute("BEGIN; SELECT pg_advisory_xact_lock(1)")
        await frozen.prepare(
            "SELECT 1"
        )  # The server now waits for the rest, and does not count that as idle.
        await engine.store.database.write(
            lambda c: c.execute(text("SELECT pg_advisory_xact_lock(1)")).close()
        )
        await eventually(frozen.is_closed)


async def test_a_caller_who_waits_for_an_outcome_rides_out_an_outage(tmp_path, database_url):
    async with (
        Proxy(database_url) as proxy,
        admin_session(settings_for(tmp_path, database=proxy.url)) as session,
    ):
        await apply(session, hot({"a": simulated(wait_secs=0.3)}))
        await session.submit(job := DeleteJob(stack="app"))
        with proxy.cut():
            outcome = asyncio.create_task(session.outcome(job.id))
            await asyncio.sleep(0.6)
        assert (await outcome).status == "completed"


async def test_a_seat_is_renewed_while_other_writers_have_every_connection(tmp_path, database_url):
    async with reading_engine(settings_for(tmp_path, database=database_url)) as engine:
        store, blocker = engine.store, await asyncpg.connect(database_url)
        seat = await store.seats.take_empty(60)
        await blocker.execute("SELECT pg_advisory_lock(1)")
        blocked = text("SELECT pg_advisory_xact_lock(1)")
        writers = asyncio.gather(*(store.database.write(lambda c: c.scalar(blocked)) for _ in range(20)))
        try:
            await eventually(lambda: blocker.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            assert await store.seats.renew([seat], 60) == {seat}
        finally:
            await blocker.close()
            await writers
