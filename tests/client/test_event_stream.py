"""Filters, many readers, slow readers and restarts."""

import asyncio
import json
import socket
import time

import pytest

from stackroll import Client
from stackroll.errors import Refused
from stackroll.service import event_tails
from stackroll.store import tables
from stackroll.store.queries import Queries
from stackroll_schemas.jobs import ApplyJob, DeleteJob
from tests.support.engines import admin_session, apply, run, settings_for
from tests.support.templates import group, hot, simulated
from tests.support.waiting import eventually


def crowd(size):
    return hot({"web": group(size, simulated()), "webby": simulated()})


async def collect(events, into=None):
    found = [] if into is None else into
    async for event in events:
        found.append(event)
    return found


def numbers(events):
    return [int(event.sequence) for event in events]


async def test_filters_keep_a_subtree_and_the_types_named(client, remote, fleet):
    await client.run(ApplyJob(stack=fleet.name, template=crowd(2)))
    inside = await collect(client.events(fleet.name, resource="web", types=["*.completed"]))
    assert sorted(event.subject for event in inside) == ["web", "web/0", "web/1"]
    operations = await collect(client.events(fleet.name, types=["operation"]))
    assert [event.kind for event in operations] == ["operation.started", "operation.completed"]
    printed = remote(
        "events", fleet.name, "--json", "--resource", "web/1", "--type", "stackroll.resource.started"
    )
    assert [json.loads(line)["subject"] for line in printed.stdout.splitlines()] == ["web/1"]


async def test_a_type_that_matches_nothing_is_refused(client, http):
    with pytest.raises(Refused, match="no type of event matches 'gates'"):
        await collect(client.events(types=["gates"]))
    assert (await http.get("/events/stream?type=gates")).status_code == 400


async def test_a_filtered_stream_moves_the_position_and_ends_with_its_stack(client, http, fleet):
    await client.run(ApplyJob(stack=fleet.name, template=crowd(2)))
    last = numbers(await collect(client.events(fleet.name)))[-1]
    query = {"stack": fleet.name, "type": "gate", "after": 0}
    assert (await http.get("/events/stream", params=query | {"follow": False})).text.endswith(
        f"id: {last}\n\n"
    )
    following = client.events(fleet.name, follow=True, resource="webby")
    first = await anext(following)
    await client.delete(fleet.name)
    assert [event.data["action"] for event in [first, *await collect(following)]] == ["CREATE"] * 2 + [
        "DELETE"
    ] * 2


async def test_readers_share_their_reads_wherever_they_began(tmp_path, monkeypatch):
    async with admin_session(settings_for(tmp_path)) as session:
        await apply(session, crowd(1200))
        reads, events = [], Queries.events

        async def counted(self, *arguments, **options):
            reads.extend(found := await events(self, *arguments, **options))
            return found

        readers = [await session.event_reader("app", after) for after in range(995, 1000) for _ in range(10)]
        monkeypatch.setattr(Queries, "events", counted)
        monkeypatch.setattr(event_tails, "_KEEP_SECONDS", 3600)

        async def follow(reader):
            began, seen = reader.position, []
            while reader.position < 2400:
                seen += [at for at, _, _ in (await reader.wait()).entries]
            assert seen == list(range(began + 1, reader.position + 1))

        await asyncio.gather(*map(follow, readers))
        assert len(reads) == len({event.sequence for event in reads}) + 4 + 3 + 2 + 1


async def test_what_is_kept_for_readers_is_bounded_and_a_late_one_misses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(event_tails, "_MAX_KEPT_EVENTS", 1000)
    async with admin_session(settings_for(tmp_path)) as session:
        await apply(session, crowd(800))
        late, early = session.events("app", follow=True), session.events("app", follow=True)
        firsts = [await anext(late), await anext(early)]
        reading = asyncio.create_task(collect(early))
        await run(session, DeleteJob(stack="app"))
        whole = [firsts[1], *await reading]
        assert sum(len(page.entries) for page in session.engine.tails._kept.values()) <= 1000
        assert [firsts[0], *await collect(late)] == whole
        assert numbers(whole) == list(range(1, len(whole) + 1))


