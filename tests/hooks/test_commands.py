"""`stackroll hook`."""

import asyncio
import json
from contextlib import suppress

import pytest
from standardwebhooks import Webhook

from stackroll.errors import Refused
from stackroll.hooks import Hook, abort, webhook
from stackroll.rollout.policy import GatePolicy
from stackroll.service.hook_trial import Sample, try_hook
from tests.hooks.support import CLOSED, REQUESTED, SECRET, Recorder, in_background, serving
from tests.support.engines import settings_for
from tests.support.waiting import eventually, free_port


async def test_a_sample_is_signed_with_the_printed_secret_and_its_batch_is_closed(stackroll):
    secret = stackroll("hook", "secret", "--project", "shop").stdout.strip()
    async with serving(hook := Recorder({"verdict": "approve", "reason": "fine"})) as url:
        options = ("--url", url, "--project", "shop", "--when", "before_batch", "-a", "port=80")
        done = await asyncio.to_thread(stackroll, "hook", "test", *options)
    assert done.stdout == "approve: fine\n"
    assert [Webhook(secret).verify(call.body, call.headers)["type"] for call in hook.calls] == [
        REQUESTED,
        CLOSED,
    ]
    assert hook.calls[0].data["members"][0]["attributes"] == {"old": {"port": "80"}, "new": None}


def test_a_command_that_aborts_gives_exit_code_1(stackroll):
    done = stackroll("hook", "test", "--json", "--", "sh", "-c", "echo full; exit 3", code=1)
    assert json.loads(done.stdout).items() >= {"verdict": "abort", "reason": "exit code 3: full"}.items()


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["test"], {}, "name one hook"),
        (["test", "--url", "127.0.0.1"], {}, "--url: expected an http"),
        (["test", "--queue", "smoke"], {}, "STACKROLL_BROKER"),
        (["secret"], {"STACKROLL_KEY": "", "STACKROLL_URL": "http://127.0.0.1:1"}, "the server's key"),
    ],
)
def test_bad_input_is_refused(stackroll, arguments, env, words):
    assert words in stackroll("hook", *arguments, env=env, code=2).stderr


async def trial_of(settings, **gate):
    return await try_hook(Sample("default", GatePolicy(when="after_batch", **gate)), settings, [SECRET])


@pytest.mark.parametrize(
    ("answer", "words"),
    [(202, "later"), (401, "HTTP 401; does it have the secret"), ({"verdict": "ok"}, "'approve'")],
)
async def test_a_trial_says_why_there_is_no_verdict(tmp_path, answer, words):
    async with serving(Recorder(answer)) as url:
        trial = await trial_of(settings_for(tmp_path), url=url)
    assert trial.verdict is None
    assert words in trial.problem


async def test_a_trial_says_that_the_hook_is_down_or_too_slow(tmp_path):
    settings = settings_for(tmp_path)
    assert "no connection" in (await trial_of(settings, url=f"http://127.0.0.1:{free_port()}/")).problem
    hanging = ["sh", "-c", f'[ "$STACKROLL_EVENT" = {CLOSED} ] || sleep 600']
    assert (await trial_of(settings, run=hanging, timeout=0.1)).problem == "none came in 0.1 s"


async def test_a_trial_gets_a_slow_hooks_verdict_both_ways(tmp_path, broker_url, queue, monkeypatch):
    async def slow(request):
        await asyncio.sleep(0.05)
        return abort(f"{request.stack} is no good")

    async def by_queue():
        with suppress(Refused):  # Until the hook listens.
            return await trial_of(settings, queue=queue)

    monkeypatch.setattr(webhook, "PATIENCE_SECONDS", 0.001)
    service, settings = Hook(slow, secret=SECRET), settings_for(tmp_path, broker=broker_url)
    with pytest.raises(Refused, match="there is no queue"):
        await trial_of(settings, queue=queue)
    async with serving(service) as url, in_background(service.consume(queue, broker=broker_url)):
        trials = [await trial_of(settings, url=url), await eventually(by_queue)]
    assert [trial.verdict for trial in trials] == [abort("hook-test is no good")] * 2
