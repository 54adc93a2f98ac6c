import asyncio
import json

import aio_pika
import pytest

from stackroll.service.amqp_intake import taking_amqp_jobs
from stackroll.service.cloud_errors import CloudUnavailable
from stackroll.service.gateway import Gateway
from stackroll_schemas.amqp import JOBS_EXCHANGE
from tests.support.engines import admin_session, settings_for
from tests.support.waiting import eventually


class Producer:
    """Its jobs reach a server whose Keystone is down. All are refused in the end, which shows their order."""

    def __init__(self, caller):
        self._caller, self.keystone_is_down, self.asked = caller, True, []

    async def keystone(self, token):
        self.asked.append(asyncio.current_task())
        if self.keystone_is_down:
            raise CloudUnavailable("Keystone cannot be reached")
        return self._caller

    async def connect(self, channel):
        self._jobs = await channel.get_exchange(JOBS_EXCHANGE)
        self._replies = await channel.declare_queue(exclusive=True)

    async def send(self, job_id, stack, token=None, action="check", **fields):
        job = {"action": action, "id": job_id, "stack": stack, "token": token, **fields}
        await self._jobs.publish(aio_pika.Message(json.dumps(job).encode(), reply_to=self._replies.name), "")

    async def answered(self):
        return json.loads((await eventually(lambda: self._replies.get(no_ack=True, fail=False))).body)["id"]


@pytest.fixture
async def producer(tmp_path, broker_url):
    async with admin_session(settings_for(tmp_path, broker=broker_url)) as session:
        producer = Producer(session.caller)
        async with (
            taking_amqp_jobs(Gateway(session.engine, open_to_all=False, keystone=producer.keystone)),
            await aio_pika.connect(broker_url) as connection,
        ):
            await producer.connect(await connection.channel())
            yield producer


async def test_while_keystone_is_down_only_the_jobs_with_its_tokens_wait(producer):
    await producer.send("waits", "web", "keystones")
    await eventually(lambda: len(producer.asked) > 2)
    await producer.send("passes", "db")
    assert await producer.answered() == "passes"
    producer.keystone_is_down = False
    assert await producer.answered() == "waits"
    assert len(set(producer.asked)) == 1  # The intake did not stop, and take the job again.


async def test_more_waiting_jobs_than_a_server_usually_holds_let_others_by_and_keep_their_order(producer):
    waiting = [str(number) for number in range(100)]
    for number, job_id in enumerate(waiting):
        await producer.send(job_id, "web", None if number % 2 else "keystones")
    await producer.send("passes", "db")
    assert await producer.answered() == "passes"
    producer.keystone_is_down = False
    assert [await producer.answered() for _ in waiting] == waiting


async def test_an_abort_passes_what_waits_for_its_stack_and_an_approval_does_not(producer):
    await producer.send("pause", "web", "keystones", "pause")
    await producer.send("elsewhere", None, "keystones", "verdict", gate="other", verdict="approve")
    await producer.send("approve", "web", action="verdict", gate="gate", verdict="approve")
    await producer.send("abort", "web", action="verdict", gate="gate", verdict="abort")
    assert await producer.answered() == "abort"
    await producer.send("stackless", None, action="verdict", gate="gate", verdict="approve")
    assert await producer.answered() == "stackless"
    producer.keystone_is_down = False
    answers = [await producer.answered() for _ in range(3)]
    assert [answer for answer in answers if answer != "elsewhere"] == ["pause", "approve"]