def before_the_next_call(monkeypatch, query, interruption):
    original = getattr(Queries, query)

    async def interrupted(*arguments, **options):
        monkeypatch.setattr(Queries, query, original)
        await interruption()
        return await original(*arguments, **options)

    monkeypatch.setattr(Queries, query, interrupted)


async def test_following_ends_with_the_stack_even_if_a_clean_up_comes_after_its_deletion(tmp_path):
    async with admin_session(settings_for(tmp_path)) as session:
        await apply(session, crowd(1))
        reader = await session.event_reader("app", None)
        last = (await run(session, DeleteJob(stack="app"))).sequence + 1
        stray = (reader.stack_id, last, time.time(), "resource.completed", "webby~9", "{}")
        await session.engine.store.database.write(lambda c: c.execute(tables.events.insert().values(stray)))
        assert (await reader.wait()).end == last
        assert not await asyncio.wait_for(reader.wait(), 10)


async def test_following_ends_if_the_stack_is_deleted_as_it_begins(tmp_path, monkeypatch):
    async with admin_session(settings_for(tmp_path)) as session:
        await apply(session, crowd(1))
        before_the_next_call(monkeypatch, "events", lambda: run(session, DeleteJob(stack="app")))
        assert (await session.event_reader("app", None)).finished


async def test_a_position_that_an_empty_feed_has_not_reached_is_refused(tmp_path):
    async with admin_session(settings_for(tmp_path)) as session:
        with pytest.raises(Refused, match="there is no event 5"):
            await session.event_reader(None, 5)


async def test_events_that_are_pruned_during_a_read_are_not_taken_for_the_end(tmp_path, monkeypatch):
    async with admin_session(settings_for(tmp_path)) as session:
        await apply(session, crowd(1))
        await run(session, DeleteJob(stack="app"))
        await session.settle()
        reader = await session.event_reader(None, 1)
        before_the_next_call(monkeypatch, "feed", lambda: session.engine.store.retention.prune(time.time()))
        with pytest.raises(Refused, match="expired"):
            await reader.read()


@pytest.mark.slow
async def test_a_reader_who_never_reads_holds_up_neither_the_stack_nor_another_reader(stackroll):
    server = await asyncio.to_thread(stackroll.serve, "--no-auth")
    with socket.socket() as stuck:
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect(("127.0.0.1", server.port))
        stuck.sendall(b"GET /v1/default/events/stream?after=0 HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        async with Client(server.url) as client:
            assert (await client.run(ApplyJob(stack="app", template=crowd(8000)))).status == "completed"
            ends = client.events("app", follow=True, types=["operation.completed"])
            assert int((await anext(ends)).sequence) > 16_000
            await ends.aclose()


@pytest.mark.slow
async def test_a_follower_sees_each_event_once_across_a_killed_server(stackroll):
    server = await asyncio.to_thread(stackroll.serve, "--no-auth")
    chain = {
        f"r{n}": simulated(wait_secs=0.05) | {"depends_on": [f"r{n - 1}"] if n else []} for n in range(40)
    }
    async with Client(server.url) as client:
        accepted = await client.submit(ApplyJob(stack="app", template=hot(chain)))
        seen = []
        reading = asyncio.create_task(collect(client.events("app", follow=True), seen))
        await eventually(lambda: len(seen) > 5)
        server.kill()
        await asyncio.to_thread(server.wait)
        await asyncio.to_thread(stackroll.serve, "--no-auth", port=server.port)
        assert (await client.outcome(accepted.id)).status == "completed"
        await client.delete("app")
        await reading
        assert seen == await collect(client.events(accepted.stack_id))
        assert numbers(seen) == list(range(1, len(seen) + 1))
