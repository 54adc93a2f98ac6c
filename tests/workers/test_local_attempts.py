"""Two attempts at one action, on one machine: the first was granted, and its worker then froze or died."""

import asyncio
from functools import partial

import psutil
import pytest

from stackroll_workers.local import Command, File, Process
from stackroll_workers.resource_type import PermanentError
from tests.support.attempts import attempt_at
from tests.support.commands import end_local_programs
from tests.support.waiting import eventually


@pytest.fixture
def attempt(tmp_path):
    yield partial(attempt_at, tmp_path)
    end_local_programs(tmp_path)


async def test_a_script_runs_once_however_many_attempts_race(attempt, tmp_path):
    want = Command.Properties(create="echo ran | tee -a log", cwd=str(tmp_path))
    attempts = [Command().create(attempt(number), want) for number in range(1, 6)]
    *_, last = await asyncio.gather(*attempts, return_exceptions=True)
    assert (last.attributes, (tmp_path / "log").read_text()) == ({"stdout": "ran"}, "ran\n")


async def test_a_late_attempt_does_not_run_a_script_whose_record_is_gone(attempt, tmp_path):
    want = Command.Properties(create="echo ran >> log", cwd=str(tmp_path))
    await Command().create(attempt(2), want)
    await Command().forget(attempt(2))
    with pytest.raises(PermanentError, match="taken over"):
        await Command().create(attempt(1), want)
    assert (tmp_path / "log").read_text() == "ran\n"
    assert list((tmp_path / "local/commands").iterdir()) == []


async def test_a_late_attempt_does_not_bring_a_deleted_file_back(attempt, tmp_path):
    want = File.Properties(path=str(tmp_path / "files/motd"))
    done = await File().create(attempt(2), want)
    await File().delete(attempt(1, "delete", step=2, physical_id=done.physical_id), want)
    with pytest.raises(PermanentError, match="taken over"):
        await File().create(attempt(1), want)
    assert list((tmp_path / "files").iterdir()) == []


async def test_a_retry_finds_the_process_and_a_late_attempt_leaves_no_orphan(attempt, tmp_path):
    want = Process.Properties(command="echo started >> log; exec sleep 600", cwd=str(tmp_path))
    first, second = [await Process().create(attempt(number), want) for number in (1, 2)]
    assert first == second
    await eventually(lambda: psutil.Process(first.attributes["pid"]).name() == "sleep", "its note in the log")
    await Process().delete(attempt(1, "delete", step=2), want)
    assert not psutil.pid_exists(first.attributes["pid"])
    with pytest.raises(PermanentError, match="taken over"):
        await Process().create(attempt(1), want)
    assert (tmp_path / "log").read_text() == "started\n"
