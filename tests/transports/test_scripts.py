"""What a script is given, and what comes back."""

import asyncio
import json
import os
import sys
import time
from contextlib import suppress

import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stackroll_workers.resource_type import Drift, PermanentError
from stackroll_workers.software.runs import MAX_STREAM_BYTES, Runs
from stackroll_workers.software.shell import local_shell
from stackroll_workers.software.tools import Script
from tests.support.waiting import eventually
from tests.transports.support import HELD

AWKWARD = 'it\'s "$(touch x)" `touch x` \\n \\c %s ;\n*\té€\n\n'


async def test_inputs_go_in_and_outputs_come_out(target):
    script = f"""#!{sys.executable} -I
import json, os, sys
json.dump({{**os.environ, "cwd": os.getcwd()}}, open(os.environ["heat_outputs_path"] + ".seen", "w"))
print("to stdout"), print("to stderr", file=sys.stderr)
"""
    inputs = {"text": AWKWARD, "command": "true", "run": "", "count": 3, "peers": ["a", "é"], "nothing": None}
    attributes = await target.create(script, inputs=inputs, outputs=["seen", "unwritten"])
    seen = json.loads(attributes.pop("seen"))
    assert attributes == {"unwritten": None, "stdout": "to stdout", "stderr": "to stderr", "exit_code": 0}
    assert [seen[name] for name in inputs] == [AWKWARD, "true", "", "3", '["a", "é"]', ""]
    assert (seen["deploy_action"], seen["deploy_server_id"]) == ("CREATE", "server-1")
    assert seen["cwd"] == str(target.home)
    assert [name for name in seen if name.startswith("STACKROLL_")] == ["STACKROLL_FILES"]
    assert not (target.home / "x").exists()


@settings(max_examples=15)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
@example("\\0001\x81\x01\x7f\\")
def test_any_text_makes_the_round_trip(tmp_path, text):
    program = Script().program('printf %s "$it" > "$heat_outputs_path.it"', {"it": text})
    runs = Runs(local_shell, str(tmp_path), "step")
    assert asyncio.run(runs.run("0", program, "repeatable", 60, ["it"])).outputs == {"it": text}
    asyncio.run(runs.forget(for_good=False))


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("\ufeff#!/bin/sh -x\r\nif true; then\r\n  echo $-\r\nfi\r\n", "x"),
        ("word=a\r\necho ${word}b", "ab"),
        ("#!/bin/sh\nprintf 'HTTP\r\n.'", "HTTP\r\n."),
    ],
    ids=["notepad", "no shebang", "data"],
)
async def test_a_script_runs_as_windows_saved_it(local, script, printed):
    assert (await local.create(script))["stdout"] == printed


async def test_a_reason_does_not_name_the_folder_of_the_run(local):
    assert "127: script: " in str(await local.failure("no-such-command"))


async def test_an_input_is_on_no_command_line_and_in_no_record(target):
    running = asyncio.create_task(target.create(HELD, inputs={"password": "s3cr3t-word"}))
    await target.has_begun()
    supervisor = psutil.Process(int(next(target.records.glob("*/started")).read_text()))
    lines = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert supervisor.cmdline() in lines
    assert "s3cr3t-word" not in str(lines)
    assert not any(b"s3cr3t" in path.read_bytes() for path in target.records.rglob("*") if path.is_file())
    assert target.records.stat().st_mode & 0o077 == 0
    target.let_go()
    await running


async def test_a_failure_gives_its_code_and_last_words(target):
    script = 'echo "using $password"; seq 5000 >&2; echo "no luck with $password" >&2; exit 7'
    error = await target.failure(script, inputs={"password": "hunter2"})
    assert str(error).startswith("the create script exited with code 7: [")
    assert str(error).endswith("4999\n5000\nno luck with hunter2")
    assert len(str(error)) < 2200
    assert (error.attributes["stdout"], error.attributes["exit_code"]) == ("using hunter2", 7)


async def test_a_long_output_is_cut(local):
    script = f"printf '%100s%s%{MAX_STREAM_BYTES - 4}s' start hunter2hunter2 end"
    attributes = await local.create(script)
    assert attributes["stdout"].split() == ["[110", "bytes", "left", "out]", "ter2", "end"]


