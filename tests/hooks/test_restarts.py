"""A gate and its deadline outlive every process."""

import asyncio
import time
from datetime import datetime

import httpx
import pytest

from stackroll.hooks import Hook, approve
from tests.hooks.support import APPROVE, Recorder, fleet, in_background, releases, serving, start_rollout
from tests.support.engines import admin_session, settings_for
from tests.support.services import PrivatePostgres, PrivateRabbit
from tests.support.waiting import eventually, free_port


async def test_the_next_engine_asks_the_open_gate_again_and_not_the_one_that_passed(tmp_path):
    async with serving(drain := Recorder()) as drain_url, serving(smoke := Recorder(202, APPROVE)) as url:
        gates = {"drain": {"when": "before_batch", "url": drain_url}, "smoke": {"url": url}}
        async with admin_session(settings_for(tmp_path)) as session:
            job = await start_rollout(session, gates, count=1)
            await smoke.request()
        async with admin_session(settings_for(tmp_path)) as session:
            assert (await session.outcome(job)).status == "completed"
    assert smoke.requests[0].body == smoke.requests[1].body  # With its id, token and deadline.
    assert len(drain.requests) == 1


async def test_a_deadline_that_passes_while_no_engine_runs_aborts_and_asks_nobody(tmp_path):
    async with serving(hook := Recorder(202, APPROVE)) as url:
        async with admin_session(settings_for(tmp_path)) as session:
            job = await start_rollout(session, {"smoke": {"url": url, "timeout": 1}}, count=1)
            (gate,) = await eventually(lambda: session.gates("app", closed_too=True))
        await asyncio.sleep(gate.deadline.timestamp() - time.time())
        async with admin_session(settings_for(tmp_path)) as session:
            assert "timed out" in (await session.outcome(job)).reason
            assert await releases(session) == ["v1"]
            await eventually(lambda: hook.story[-1:] == ["aborted smoke 1"])
    assert len(hook.requests) <= 1


@pytest.mark.slow
async def test_open_gates_survive_the_killing_of_the_server_the_database_and_the_broker(stackroll, queue):
    hook_port, asked, may_answer = free_port(), [], asyncio.Event()

    async def smoke(request):
        asked.append((request.batch, request.deadline))
        await may_answer.wait()
        return approve()

    async def submit(release):
        job = {"id": release, "action": "apply", "stack": "app", "template": fleet(release, gates)}
        (await api.post("jobs", json=job)).raise_for_status()

    async def completes(job_id):
        async def ended():
            reply = (await api.get(f"jobs/{job_id}")).json()
            return reply["status"] not in ("queued", "accepted") and reply

        assert (await eventually(ended, f"job {job_id}", timeout=120))["status"] == "completed"

    def restart_everything():
        server.kill()
        server.wait()
        for service in (database, broker):
            service.stop()
        for service in (database, broker):
            service.start()
        stackroll.serve(*options, port=server.port)

    gates = {"by_queue": {"queue": queue}, "by_url": {"url": f"http://127.0.0.1:{hook_port}/"}}
    options = ("--no-auth", "--allow-hook-host", "127.0.0.1")
    with PrivatePostgres() as database, PrivateRabbit() as broker:
        stackroll.env |= {"STACKROLL_DATABASE": database.url, "STACKROLL_BROKER": broker.url}
        stackroll.env["STACKROLL_LEASE"] = "3"
        server = stackroll.serve(*options)
        broker.write_down_queues()
        service = Hook(smoke, secret=stackroll("hook", "secret").stdout)
        async with (
            httpx.AsyncClient(base_url=f"{server.url}/v1/default/", timeout=60) as api,
            in_background(service.consume(queue, broker=broker.url)),
        ):
            await submit("v1")
            await completes("v1")
            await submit("v2")
            await eventually(lambda: asked)
            await asyncio.to_thread(restart_everything)
            may_answer.set()
            async with serving(late := Recorder(), hook_port):
                await completes("v2")
        assert stackroll.json("outputs", "app") == {"releases": ["v2", "v2"]}
        stackroll.close()
    assert [batch for batch, _ in asked] == [1, 2]
    assert datetime.fromisoformat(late.requests[0].data["deadline"]) == asked[0][1]
