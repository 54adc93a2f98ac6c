import asyncio
import json
import subprocess
import sys

import aio_pika

from stackroll.bus import topology
from tests.support.commands import ROOT
from tests.support.templates import hot, simulated
from tests.support.waiting import eventually


def test_a_script_with_only_aio_pika_approves_one_rollout_and_aborts_another(clustered):
    token = clustered("token", "create", "--role", "member").stdout.strip()
    processes = [clustered.serve("--no-workers"), clustered.worker(), clustered.worker()]
    script = [sys.executable, ROOT / "examples/amqp_producer.py"]
    env = clustered.env | {"STACKROLL_TOKEN": token}
    lines = subprocess.run(
        script, env=env, capture_output=True, text=True, timeout=120, check=True
    ).stdout.splitlines()

    verdicts = [line for line in lines if line.startswith("batch")]
    assert verdicts == [f"batch {n} of 3 approve" for n in (1, 2, 3)] + ["batch 1 of 3 abort"]
    statuses = [line.split()[2] for line in lines if line.startswith("job")]
    assert statuses == ["accepted", "completed", "accepted", "completed", "accepted", "failed"]
    assert "event stackroll.resource.completed web/0" in lines
    assert clustered.json("outputs", "amqp-example") == {"releases": ["v2"] * 4}
    for process in processes:
        process.terminate()
    assert [process.wait(60) for process in processes] == [0, 0, 0]


async def test_bad_messages_are_answered_and_set_aside_and_stop_no_consumer(clustered, broker_url):
    clustered.env["STACKROLL_MAX_JOB_BYTES"] = "5000"
    await asyncio.to_thread(clustered.serve, "--no-auth")
    good = {"id": "good", "action": "apply", "stack": "app", "template": hot({"a": simulated()})}
    bodies = {
        b"\xff{": "not valid JSON",
        b"[]": "must be a JSON object",
        b'{"action": "aply"}': "did you mean 'apply'?",
        json.dumps(good | {"id": "typo", "paramters": {}}).encode(): "did you mean 'parameters'?",
        json.dumps(good | {"id": "big", "files": {"f": "x" * 6000}}).encode(): "max_job_bytes",
        json.dumps(good | {"id": "yaml", "template": "a: [\nb: 1"}).encode(): "template:3:1",
    }
    async with await aio_pika.connect(broker_url) as connection:
        channel = await connection.channel()
        jobs, replies = (
            await channel.get_exchange("stackroll.jobs"),
            await channel.declare_queue(exclusive=True),
        )

        async def next_reply():
            message = await eventually(lambda: replies.get(no_ack=True, fail=False))
            assert message.correlation_id == "mine"
            return json.loads(message.body)

        async def ask(body):
            await jobs.publish(
                aio_pika.Message(body, reply_to=replies.name, correlation_id="mine"), "any.key"
            )
            return await next_reply()

        async def dead_letters():
            return (
                await channel.declare_queue(topology.DEAD.name, passive=True)
            ).declaration_result.message_count == 6

        for queue in (topology.tasks("OS::Heat::TestResource", "classic"), topology.reports(0, "classic")):
            await channel.default_exchange.publish(aio_pika.Message(b'{"version": 1}'), queue.name)
        for body, words in bodies.items():
            reply = await ask(body)
            assert reply["status"] == "refused"
            assert words in reply["reason"]
        await eventually(dead_letters)

        assert (await ask(json.dumps(good).encode()))["status"] == "accepted"
        outcome = await next_reply()
        assert (outcome["status"], outcome["revision"]) == ("completed", 1)
        assert await ask(json.dumps(good).encode()) == outcome
