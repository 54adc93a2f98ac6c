"""Hooks for tests, and stacks that ask them."""

import asyncio
import json
import os
import shutil
import socket
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
import uvicorn
from standardwebhooks import Webhook
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from stackroll.coordinator.derived_secrets import hook_secrets
from tests.support.engines import apply, apply_job
from tests.support.templates import attr, group, hot, outputs, rollout, simulated
from tests.support.waiting import eventually

HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
needs_haproxy = pytest.mark.skipif(not HAPROXY, reason="HAProxy is not installed")

SECRET = "whsec_" + "c2VjcmV0" * 5
APPROVE = {"verdict": "approve"}
REQUESTED, CLOSED = "stackroll.gate.requested", "stackroll.batch.closed"


def fleet(release, gates=None, count=2, **policy):
    """`gates` come after the batch unless they say otherwise."""
    gates = {name: {"when": "after_batch"} | gate for name, gate in (gates or {}).items()}
    return hot(
        {"web": group(count, simulated(value=release))},
        policies=rollout("web", gates=gates, **policy),
        outputs=outputs(releases=attr("web", "output")),
    )


async def start_rollout(session, gates, stack="app", **options):
    """From v1 to v2. Gives the job's id."""
    assert (await apply(session, fleet("v1", gates, **options), stack)).status == "completed"
    reply = await session.submit(apply_job(fleet("v2", gates, **options), stack))
    assert reply.status == "accepted", reply.reason
    return reply.id


async def roll(session, gates, **options):
    """Gives the job's final reply, once every hook has been told."""
    reply = await session.outcome(await start_rollout(session, gates, **options))
    await eventually(lambda: not session.engine.coordinator.owned, "the hooks to be told")
    return reply


async def releases(session, stack="app"):
    return (await session.outputs(stack)).values["releases"]


def secret_of(session):
    return hook_secrets(session.engine.keyring, "default")[0]


@asynccontextmanager
async def serving(app, port=0, lifespan="off"):
    """Gives the URL of an ASGI application on loopback."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        config = uvicorn.Config(app, log_config=None, lifespan=lifespan, ws="none", interface="asgi3")
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([listener])
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            for task in server.server_state.tasks:
                task.cancel()
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            server.servers[0].close()
            await server.lifespan.shutdown()


class Call(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)

    @property
    def data(self):
        return self.event["data"]

    @property
    def summary(self):
        """As `ask smoke 1`, or `completed smoke 1` for its batch.closed."""
        data = self.data
        return f"{data.get('outcome', 'ask')} {data['name']} {data['batch']}{' back' * data['rollback']}"


class Recorder:
    """A webhook that owes nothing to the SDK.

    It gives its `answers` in turn, and repeats the last. One is a status, a JSON body or a response.
    """

    def __init__(self, *answers, on_closed=(200,)):
        self.calls = []
        self._answers = {REQUESTED: list(answers or [APPROVE]), CLOSED: list(on_closed)}

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.calls.append(call := Call(request.url.path, dict(request.headers), await request.body()))
        answers = self._answers[call.event["type"]]
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if not isinstance(answer, Response):
            answer = Response(status_code=answer) if isinstance(answer, int) else JSONResponse(answer)
        await answer(scope, receive, send)

    @property
    def story(self):
        return [call.summary for call in self.calls]

    @property
    def requests(self):
        return [call for call in self.calls if call.event["type"] == REQUESTED]

    async def request(self, number=1):
        await eventually(lambda: len(self.requests) >= number, f"request {number}")
        return self.requests[number - 1].data


def question(**data):
    """A request, as the engine would send it."""
    gate, now = data.pop("gate", str(uuid.uuid4())), datetime.now(UTC)
    round_, ttl = data.pop("round", 1), data.pop("ttl", 3600)
    subject = {"gate": gate, "name": "check", "when": "after_batch", "project": "default", "stack": "app"}
    subject |= {"policy": "roll", "revision": 2, "batch": 1, "batches": 2, "rollback": False, "in_service": 1}
    subject |= {"deadline": (now + timedelta(seconds=ttl)).isoformat(), "members": [], "token": "srg_token"}
    envelope = {"id": f"{gate}-{round_}", "source": "/v1/default/stacks/app/1", "time": now.isoformat()}
    return envelope | {"type": REQUESTED, "data": subject | data}


def ending(request, outcome="completed"):
    data = {name: value for name, value in request["data"].items() if name != "token"}
    return request | {"id": f"{data['gate']}-closed", "type": CLOSED, "data": data | {"outcome": outcome}}


def signed(event, secret=SECRET, age=timedelta()):
    """The body and its headers, by the reference library."""
    body, moment = json.dumps(event), datetime.now(UTC) - age
    return body.encode(), {
        "webhook-id": event["id"],
        "webhook-timestamp": str(int(moment.timestamp())),
        "webhook-signature": Webhook(secret).sign(event["id"], moment, body),
    }


@asynccontextmanager
async def in_background(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled(), task.exception()
