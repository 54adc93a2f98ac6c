"""Every route and every job action, with every role, with no token, and from another project."""

import asyncio
import re
from types import SimpleNamespace

import httpx
import pytest
from starlette.routing import Mount

from stackroll.api.app import create_app
from stackroll.service.access import create_token
from stackroll.service.gateway import Gateway
from stackroll_schemas.jobs import JOB_MODELS
from tests.support.engines import admin_session, apply, apply_job, settings_for
from tests.support.templates import attr, group, hot, outputs, rollout, simulated
from tests.support.waiting import eventually

ROLES = ("reader", "approver", "member", "admin")
SECRET, PRIVATE = "hidden-marker", "only-for-this-project"
ADMINS_ONLY = {"services", "inventory", "resource_providers"}
PUBLIC_ROUTES = {"/", "/healthz", "/openapi.json", "/ui/"}
SIGNED_URLS = "/guests/"
"""No token opens these, and one with a wrong signature does not exist."""


def fleet(release):
    gates = {"person": {"when": "after_batch"}, "hook": {"when": "after_batch", "run": ["sleep", "600"]}}
    template = hot(
        {"web": group(2, simulated(value=release)), "db": simulated(value={"get_param": "password"})},
        description=PRIVATE,
        parameters={"password": {"type": "string", "hidden": True, "default": f"{SECRET}-default"}},
        policies=rollout("web", gates=gates),
        outputs=outputs(out=attr("db", "output")),
    )
    return {"template": template, "environment": {"parameters": {"password": SECRET}}}


@pytest.fixture
async def world(tmp_path):
    """The project `default` has a stack that waits at a person's gate and at a hook's."""
    async with admin_session(settings_for(tmp_path)) as session:
        reply = await apply(session, **fleet("v1"), id="known-job")
        await session.submit(apply_job(**fleet("v2")))
        gates = {gate.name: gate.gate for gate in await eventually(session.gates)}
        store, app = session.engine.store, create_app(Gateway(session.engine, open_to_all=False))
        tokens = {role: (await create_token(store, "default", role, f"the-{role}"))[1] for role in ROLES}
        tokens |= {
            "foreign": (await create_token(store, "other", "admin", None))[1],
            "wrong": "sr_x",
            "none": "",
        }

        async def state():
            return [event async for event in session.events(reply.stack_id)], await session.stacks()

        yield SimpleNamespace(
            session=session, app=app, tokens=tokens, gates=gates, stack_id=reply.stack_id, state=state
        )


async def call(world, who, method, path, body=None):
    """The status and the start of the body. A stream is read until it has sent something."""
    status, chunks, answered = [], [], asyncio.Event()

    async def recording(scope, receive, send):
        async def record(message):
            status.extend([message["status"]] if "status" in message else [])
            chunks.append(message.get("body", b""))
            if message["type"] == "http.response.body":
                answered.set()
            await send(message)

        await world.app(scope, receive, record)

    async with httpx.AsyncClient(transport=httpx.ASGITransport(recording), base_url="http://test") as client:
        request = asyncio.create_task(
            client.request(method, path, json=body, headers={"x-auth-token": world.tokens[who]})
        )
        await (answered.wait() if path.endswith("/stream") else request)
        request.cancel()
        await asyncio.gather(request, return_exceptions=True)
    return status[0], b"".join(chunks).decode()


def routes_of(app):
    def walk(router, prefix):
        for route in router.routes:
            if inner := getattr(route, "original_router", None):
                yield from walk(inner, prefix + route.include_context.prefix)
            elif isinstance(route, Mount):
                yield "GET", f"{prefix}{route.path}/"
            else:
                yield from ((method, prefix + route.path) for method in route.methods - {"HEAD"})

    return sorted(set(walk(app.router, "")))


def requests_for(world, project):
    """A well-formed request to every route, aimed at the stack of `default`."""
    names = {
        "project": project,
        "stack_name": "app",
        "identity": world.stack_id,
        "rest": "events",
        "job_id": "known-job",
        "gate": world.gates["person"],
    }
    names |= {
        "stack_id": world.stack_id,
        "stack": world.stack_id,
        "resource_name": "db",
        "name": "db",
        "key": "out",
    }
    creation = {"stack_name": "another", "template": hot()}
    bodies = {
        "actions": {"cancel_without_rollback": None},
        "jobs": {"action": "pause", "stack": "app"},
        "{gate}": {"verdict": "wait"},
        "{resource_name}": {"mark_unhealthy": True},
        "signal": {"unset_hook": "pre-update"},
    }
    queries = {"resource": "?path=db", "changes": "?revision=2"}
    for method, pattern in routes_of(world.app):
        if pattern not in PUBLIC_ROUTES:
            path = re.sub(r"\{(\w+)[^}]*}", lambda found: names.get(found[1], "unknown"), pattern)
            last = pattern.rpartition("/")[2]
            yield (
                method,
                path + queries.get(last, ""),
                None if method in ("GET", "DELETE") else bodies.get(last, creation),
            )