@pytest.mark.parametrize(
    ("script", "inputs", "reason"),
    [
        ("true", {"big": "x" * 140_000}, "the input 'big' is larger than the 128 KiB"),
        ("true", {"raw": "a\0b"}, "the input 'raw' has a NUL"),
        ("head -c 300000 /dev/zero > $heat_outputs_path.it", {}, "'it' is larger than the limit of 256 KiB"),
        (r"printf '\377' > $heat_outputs_path.it", {}, "the output 'it' is not UTF-8"),
        ("#!/no/such/shell\ntrue", {}, "exited with code 127: .*/no/such/shell"),
    ],
    ids=["large input", "NUL", "large output", "binary output", "no interpreter"],
)
async def test_what_cannot_be_passed_is_refused_by_name(local, script, inputs, reason):
    with pytest.raises(PermanentError, match=reason):
        await local.create(script, inputs=inputs, outputs=["it"])


async def test_a_daemon_neither_holds_up_its_script_nor_dies_with_it(target):
    attributes = await target.create('sleep 100 & echo $! > "$heat_outputs_path.pid"', outputs=["pid"])
    daemon = psutil.Process(int(attributes["pid"]))
    await target.kind.close()
    group = int(next(target.records.glob("*/started")).read_text())
    await eventually(lambda: _members(group) == [daemon.pid], "the timer to go")
    daemon.kill()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["ssh", "busybox"], indirect=True)
async def test_a_script_is_stopped_at_its_timeout_with_all_that_it_started(target):
    await target.create("true")  # Logging in must not use up the time.
    errors = await asyncio.gather(
        target.failure("sleep 100 & sleep 100", timeout=1, task={"key": "mild"}),
        target.failure("trap '' TERM; sleep 100 & sleep 100", timeout=1, task={"key": "stubborn"}),
        target.failure("sleep 100", task={"key": "late", "deadline": time.time() + 3}),
    )
    assert [str(error).partition(":")[0] for error in errors] == [
        f"the create script was stopped at {whose} timeout" for whose in ("its", "its", "the stack's")
    ]
    groups = [int(path.read_text()) for path in target.records.glob("*/started")]
    await eventually(lambda: not any(map(_members, groups)), "their processes to end", timeout=30)


@pytest.mark.slow
async def test_a_script_is_stopped_though_its_worker_and_its_record_are_gone(local):
    ctx, want = local.prepare("echo $PPID >> log; sleep 100", timeout=1)
    running = asyncio.create_task(local.kind.create(ctx, want))
    await local.has_begun()
    running.cancel()
    await local.kind.forget(ctx)
    await eventually(lambda: not _members(int(local.log[0])), "its processes to end", timeout=30)


def _members(group):
    def is_member(process):
        with suppress(OSError, psutil.Error):
            return os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE
        return False

    return [process.pid for process in psutil.process_iter() if is_member(process)]


async def test_an_update_script_keeps_the_outputs_that_it_does_not_write(local):
    stored = {"attributes": {"a": "old", "b": "old"}, "physical_id": "key"}
    script = 'echo $deploy_action > "$heat_outputs_path.a"'
    for step, software, b in [(2, {"update": script}, "old"), (3, {}, None)]:
        config = "exit 1" if software else script
        ctx, want = local.prepare(
            config, verb="update", task=stored | {"step": step}, outputs=["a", "b"], **software
        )
        attributes = (await local.kind.update(ctx, want, want)).attributes
        assert (attributes["a"], attributes["b"]) == ("UPDATE", b)


async def test_delete_may_fail_only_after_a_failed_create(local):
    await local.kind.delete(*local.prepare("", verb="delete", delete="echo tried >> log; exit 1"))
    assert local.log == ["tried"]
    with pytest.raises(PermanentError, match="the delete script exited with code 1"):
        await local.kind.delete(
            *local.prepare("", verb="delete", task={"physical_id": "key"}, delete="exit 1")
        )


async def test_readiness_is_tried_until_it_passes(target):
    ready = {"script": "echo $port >> log; [ $(wc -l < log) -ge 3 ]", "interval": 0.01}
    await target.create('echo 80 > "$heat_outputs_path.port"', outputs=["port"], ready=ready)
    assert target.log == ["80", "80", "80"]


async def test_what_is_never_ready_fails_and_has_drifted(local):
    ready = {"script": "echo refused >&2; exit 3", "timeout": 30, "interval": 30}
    error = await local.failure("true", ready=ready)
    assert str(error) == "it was not ready after 30 s; the check exited with code 3: refused"
    with pytest.raises(Drift, match="readiness"):
        await local.kind.check(*local.prepare("true", verb="check", task={"step": 2}, ready=ready))
    await local.kind.check(*local.prepare("true", verb="check", task={"step": 3}, ready="true"))
