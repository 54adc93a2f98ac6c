"""Gates by queue on RabbitMQ, with the SDK at the other end."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from urllib.parse import urlsplit

import aio_pika
import pytest

from stackroll.errors import Refused
from stackroll.hooks import Hook, abort, approve, consumer, wait
from stackroll.service.amqp_intake import taking_amqp_jobs
from stackroll.service.gateway import Gateway
from stackroll_schemas.amqp import JOBS_EXCHANGE, hook_queue
from stackroll_schemas.jobs import CancelJob
from tests.hooks.support import (
    SECRET,
    ending,
    in_background,
    question,
    releases,
    roll,
    secret_of,
    signed,
    start_rollout,
)
from tests.support.engines import admin_session, run, settings_for
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _reconnect_at_once(monkeypatch):
    monkeypatch.setattr(consumer, "_RECONNECT_SECONDS", 0.02)


@pytest.fixture
async def session(tmp_path, broker_url):
    async with (
        admin_session(settings_for(tmp_path, broker=broker_url)) as session,
        taking_amqp_jobs(Gateway(session.engine, open_to_all=False)),
    ):
        yield session


class Broker:
    """Stands in for the engine: it fills a hook's queue, and collects the verdicts."""

    def __init__(self, channel, queue):
        self.channel, self.queue, self.verdicts = channel, hook_queue("default", queue), []

    async def declare(self, **options):
        await self.channel.declare_queue(self.queue, durable=True, **options)

    async def send(self, event, **signing):
        body, headers = signed(event, **signing)
        await self.channel.default_exchange.publish(aio_pika.Message(body, headers=headers), self.queue)

    async def state(self):
        return (await self.channel.declare_queue(self.queue, passive=True)).declaration_result

    async def until(self, **wanted):
        async def reached():
            state = await self.state()
            return all(getattr(state, name) == value for name, value in wanted.items())

        await eventually(reached, str(wanted))

    async def collect(self, delivery):
        self.verdicts.append(json.loads(delivery.body))


@pytest.fixture
async def broker(broker_url, queue):
    async with await aio_pika.connect(broker_url) as connection:
        broker = Broker(channel := await connection.channel(), queue)
        copies = await channel.declare_queue(exclusive=True)
        await copies.bind(await channel.declare_exchange(JOBS_EXCHANGE, "fanout", durable=True))
        await copies.consume(broker.collect, no_ack=True)
        await broker.declare()
        yield broker


def recording(*verdicts, secret=SECRET):
    calls, left = [], list(verdicts or [approve()])

    async def decide(request):
        calls.append(f"ask {request.batch}")
        return left.pop(0) if len(left) > 1 else left[0]

    async def closed(batch):
        calls.append(f"{batch.outcome} {batch.batch}")

    service = Hook(decide, secret=secret)
    service.on_closed(closed)
    return service, calls


async def test_a_hook_with_no_token_of_its_own_waits_approves_and_aborts(session, broker_url, queue):
    service, calls = recording(wait(retry_in=0), approve(), abort("too slow"), secret=secret_of(session))
    async with in_background(service.consume(queue, broker=broker_url)):
        reply = await roll(session, {"smoke": {"queue": queue}})
        await eventually(lambda: len(calls) == 5)
    assert calls == ["ask 1", "ask 1", "completed 1", "ask 2", "aborted 2"]
    assert "aborted by hook smoke: too slow" in reply.reason
    assert await releases(session) == ["v1", "v1"]


