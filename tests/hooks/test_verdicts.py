"""A wrong, late, repeated or forged verdict gets a clear answer and changes nothing, at either door."""

import json
from contextlib import asynccontextmanager

import aio_pika
import httpx
import pytest

from stackroll.api.app import create_app
from stackroll.api.common import HTTP_STATUS
from stackroll.service.access import create_token
from stackroll.service.amqp_intake import taking_amqp_jobs
from stackroll.service.gateway import Gateway
from stackroll_schemas.amqp import JOBS_EXCHANGE
from stackroll_schemas.jobs import CancelJob
from tests.hooks.support import Recorder, releases, serving, start_rollout
from tests.support.engines import admin_session, run, settings_for
from tests.support.waiting import eventually


@asynccontextmanager
async def by_http(gateway):
    async def send(gate, **body):
        reply = await client.post(f"/v1/default/gates/{gate}", json=body)
        answer = reply.json()
        return reply.status_code, answer["error"]["message"] if "error" in answer else answer["reason"]

    transport = httpx.ASGITransport(create_app(gateway))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        yield send


@asynccontextmanager
async def by_amqp(gateway):
    async def send(gate, **body):
        job = json.dumps({"action": "verdict", "gate": gate, **body}).encode()
        await jobs.publish(aio_pika.Message(job, reply_to=replies.name), "")
        while True:
            reply = json.loads((await eventually(lambda: replies.get(no_ack=True, fail=False))).body)
            if reply["status"] != "accepted":
                return HTTP_STATUS.get(reply["code"], 200), reply["reason"]

    async with (
        taking_amqp_jobs(gateway),
        await aio_pika.connect(gateway.engine.settings.broker) as connection,
    ):
        channel = await connection.channel()
        jobs, replies = await channel.get_exchange(JOBS_EXCHANGE), await channel.declare_queue(exclusive=True)
        yield send


@pytest.fixture(params=[by_http, by_amqp])
def door(request):
    return request.param, request.getfixturevalue("broker_url") if request.param is by_amqp else None


@pytest.fixture
async def session(tmp_path, door):
    async with admin_session(settings_for(tmp_path, broker=door[1])) as session:
        yield session


@pytest.fixture
async def send(session, door):
    """Gives the status that HTTP has for the answer, and its reason."""
    async with door[0](Gateway(session.engine, open_to_all=False)) as send:
        yield send


async def token_for(session, role, project="default"):
    return (await create_token(session.engine.store, project, role, role))[1]


async def decisions(session, stack="app"):
    return [
        (event.kind, event.data["batch"], event.data["decided_by"])
        async for event in session.events(stack)
        if event.kind.startswith("gate.") and event.kind != "gate.opened"
    ]


async def test_only_the_first_final_verdict_with_the_gates_own_token_counts(session, send):
    async with serving(hook := Recorder(202)) as url:
        job = await start_rollout(session, {"smoke": {"url": url}})
        first = await hook.request(1)
        gate, token = first["gate"], first["token"]
        for body, status, words in [
            ({}, 401, "of the gate's request"),
            ({"token": "guess"}, 401, "of the gate's request"),
            ({"token": token[1:]}, 401, "of the gate's request"),
            ({"token": await token_for(session, "admin"), "reason": " "}, 400, "takes a reason"),
            ({"token": "srg_" + "0" * 64}, 403, "not that of this gate"),
            ({"token": token[:-1]}, 403, "not that of this gate"),
            ({"token": await token_for(session, "reader")}, 403, "approver"),
            ({"token": await token_for(session, "member")}, 403, "admin"),
            ({"token": token, "verdict": "yes"}, 400, "'approve', 'abort' or 'wait'"),
            ({"token": token, "verdict": None}, 400, "verdict"),
            ({"token": token, "stack": "other"}, 404, "no gate"),
            ({"token": token, "retry_in": -1}, 400, "retry_in"),
        ]:
            answer = await send(gate, **{"verdict": "approve"} | body)
            assert answer[0] == status, (body, answer)
            assert words in answer[1]
        stranger, admin = await token_for(session, "admin", "other"), await token_for(session, "admin")
        assert (await send(gate, token=stranger, verdict="approve"))[0] in (403, 404)
        for unknown in ("nothing", gate[:-3] + "fff", gate.upper() + "0"):
            assert (await send(unknown, token=admin, verdict="approve"))[0] == 404
        assert await decisions(session) == []

        assert (await send(gate, token=token, verdict="approve"))[0] == 200
        second = await hook.request(2)
        assert await send(gate, token=token, verdict="approve") == (200, "already approved")
        for late in ("abort", "wait"):
            status, reason = await send(gate, token=token, verdict=late)
            assert (status, "hook smoke approved it" in reason) == (409, True)
        assert (await send(second["gate"], token=token, verdict="approve"))[0] == 403
        assert await decisions(session) == [("gate.approved", 1, "hook smoke")]

        assert (await send(second["gate"], token=admin, verdict="abort", reason="a\0b"))[0] == 200
        assert "aborted by admin: a\ufffdb" in (await session.outcome(job)).reason
        assert (await send(second["gate"], token=second["token"], verdict="approve"))[0] == 409
    assert await releases(session) == ["v1", "v1"]


async def test_a_verdict_is_too_late_after_the_deadline_or_the_end_of_its_batch(session, send):
    admin = await token_for(session, "admin")
    await session.outcome(await start_rollout(session, {"boss": {"timeout": 0.05}}, stack="slow"))
    job = await start_rollout(session, {"boss": {}})
    await eventually(lambda: session.gates("app"))
    await run(session, CancelJob(stack="app"))
    await session.outcome(job)
    for stack, words in (("slow", "its deadline passed"), ("app", "its batch was cancelled")):
        (gate,), before = await session.gates(stack, closed_too=True), await decisions(session, stack)
        status, reason = await send(gate.gate, token=admin, verdict="approve")
        assert (status, words in reason) == (409, True)
        assert await decisions(session, stack) == before


async def test_an_approver_answers_a_persons_gate_and_is_recorded(session, send):
    job = await start_rollout(session, {"boss": {"batches": [1]}})
    (gate,) = await eventually(lambda: session.gates("app"))
    approver = await token_for(session, "approver")
    assert (await send(gate.gate, token=approver, verdict="wait"))[0] == 200
    assert (await session.gates("app"))[0].deadline > gate.deadline
    assert (await send(gate.gate, token=approver, verdict="approve"))[0] == 200
    assert (await session.outcome(job)).status == "completed"
    assert await decisions(session) == [("gate.extended", 1, "approver"), ("gate.approved", 1, "approver")]