async def test_no_route_answers_without_a_token_of_its_project(world):
    before, walked = await world.state(), 0
    for method, path, body in requests_for(world, "default"):
        for who, expected in (("none", 401), ("wrong", 401), ("foreign", 403)):
            walked += 1
            status, _ = await call(world, who, method, path, body)
            assert status == (404 if path.startswith(SIGNED_URLS) else expected), (who, method, path)
    assert walked > 100
    assert await world.state() == before


async def test_no_route_reaches_another_projects_stack_by_its_id(world):
    before = await world.state()
    for method, path, body in requests_for(world, "other"):
        if path.endswith("/stream"):
            continue  # The other project has no events yet, so its stream is silent.
        status, text = await call(world, "foreign", method, path, body)
        assert status < 500
        assert PRIVATE not in text, (method, path)
        if world.stack_id[:-8] in path:
            assert status in (400, 404), (method, path)
    assert (await call(world, "foreign", "GET", f"/v1/other/events/stream?stack={world.stack_id}"))[0] == 404
    assert await world.state() == before


@pytest.mark.parametrize("role", ["reader", "approver"])
async def test_a_role_below_member_changes_nothing_and_sees_no_secret(world, role):
    before, read = await world.state(), 0
    for method, path, body in requests_for(world, "default"):
        if role == "approver" and world.gates["person"] in path:
            continue
        status, text = await call(world, role, method, path, body)
        read += status == 200
        assert status < 500
        assert SECRET not in text, (method, path)
        assert method == "GET" or status >= 300 or path.endswith("/validate"), (method, path, status)
    assert read > 15
    assert await world.state() == before


@pytest.mark.parametrize("role", ["member", "admin"])
async def test_a_member_is_turned_away_from_no_route_of_its_stacks(world, role):
    assert (
        SECRET in (await call(world, role, "GET", f"/v1/default/stacks/app/{world.stack_id}/outputs/out"))[1]
    )
    for method, path, body in sorted(
        requests_for(world, "default"), key=lambda request: request[0] == "DELETE"
    ):
        status, _ = await call(world, role, method, path, body)
        assert status not in (401, 403) or (role == "member" and path.rpartition("/")[2] in ADMINS_ONLY), (
            method,
            path,
        )
        assert status < 500 or status == 501, (method, path)


def job_for(action):
    fields = {"template": hot(), "group": "web", "members": ["0"], "resource": "db"}
    known = JOB_MODELS[action].model_fields
    return {"action": action, "stack": "app"} | {
        name: value for name, value in fields.items() if name in known
    }


async def test_only_members_submit_jobs(world):
    actions, before = sorted(JOB_MODELS.keys() - {"verdict"}), await world.state()
    for action in actions:
        for who, expected in (("none", 401), ("reader", 403), ("approver", 403), ("foreign", 403)):
            assert (await call(world, who, "POST", "/v1/default/jobs", job_for(action)))[0] == expected
    assert await world.state() == before
    for action in actions:
        for who in ("member", "admin"):
            assert (await call(world, who, "POST", "/v1/default/jobs", job_for(action)))[0] not in (
                401,
                403,
                500,
            )


async def test_a_persons_gate_takes_an_approver_and_a_hooks_gate_an_admin(world):
    async def answer(who, gate, verdict):
        body = {"verdict": verdict, "reason": "on call"}
        return (await call(world, who, "POST", f"/v1/default/gates/{world.gates[gate]}", body))[0]

    assert [await answer(role, "person", "wait") for role in ROLES] == [403, 200, 200, 200]
    assert [await answer(role, "hook", "approve") for role in ROLES] == [403, 403, 403, 200]
    [overridden] = [gate for gate in await world.session.gates("app", closed_too=True) if gate.name == "hook"]
    assert (overridden.status, overridden.decided_by, overridden.reason) == (
        "approved",
        "the-admin",
        "on call",
    )
