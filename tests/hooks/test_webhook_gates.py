"""The engine's side of a webhook."""

import asyncio

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response

from stackroll.coordinator import hook_http
from stackroll.coordinator.derived_secrets import hook_secrets
from stackroll_schemas.jobs import CancelJob, VerdictJob
from tests.hooks.support import APPROVE, Recorder, fleet, releases, roll, secret_of, serving, start_rollout
from tests.support.engines import admin_session, apply, apply_job, run, settings_for
from tests.support.waiting import eventually, free_port


async def test_every_message_verifies_with_the_reference_library_and_only_for_its_project(session):
    async with serving(hook := Recorder()) as url:
        assert (await roll(session, {"smoke": {"url": url}})).status == "completed"
    assert hook.story == ["ask smoke 1", "completed smoke 1", "ask smoke 2", "completed smoke 2"]
    assert await releases(session) == ["v2", "v2"]
    for call in hook.calls:
        assert Webhook(secret_of(session)).verify(call.body, call.headers)["id"] == call.headers["webhook-id"]
        assert call.headers["content-type"] == "application/cloudevents+json"
        with pytest.raises(WebhookVerificationError):
            Webhook(hook_secrets(session.engine.keyring, "other")[0]).verify(call.body, call.headers)
    (member,) = hook.calls[0].data["members"]
    assert [member["attributes"][age]["output"] for age in ("old", "new")] == ["v1", "v2"]
    assert "token" not in hook.calls[1].data


@pytest.mark.parametrize(
    "failure",
    [500, 404, 503, {"verdict": "yes"}, {"verdict": True}, APPROVE | {"padding": "x" * (1 << 20)}],
    ids=lambda failure: str(failure)[:24],
)
async def test_a_failed_delivery_is_repeated_under_the_same_id(session, failure):
    async with serving(hook := Recorder(failure, {"verdict": "abort", "reason": "no good"})) as url:
        reply = await roll(session, {"smoke": {"url": url}})
    assert reply.status == "failed"
    assert "no good" in reply.reason
    assert hook.story == ["ask smoke 1", "ask smoke 1", "aborted smoke 1"]
    assert hook.calls[0].body == hook.calls[1].body
    assert await releases(session) == ["v1", "v1"]


async def test_a_hook_that_hangs_is_asked_again(session, monkeypatch):
    class Hanging(Response):
        async def __call__(self, *_):
            monkeypatch.undo()
            await asyncio.Event().wait()

    monkeypatch.setattr(hook_http, "WEBHOOK_SECONDS", 0.3)
    async with serving(hook := Recorder(Hanging(), APPROVE)) as url:
        assert (await roll(session, {"smoke": {"url": url}}, count=1)).status == "completed"
    assert hook.story[:2] == ["ask smoke 1"] * 2


@pytest.mark.parametrize(
    "answer",
    [202, 204, {}, JSONResponse(APPROVE, 202), PlainTextResponse("approve"), 410],
    ids=["202", "204", "no verdict", "202 with a verdict", "text", "gone"],
)
async def test_after_these_answers_the_gate_stays_open_and_the_hook_is_not_asked_again(session, answer):
    async with serving(hook := Recorder(answer)) as url:
        job = await start_rollout(session, {"smoke": {"url": url}}, count=1)
        gate = (await hook.request())["gate"]
        await eventually(lambda: not session.engine.coordinator._hooks.busy, "the call to end")
        assert (
            await run(session, VerdictJob(gate=gate, verdict="abort", reason="mute"))
        ).status == "completed"
        assert (await session.outcome(job)).status == "failed"
    assert len(hook.requests) == 1


async def test_a_redirect_is_not_followed_and_no_cookie_is_kept(session):
    async with serving(elsewhere := Recorder()) as other_url:
        redirect = RedirectResponse(other_url, headers={"set-cookie": "session=1"})
        async with serving(hook := Recorder(redirect, {"verdict": "abort"})) as url:
            assert (await roll(session, {"smoke": {"url": url}})).status == "failed"
    assert elsewhere.calls == []
    assert not any("cookie" in call.headers for call in hook.calls)


