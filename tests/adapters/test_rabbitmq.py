"""The bus against a real broker that misbehaves."""

import asyncio
import uuid

import aio_pika
import pamqp.encode
import pytest
from pamqp.commands import Basic

from stackroll import Client
from stackroll.bus import rabbitmq, topology
from stackroll.bus.rabbitmq import RabbitBus
from stackroll_schemas.amqp import EVENTS_EXCHANGE, JOBS_EXCHANGE
from stackroll_schemas.events import Event
from stackroll_schemas.jobs import ApplyJob, Reply
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.tasks import Report, Result
from stackroll_workers.link import BusError
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

REPORTS = topology.reports(0, "classic").name


@pytest.fixture
async def proxy(broker_url):
    async with Proxy(broker_url) as proxy:
        yield proxy


@pytest.fixture
async def bus(proxy):
    bus = await RabbitBus.connect(proxy.url, Keyring(Keyring.new_key()), "classic")
    yield bus
    await bus.close()


@pytest.fixture
async def channel(broker_url):
    """Somebody else's."""
    async with await aio_pika.connect(broker_url) as connection:
        yield await connection.channel()


async def listen(bus, seat=0):
    heard = []

    async def hear(report):
        heard.append(report.worker)

    return heard, await bus.consume_reports(seat, hear)


def event(sequence):
    names = {"project": "p", "stack": "s", "stackid": "i", "source": "/", "id": "1", "time": 0}
    return Event(type="stackroll.operation.started", sequence=str(sequence), data={}, **names)


async def test_consumers_come_back_after_an_outage_unless_they_were_stopped_in_it(bus, proxy, channel):
    (_, stop), (heard, _) = await listen(bus, 0), await listen(bus, 1)
    with proxy.cut():
        await eventually(lambda: not bus.healthy)
        await stop()
        with pytest.raises(BusError):
            await listen(bus, 0)
    await eventually(lambda: bus.healthy)
    await bus.send_report(1, Report(worker="after"))
    assert await eventually(lambda: heard) == ["after"]

    async def has_no_consumer():
        return not (await channel.declare_queue(REPORTS, passive=True)).declaration_result.consumer_count

    await eventually(has_no_consumer)


@pytest.mark.parametrize("oddity", [StopAsyncIteration, Exception, asyncio.CancelledError])
async def test_it_reconnects_whatever_a_broken_handshake_raises(bus, proxy, monkeypatch, oddity):
    attempts = []

    async def connect(*_, **__):
        attempts.append(oddity)
        raise oddity

    with proxy.cut(), monkeypatch.context() as patch:
        patch.setattr(aio_pika, "connect", connect)
        await eventually(lambda: attempts)
    await eventually(lambda: bus.healthy)


async def test_a_consumer_that_the_broker_cancels_starts_again(bus, channel):
    heard, _ = await listen(bus)
    await channel.queue_delete(REPORTS)
    await bus.send_report(0, Report(worker="after"))
    assert await eventually(lambda: heard) == ["after"]


async def test_a_returned_message_is_an_error_and_its_queue_is_made_again(bus, channel):
    await bus.send_report(0, Report(worker="first"))
    await channel.queue_delete(REPORTS)
    with pytest.raises(BusError):
        await bus.send_report(0, Report(worker="returned"))
    await bus.send_report(0, Report(worker="again"))
    heard, _ = await listen(bus)
    assert await eventually(lambda: heard) == ["again"]


async def test_a_publishing_channel_that_the_broker_closes_is_set_up_again(bus, channel):
    await channel.exchange_delete(EVENTS_EXCHANGE)
    with pytest.raises(BusError, match="no exchange"):
        await bus.publish_events([event(1)])
    await eventually(lambda: bus.healthy)
    await (queue := await channel.declare_queue(exclusive=True)).bind(EVENTS_EXCHANGE, "#")
    await bus.publish_events([event(1)])
    assert (await queue.get()).body == event(1).encode()


async def test_a_listener_whose_queue_is_full_holds_nobody_up(bus, channel):
    refusing = {"x-max-length": 1, "x-overflow": "reject-publish"}
    full, roomy = [await channel.declare_queue(exclusive=True, arguments=limit) for limit in (refusing, {})]
    for queue in (full, roomy):
        await queue.bind(EVENTS_EXCHANGE, "#")
    await bus.publish_events([event(n) for n in range(3)])
    await bus.send_reply(full.name, None, Reply(id="1", status="completed"))
    assert [(await roomy.get()).body for _ in range(3)] == [event(n).encode() for n in range(3)]


async def test_a_hook_whose_queue_is_full_has_not_been_asked(bus, channel):
    name = f"stackroll.hooks.default.{uuid.uuid4().hex}"
    await channel.declare_queue(
        name, durable=True, arguments={"x-max-length": 0, "x-overflow": "reject-publish"}
    )
    with pytest.raises(BusError):
        await bus.send_to_hook(name, b"{}", {})


async def test_a_job_whose_properties_cannot_be_decoded_stops_nothing(bus, channel):
    class Nanoseconds(Basic.Properties):
        def encode_property(self, name, value):
            return (
                pamqp.encode.long_long_int(1 << 62)
                if name == "timestamp"
                else super().encode_property(name, value)
            )

    taken = []

    async def take(*job):
        taken.append(job)
        return True

    await bus.consume_jobs(take, 1)
    properties = Nanoseconds(reply_to="mine", timestamp=event(0).time)
    underlay = await channel.get_underlay_channel()
    await underlay.basic_publish(b"odd", exchange=JOBS_EXCHANGE, properties=properties)
    assert await eventually(lambda: taken) == [(b"odd", "mine", None, None)]


async def test_a_delivery_whose_handler_fails_comes_again(bus):
    attempts = []

    async def fail_once(report):
        attempts.append(report.worker)
        assert len(attempts) > 1

    await bus.consume_reports(0, fail_once)
    await bus.send_report(0, Report(worker="w"))
    await eventually(lambda: len(attempts) == 2)


async def test_a_result_that_no_message_can_hold_arrives_as_a_failure(bus, monkeypatch):
    monkeypatch.setattr(rabbitmq, "MAX_MESSAGE_BYTES", 2000)
    heard, names = asyncio.Queue(), {"stack_id": "s", "resource": 1, "step": 1, "attempt": 1}
    await bus.consume_reports(0, heard.put)
    large = Result(**names, outcome="succeeded", physical_id="made", attributes={"a": "x" * 2000})
    await bus.send_report(0, Report(results=[large]))
    [result] = (await heard.get()).results
    assert (result.outcome, result.physical_id, "too large" in result.reason) == ("failed", "made", True)


@pytest.mark.slow
async def test_closing_does_not_wait_for_a_broker_that_has_stopped_reading(bus, proxy):
    """As under a memory alarm. The messages are larger than the sockets' buffers."""
    client, large = Client(proxy.url), "x" * (15 << 20)
    await client._transport._connect()
    with proxy.silent():
        job = ApplyJob(stack="app", template=large)
        sends = [client.submit(job), bus.send_reply("nobody", None, Reply(id=large, status="failed"))]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*sends), 1)
        closings = [asyncio.create_task(each.close()) for each in (client, bus)]
        assert not (await asyncio.wait(closings, timeout=30))[1]
