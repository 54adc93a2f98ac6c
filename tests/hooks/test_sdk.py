"""`stackroll.hooks` as a webhook. What is said here of the function holds for a queue too."""

import asyncio
import subprocess
import sys
from datetime import timedelta

import httpx
import pytest
from fastapi import FastAPI

from stackroll.coordinator import hook_http
from stackroll.errors import Refused
from stackroll.hooks import Hook, abort, approve, hook, wait, webhook
from stackroll.hooks.signatures import Verifier
from tests.hooks.support import SECRET, ending, question, releases, roll, secret_of, serving, signed
from tests.support.waiting import eventually

OTHER_SECRET = "whsec_" + "b3RoZXJz" * 5


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("STACKROLL_HOOK_SECRET", SECRET)


async def post(app, body, headers, path="/"):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://hook") as client:
        return await client.post(path, content=body, headers=headers)


async def ask(app, event):
    return (await post(app, *signed(event))).json().get("verdict")


def scripted(*verdicts):
    """A hook, and the list of what it was called with."""
    calls, left = [], list(verdicts or [approve()])

    @hook
    async def service(request):
        calls.append(f"ask {request.batch}")
        return left.pop(0) if len(left) > 1 else left[0]

    @service.on_closed
    async def closed(batch):
        calls.append(f"{batch.outcome} {batch.batch}")

    return service, calls


def test_it_imports_none_of_the_engine():
    probe = "import sys, stackroll.hooks.webhook, stackroll.hooks.consumer; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    engine = [f"stackroll.{part}" for part in ("service", "coordinator", "store", "converge", "template")]
    assert "stackroll.hooks" in loaded.split()
    assert {"sqlalchemy", "fastapi", "yaml", "stackroll_workers", *engine}.isdisjoint(loaded.split())


def tampered():
    body, headers = signed(question())
    return body.replace(b'"batch": 1', b'"batch": 2'), headers


@pytest.mark.parametrize(
    ("message", "status", "words"),
    [
        (lambda: (signed(question())[0], {}), 401, "not signed"),
        (lambda: signed(question(), OTHER_SECRET), 401, "this hook's secret"),
        (tampered, 401, "this hook's secret"),
        (lambda: signed(question(), age=timedelta(minutes=6)), 401, "too old"),
        (lambda: (b"{}", signed(question())[1] | {"webhook-timestamp": "9" * 30}), 401, "not signed"),
        (lambda: (b"\xff", signed(question())[1]), 401, "not signed"),
        (lambda: signed({"id": "1", "type": "other"}), 400, "neither"),
        (lambda: (b" " * (webhook.MAX_BODY_BYTES + 1), {}), 413, "longer than"),
    ],
    ids=["unsigned", "other secret", "tampered", "replayed", "timestamp", "binary", "other type", "huge"],
)
async def test_a_bad_message_is_refused_and_runs_nothing(message, status, words):
    service, calls = scripted()
    reply = await post(service, *message())
    assert (reply.status_code, calls) == (status, [])
    assert words in reply.json()["error"]


async def test_one_good_signature_is_enough_while_the_key_rotates():
    body, _ = signed(request := question())
    headers = hook_http.signed_headers(request["id"], body, [OTHER_SECRET, SECRET])
    assert (await post(scripted()[0], body, headers)).json()["verdict"] == "approve"


@pytest.mark.parametrize("secret", ["", "hunter2", "whsec_", "whsec_c2hvcnQ="])
def test_there_is_no_hook_without_a_proper_secret(monkeypatch, secret):
    monkeypatch.setenv("STACKROLL_HOOK_SECRET", secret)
    with pytest.raises(Refused, match="stackroll hook secret"):
        Verifier()


def test_a_plain_function_is_refused_at_once():
    with pytest.raises(TypeError, match="async def"):
        hook(lambda request: approve())


@pytest.mark.parametrize(
    "outcome",
    [None, True, "approve", {"verdict": "approve"}, approve, OSError("pa55word"), asyncio.CancelledError()],
    ids=lambda outcome: type(outcome).__name__,
)
async def test_an_exception_or_a_wrong_value_aborts(outcome):
    @hook
    async def faulty(request):
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    answer = (await post(faulty, *signed(question()))).json()
    assert answer["verdict"] == "abort"
    assert type(outcome).__name__ in answer["reason"]
    assert "pa55word" not in answer["reason"]