@pytest.mark.parametrize(
    ("url", "pattern", "allowed"),
    [
        ("https://lb.example/drain", "LB.example", True),
        ("https://lb.example/", "lb.example:443", True),
        ("http://lb.example/", "lb.example:443", False),
        ("http://a.hooks.example:81/", "*.hooks.example", True),
        ("http://[::1]:81/", "[::1]:81", True),
        ("http://[::1]:81/", "::1", True),
        ("http://lb.example.other.example/", "lb.example", False),
        ("http://lb.example@other.example/", "lb.example", False),
        ("http://other.example/#@lb.example", "lb.example", False),
        ("http://lbxexample/", "lb.example", False),
        ("http://[::1%25.hooks.example]/", "*.hooks.example", False),
        ("http://lb.example:port/", "*", False),
    ],
)
def test_which_hosts_a_pattern_covers(url, pattern, allowed):
    assert hook_http.may_call(url, [pattern]) is allowed


async def test_a_server_calls_only_its_own_hosts_even_for_a_job_that_another_accepted(tmp_path):
    async with serving(hook := Recorder(202)) as url:
        gates = {"smoke": {"url": url}}
        async with admin_session(settings_for(tmp_path)) as session:
            job = await start_rollout(session, gates)
            await hook.request()
        async with admin_session(settings_for(tmp_path, hook_hosts=("hooks.example",))) as session:
            refusal = await apply(session, fleet("v1", gates), "other")
            await run(session, CancelJob(stack="app"))
            assert (await session.outcome(job)).status == "failed"
            await eventually(lambda: not session.engine.coordinator.owned)
    assert "--allow-hook-host" in refusal.reason
    assert hook.story == ["ask smoke 1"]


async def test_wait_has_the_hook_asked_again_with_a_later_deadline(session):
    waiting = {"verdict": "wait", "reason": "warming up", "retry_in": 0}
    async with serving(hook := Recorder(waiting, waiting, APPROVE)) as url:
        assert (await roll(session, {"smoke": {"url": url}}, count=1)).status == "completed"
    assert len({call.headers["webhook-id"] for call in hook.requests}) == 3
    first, second, third = (call.data["deadline"] for call in hook.requests)
    assert first < second < third


async def test_waiting_ends_at_the_cap(session):
    async with serving(Recorder({"verdict": "wait", "retry_in": 0})) as url:
        reply = await roll(session, {"smoke": {"url": url, "timeout": 0.2, "max_wait": 0.2}})
    assert "timed out" in reply.reason
    assert await releases(session) == ["v1", "v1"]


@pytest.mark.parametrize(("on_timeout", "release"), [({}, "v1"), ({"on_timeout": "approve"}, "v2")])
async def test_at_the_deadline_silence_aborts_unless_the_policy_says_otherwise(session, on_timeout, release):
    async with serving(Recorder(202)) as url:
        await roll(session, {"smoke": {"url": url, "timeout": 0.1} | on_timeout})
    assert await releases(session) == [release] * 2


async def test_a_batch_needs_all_its_gates_and_one_abort_tells_every_hook_that_was_asked(session):
    async with serving(drain := Recorder()) as drain_url, serving(silent := Recorder(202)) as silent_url:
        gates = {"drain": {"when": "before_batch", "url": drain_url}, "slow": {"url": silent_url}, "boss": {}}
        job = await start_rollout(session, gates)

        async def answer(name, verdict):
            (gate,) = [gate for gate in await session.gates("app") if gate.name == name]
            await run(session, VerdictJob(gate=gate.gate, verdict=verdict, reason="by hand"))

        await silent.request(1)
        await answer("boss", "approve")
        assert [(gate.name, gate.batch) for gate in await session.gates("app")] == [("slow", 1)]
        await answer("slow", "approve")
        await silent.request(2)
        await answer("boss", "abort")
        assert (await session.outcome(job)).status == "failed"
        await eventually(lambda: not session.engine.coordinator.owned)
    assert silent.story == ["ask slow 1", "completed slow 1", "ask slow 2", "aborted slow 2"]
    forward = ["ask drain 1", "completed drain 1", "ask drain 2", "aborted drain 2"]
    back = [f"{what} drain {batch} back" for batch in (1, 2) for what in ("ask", "completed")]
    assert drain.story == forward + back
    assert await releases(session) == ["v1", "v1"]


