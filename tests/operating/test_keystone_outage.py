import asyncio
import json

import aio_pika

from stackroll.service.amqp_intake import taking_amqp_jobs
from stackroll.service.cloud_errors import CloudUnavailable
from stackroll.service.gateway import Gateway
from stackroll_schemas.amqp import JOBS_EXCHANGE
from tests.support.engines import admin_session, settings_for
from tests.support.waiting import eventually


async def test_while_keystone_is_down_only_the_jobs_with_its_tokens_wait(tmp_path, broker_url):
    async def keystone(token):
        asked.append(asyncio.current_task())
        if is_down:
            raise CloudUnavailable("Keystone cannot be reached")
        return session.caller

    async def send(stack, token):
        job = {"action": "check", "id": stack, "stack": stack, "token": token}
        await jobs.publish(aio_pika.Message(json.dumps(job).encode(), reply_to=replies.name), "")

    async def answered():
        return json.loads((await eventually(lambda: replies.get(no_ack=True, fail=False))).body)["id"]

    async def is_retried():
        return len(asked) > 3

    asked, is_down = [], True
    async with (
        admin_session(settings_for(tmp_path, broker=broker_url)) as session,
        taking_amqp_jobs(Gateway(session.engine, open_to_all=False, keystone=keystone)),
        await aio_pika.connect(broker_url) as connection,
    ):
        channel = await connection.channel()
        jobs, replies = await channel.get_exchange(JOBS_EXCHANGE), await channel.declare_queue(exclusive=True)
        await send("waits", "keystones")
        await eventually(is_retried)
        await send("passes", None)
        assert await answered() == "passes"
        is_down = False
        assert await answered() == "waits"
        assert len(set(asked)) == 1  # The intake did not stop, and take the job again.