async def test_a_failure_inside_a_task_group_aborts():
    """Python 3.11 then leaves the task marked as being cancelled."""

    async def probe():
        raise ConnectionError

    @hook
    async def probing(request):
        async with asyncio.TaskGroup() as probes:
            probes.create_task(probe())
        return approve()

    assert await ask(probing, question()) == "abort"


async def test_a_repeated_message_gets_the_same_answer_and_runs_nothing_twice():
    service, calls = scripted(abort(), approve())
    request = question()
    assert await asyncio.gather(*(ask(service, request) for _ in range(3))) == ["abort"] * 3
    assert await ask(service, request) == "abort"
    for _ in range(2):
        await ask(service, ending(request, "aborted"))
    assert calls == ["ask 1", "aborted 1"]


async def test_only_its_own_wait_has_the_function_run_again():
    service, calls = scripted(wait(), wait(), approve(), abort())
    answers = [await ask(service, question(gate="g", round=n)) for n in (9, 9, 10, 9, 11, 12)]
    assert answers == ["wait"] * 4 + ["approve"] * 2
    assert len(calls) == 3


async def test_a_request_that_comes_after_its_batch_closed_or_its_deadline_runs_nothing():
    service, calls = scripted()
    await ask(service, ending(request := question(), "cancelled"))
    assert await ask(service, request) is None
    assert await ask(service, question(ttl=-1)) == "wait"
    assert calls == ["cancelled 1"]


async def test_batch_closed_stops_the_function_before_the_listener_runs():
    story = []

    @hook
    async def drain(request):
        story.append("draining")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            story.append("stopped")

    @drain.on_closed
    async def restore(batch):
        story.append("restored")

    asking = asyncio.create_task(post(drain, *signed(request := question())))
    await eventually(lambda: story)
    await ask(drain, ending(request, "aborted"))
    assert (await asking).status_code == 202
    assert story == ["draining", "stopped", "restored"]


async def test_a_failing_listener_is_retried_and_holds_back_its_own_stack_only():
    story, balancer_is_up = [], asyncio.Event()

    @hook
    async def drain(request):
        story.append(f"drain {request.stack}")
        return approve()

    @drain.on_closed
    async def restore(batch):
        if not balancer_is_up.is_set():
            story[:] = story or ["failed"]
            raise ConnectionError
        story.append("restored")

    closing = asyncio.create_task(ask(drain, ending(question())))
    await eventually(lambda: story)
    asking = asyncio.create_task(ask(drain, question(batch=2)))
    await ask(drain, question(stack="other"))
    balancer_is_up.set()
    await asyncio.gather(closing, asking)
    assert story == ["failed", "drain other", "restored", "drain app"]


async def test_it_mounts_in_another_application():
    app = FastAPI()
    app.add_route("/hooks/smoke", scripted()[0])
    assert (await post(app, *signed(question()), "/hooks/smoke")).json()["verdict"] == "approve"


async def test_a_function_that_outlasts_many_calls_runs_once_and_moves_no_deadline(session, monkeypatch):
    monkeypatch.setattr(webhook, "PATIENCE_SECONDS", 0.01)
    runs, calls = [], []

    async def slow(request):
        runs.append(request.batch)
        await eventually(lambda: len(calls) >= 4)
        return approve()

    async def counting(scope, receive, send):
        calls.append(None)
        await service(scope, receive, send)

    service = Hook(slow, secret=secret_of(session))
    async with serving(counting) as url:
        assert (await roll(session, {"smoke": {"url": url}}, count=1)).status == "completed"
    assert runs == [1]
    assert "gate.extended" not in [event.kind async for event in session.events("app")]


async def test_an_exception_is_no_approval_even_where_silence_is(session):
    async def faulty(request):
        return 1 / 0

    async with serving(Hook(faulty, secret=secret_of(session)), lifespan="on") as url:
        reply = await roll(session, {"smoke": {"url": url, "on_timeout": "approve"}})
    assert "the hook raised ZeroDivisionError" in reply.reason
    assert await releases(session) == ["v1", "v1"]
