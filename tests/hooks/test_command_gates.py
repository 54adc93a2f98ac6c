"""A gate that runs a command."""

import json
import os

import psutil
import pytest
import uvloop

from stackroll.converge.masking import Masker, SecretIndex
from stackroll.coordinator.hook_command import run_command
from stackroll_schemas.jobs import CancelJob
from tests.hooks.support import CLOSED, REQUESTED, fleet, releases, roll, start_rollout
from tests.support.engines import apply, run
from tests.support.waiting import eventually


def script(text, *arguments):
    """It runs for requests only."""
    return ["sh", "-c", f'[ "$STACKROLL_EVENT" = {REQUESTED} ] || exit 0; {text}', "sh", *map(str, arguments)]


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_it_reads_each_message_in_order_and_none_of_the_engines_settings(
    session, tmp_path, monkeypatch
):
    monkeypatch.setenv("STACKROLL_KEY", "not for scripts")
    command = ["sh", "-c", 'cat >> "$0"; test -z "$STACKROLL_KEY"', str(tmp_path / "heard")]
    assert (await roll(session, {"probe": {"run": command}})).status == "completed"
    heard = [json.loads(line) for line in (tmp_path / "heard").read_text().splitlines()]
    expected = [(kind, batch) for batch in (1, 2) for kind in (REQUESTED, CLOSED)]
    assert [(event["type"], event["data"]["batch"]) for event in heard] == expected


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (script("echo the disk is full >&2; exit 3"), "exit code 3: the disk is full"),
        (script("kill -9 $$"), "killed by signal 9"),
        (script(r"printf 'a\000b\377'; exit 1"), "exit code 1: a\ufffdb\ufffd"),
        (script("yes | head -c 20000000; echo the end; exit 1"), "y\nthe end"),
        (["./no-such-program"], "could not start: No such file"),
    ],
    ids=["exit", "signal", "binary", "flood", "missing"],
)
async def test_any_other_ending_aborts_with_a_short_reason(session, command, reason):
    reply = await roll(session, {"probe": {"run": command}})
    assert reason in reply.reason
    assert len(reply.reason) < 1300
    assert await releases(session) == ["v1", "v1"]


async def test_a_background_child_neither_holds_the_gate_nor_outlives_it(session, tmp_path):
    command = script('sleep 600 & echo $! > "$1"', tmp_path / "pid")
    assert (await roll(session, {"probe": {"run": command}}, count=1)).status == "completed"
    await eventually(lambda: has_ended(tmp_path / "pid"))


async def test_a_command_that_floods_without_end_is_stopped_when_its_gate_closes(session, tmp_path):
    pid_file = tmp_path / "pid"
    job = await start_rollout(session, {"probe": {"run": script('yes & echo $! > "$1"; wait', pid_file)}})
    await eventually(lambda: pid_file.exists() and pid_file.read_text())
    await run(session, CancelJob(stack="app"))
    assert (await session.outcome(job)).status == "failed"
    await eventually(lambda: has_ended(pid_file))


async def test_a_command_that_echoes_its_request_does_not_publish_the_token(session):
    reply = await roll(session, {"probe": {"run": script("cat; exit 1")}})
    assert '"token":' in reply.reason
    assert "srg_" not in reply.reason


async def test_a_short_secret_inside_the_token_does_not_break_it_up(session):
    gates = {"probe": {"run": [*script("cat; exit 1"), {"get_param": "pin"}]}}
    pin = {"parameters": {"pin": {"type": "string", "hidden": True, "default": "rg_"}}}
    await apply(session, fleet("v1", gates) | pin)
    reply = await apply(session, fleet("v2", gates) | pin)
    assert '"token":"******"' in reply.reason


async def test_no_part_of_a_secret_survives_where_the_output_is_cut():
    secret = "k" * 5000
    mask = Masker([SecretIndex([secret])]).mask
    verdict = await run_command(["sh", "-c", 'yes "$0" | head -n 100', secret], b"", REQUESTED, mask)
    assert "k" not in verdict.reason


@pytest.mark.parametrize(
    ("text", "reason"), [("wc -c < /dev/stdin > /dev/stderr", "3000001"), ("echo unread", "unread")]
)
def test_a_large_request_may_be_read_by_name_or_not_at_all_on_the_loop_that_commands_use(text, reason):
    async def twice():
        await run_command(["true"], b"", REQUESTED, str)
        before = psutil.Process(os.getpid()).num_fds()
        verdict = await run_command(["sh", "-c", text], b"x" * 3_000_000, REQUESTED, str)
        return verdict.verdict, verdict.reason, psutil.Process(os.getpid()).num_fds() <= before

    assert uvloop.run(twice()) == ("approve", reason, True)


async def test_a_secret_that_the_command_finds_is_masked_before_the_output_is_cut(session, tmp_path):
    (tmp_path / "config").write_text(secret := "z" * 2000)
    hidden = {"parameters": {"password": {"type": "string", "hidden": True, "default": secret}}}
    gates = {"probe": {"run": script('cat "$1"; exit 1', tmp_path / "config")}}
    await apply(session, fleet("v1", gates) | hidden)
    assert (await apply(session, fleet("v2", gates) | hidden)).reason.endswith("exit code 1: ******")


@pytest.mark.parametrize(("mode", "advice"), [(0o644, "chmod +x"), (0o755, "#!/bin/sh")])
def test_a_script_that_cannot_start_is_told_what_it_lacks(stackroll, mode, advice):
    stackroll.write("probe.sh", "true\n").chmod(mode)
    assert advice in stackroll("hook", "test", "--", "./probe.sh", code=1).stdout