async def test_a_hook_that_was_down_answers_the_open_gate_and_not_the_closed(
    session, broker_url, broker, queue
):
    gates = {"drain": {"when": "before_batch", "queue": queue}}
    await start_rollout(session, gates, stack="given-up", count=1)
    await broker.until(message_count=1)
    await run(session, CancelJob(stack="given-up"))
    await broker.until(message_count=2)
    job = await start_rollout(session, gates, count=1)
    await broker.until(message_count=3)

    service, calls = recording(secret=secret_of(session))
    async with in_background(service.consume(queue, broker=broker_url)):
        assert (await session.outcome(job)).status == "completed"
        await eventually(lambda: "completed 1" in calls)
    assert calls == ["cancelled 1", "ask 1", "completed 1"]


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
async def test_the_whole_of_an_old_backlog_is_read_before_anything_runs(
    broker, broker_url, queue, queue_type
):
    await broker.channel.queue_delete(broker.queue)
    await broker.declare(arguments={"x-queue-type": queue_type})
    stale = [question(stack=f"stack{n}") for n in range(150)]
    live = question(batch=2)
    events = [*stale, live, live, *map(ending, stale)]
    await asyncio.gather(*(broker.send(event, age=timedelta(hours=9)) for event in events))
    service, calls = recording()
    async with in_background(service.consume(queue, broker=broker_url)):
        await eventually(lambda: calls.count("completed 1") == 150 and len(broker.verdicts) >= 2)
    assert [call for call in calls if call.startswith("ask")] == ["ask 2"]
    assert {(job["gate"], job["verdict"]) for job in broker.verdicts} == {(live["data"]["gate"], "approve")}


async def test_a_hook_with_the_wrong_secret_runs_nothing_and_loses_nothing(broker, broker_url, queue):
    await broker.send(question())
    mistaken, calls = recording(secret="whsec_" + "b3RoZXJz" * 5)
    async with in_background(mistaken.consume(queue, broker=broker_url)):
        await broker.send(question(batch=2), secret="whsec_" + "b3RoZXJz" * 5)
        await eventually(lambda: broker.verdicts)
    assert calls == ["ask 2"]
    corrected, calls = recording()
    async with in_background(corrected.consume(queue, broker=broker_url)):
        await eventually(lambda: calls == ["ask 1"])


@asynccontextmanager
async def cuttable(url):
    """Gives another URL for the broker, and a way to cut the connections that were made through it."""
    parts, writers = urlsplit(url), []

    async def copy(reader, writer):
        with suppress(OSError):
            while chunk := await reader.read(65536):
                writer.write(chunk)
        writer.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(parts.hostname, parts.port)
        writers.extend((writer, far_writer))
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    def cut():
        while writers:
            writers.pop().transport.abort()

    async with await asyncio.start_server(relay, "127.0.0.1") as server:
        yield url.replace(f":{parts.port}/", f":{server.sockets[0].getsockname()[1]}/"), cut
        cut()


async def test_a_lost_connection_neither_stops_the_function_nor_runs_it_twice(broker, broker_url, queue):
    runs, finish = [], asyncio.Event()

    async def slow(request):
        runs.append(request.batch)
        await finish.wait()
        return approve()

    service = Hook(slow, secret=SECRET)
    async with cuttable(broker_url) as (url, cut), in_background(service.consume(queue, broker=url)):
        await broker.send(question())
        await eventually(lambda: runs)
        cut()
        finish.set()
        await eventually(lambda: broker.verdicts)
    assert (runs, broker.verdicts[0]["verdict"]) == ([1], "approve")


async def test_a_deleted_queue_is_made_again(broker, broker_url, queue):
    service, calls = recording()
    async with in_background(service.consume(queue, broker=broker_url)):
        await broker.send(question())
        await eventually(lambda: broker.verdicts)
        await broker.channel.queue_delete(broker.queue)
        await broker.declare()
        await broker.send(question(batch=2))
        await eventually(lambda: "ask 2" in calls)


async def test_a_second_copy_stands_by_and_takes_over_an_unanswered_request(broker, broker_url, queue):
    asked = []

    async def never(request):
        asked.append(request.stack)
        await asyncio.Event().wait()

    standby, calls = recording()
    first = asyncio.create_task(Hook(never, secret=SECRET).consume(queue, broker=broker_url))
    await broker.until(consumer_count=1)
    async with in_background(standby.consume(queue, broker=broker_url)):
        for stack in "abcd":
            await asyncio.sleep(0.03)
            await broker.send(question(stack=stack))
        await eventually(lambda: len(asked) == 4)
        first.cancel()
        await eventually(lambda: len(broker.verdicts) == 4)
    assert calls == ["ask 1"] * 4


async def test_without_a_broker_the_hook_ends_with_the_reason(queue):
    service, _ = recording()
    with pytest.raises(Refused, match="STACKROLL_BROKER"):
        await service.consume(queue)
