"""A script runs once, whatever becomes of its worker or its connection."""

import asyncio
import os
import shutil
import signal

import psutil
import pytest

from stackroll_workers.software import shell
from stackroll_workers.software.runs import Runs
from stackroll_workers.software.tools import Script
from tests.support.waiting import eventually
from tests.transports.support import HELD


async def abandoned(target, **software):
    """A first attempt whose script has begun."""
    first = asyncio.create_task(target.create(HELD, outputs=["result"], **software))
    await target.has_begun()
    first.cancel()
    await asyncio.wait([first])
    await target.kind.close()


async def test_a_script_runs_once_however_many_attempts_race(target):
    attempts = [target.create("echo ran | tee -a log", number) for number in range(1, 9)]
    assert [each["stdout"] for each in await asyncio.gather(*attempts)] == ["ran"] * 8
    assert target.log == ["ran"]


async def test_the_next_attempt_collects_the_result(target):
    await abandoned(target)
    second = asyncio.create_task(target.create(HELD, 2, outputs=["result"]))
    target.let_go()
    assert (await second)["result"] == "done"
    assert target.log == ["ran", "finished"]


async def test_a_script_that_nobody_saw_end_fails_and_is_not_run_again(target):
    await abandoned(target)
    target.kill_run()
    assert "its outcome is unknown" in str(await target.failure(HELD, 2))
    assert target.log == ["ran"]


async def test_a_shutdown_that_kills_the_timer_first_is_not_taken_for_a_timeout(local, tmp_path, monkeypatch):
    (slowed := tmp_path / "sleep").touch(0o755)  # So that a busy machine cannot make us late.
    slowed.write_text(f'#!/bin/sh\n[ "$1" = 1 ] && set 100\nexec {shutil.which("sleep")} "$1"')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    await abandoned(local)
    children = psutil.Process(int(next(local.records.glob("*/started")).read_text())).children()
    [timer] = await eventually(lambda: [child for child in children if child.name() == "sleep"])
    [alarm] = (child for child in children if "stackroll" in child.cmdline())
    timer.kill()
    await eventually(alarm.children, "the alarm to notice")
    local.kill_run()
    assert "its outcome is unknown" in str(await local.failure(HELD, 2))


async def test_a_repeatable_script_runs_again_but_never_beside_itself(target):
    await abandoned(target, repeatable=True)
    os.kill(int(next(target.records.glob("*/started")).read_text()), signal.SIGKILL)  # Only the supervisor.
    later = asyncio.gather(*(target.create(HELD, number, repeatable=True) for number in (2, 3)))
    await asyncio.wait([later], timeout=0.2)
    target.let_go()
    await later
    target.kill_run()  # Its timer is left.
    assert target.log == ["ran", "finished", "ran", "finished"]


async def test_a_repeatable_script_is_not_run_for_ever(local):
    error = await local.failure("echo ran >> log; kill -KILL 0", repeatable=True)
    assert (str(error), local.log) == ("the create script was interrupted 5 times", ["ran"] * 5)


async def test_a_stored_result_leaves_no_record(target):
    ctx, want = target.prepare("true", ready="true")
    await target.kind.create(ctx, want)
    assert len(list(target.records.iterdir())) == 2
    await target.kind.forget(ctx)
    assert list(target.records.iterdir()) == []


async def test_a_late_attempt_does_not_run_a_script_whose_record_is_gone(target):
    ctx, want = target.prepare("echo ran >> log", 2)
    await target.kind.create(ctx, want)
    await target.kind.forget(ctx)
    assert "taken over" in str(await target.failure("echo ran >> log", 1))
    assert target.log == ["ran"]


async def test_a_local_script_that_began_on_another_machine_is_not_begun_here(local):
    elsewhere = {"earlier_hosts": ["there"]}
    assert "its outcome is unknown" in str(await local.failure("echo ran >> log", 2, task=elsewhere))
    assert local.log == []
    await local.create("echo ran >> log", 2, task=elsewhere, repeatable=True)
    assert local.log == ["ran"]


@pytest.mark.parametrize("lost_bytes", [1, 10, 200, 1000])
async def test_half_a_request_starts_nothing(local, lost_bytes):
    async def cut_short(request):
        process = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", shell.BOOTSTRAP, stdin=asyncio.subprocess.PIPE
        )
        await process.communicate(request[:-lost_bytes])
        assert not local.records.exists()
        return await shell.local_shell(request)

    program = Script().program("echo $word >> log", {"word": "whole"})
    await Runs(cut_short, str(local.records), "step").run("0", program, "once", 60)
    assert local.log == ["whole"]