async def test_a_newer_request_closes_the_batch_before_it_asks_again(session):
    async with serving(hook := Recorder(202, APPROVE)) as url:
        gates = {"drain": {"when": "before_batch", "url": url}}
        await start_rollout(session, gates, count=1)
        await hook.request()
        assert (await apply(session, fleet("v3", gates, count=1))).status == "completed"
    assert hook.story[:3] == ["ask drain 1", "superseded drain 1", "ask drain 1"]


async def test_the_next_request_waits_while_a_proxy_says_that_the_hook_is_down(session):
    outage = [Response(status_code=503, headers={"retry-after": "0"})] * 6
    async with serving(hook := Recorder(on_closed=[*outage, 200])) as url:
        assert (await roll(session, {"drain": {"url": url}})).status == "completed"
    assert hook.story == ["ask drain 1", *["completed drain 1"] * 7, "ask drain 2", "completed drain 2"]


async def test_a_hook_that_cannot_read_batch_closed_does_not_stop_the_rollout(session):
    async with serving(Recorder(on_closed=[Response(status_code=500, headers={"retry-after": "0"})])) as url:
        assert (await roll(session, {"smoke": {"url": url}})).status == "completed"


async def test_a_gate_says_that_its_hook_is_down_until_the_hook_has_the_request(session):
    async def shows(reason):
        return [gate.reason for gate in await session.gates("app")] == [reason]

    port = free_port()
    await start_rollout(session, {"smoke": {"url": f"http://127.0.0.1:{port}/"}})
    await eventually(lambda: shows("asking the hook failed: no connection to it could be made"))
    async with serving(hook := Recorder(202), port):
        await eventually(lambda: shows(""))
    assert hook.story == ["ask smoke 1"]


async def test_a_hook_that_was_down_is_told_when_it_returns_even_after_a_restart(tmp_path):
    port = free_port()
    async with admin_session(settings_for(tmp_path)) as session:
        async with serving(hook := Recorder(202), port) as url:
            job = await start_rollout(session, {"drain": {"when": "before_batch", "url": url}})
            await hook.request()
        await run(session, CancelJob(stack="app"))
        await session.outcome(job)
    async with admin_session(settings_for(tmp_path)), serving(hook, port):
        await eventually(lambda: hook.story[-1] == "cancelled drain 1")


async def test_a_reason_gives_away_neither_the_token_nor_a_hidden_url(session):
    password = "p4ssw0rd" * 4

    async def echo(scope, receive, send):
        token = (await Request(scope, receive).json())["data"].get("token")
        # The second URL lies across the place where a long reason is cut.
        reason = f"{token} {url} ".ljust(hook_http.MAX_SHOWN_REASON - len(root) - 8, "x") + url
        await JSONResponse({"verdict": "abort", "reason": reason})(scope, receive, send)

    async with serving(echo) as root:
        url = root + password
        hidden = {"parameters": {"url": {"type": "string", "hidden": True}}}
        for release in ("v1", "v2"):
            template = fleet(release, {"smoke": {"url": {"get_param": "url"}}}) | hidden
            reply = await run(session, apply_job(template, parameters={"url": url}))
    told = reply.reason + "".join([event.model_dump_json() async for event in session.events("app")])
    assert "xxx" in told
    assert "p4ss" not in told
    assert "srg_" not in told
