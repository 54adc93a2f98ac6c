import json
import subprocess

import pytest

from tests.support.commands import COMMAND
from tests.support.templates import group, hot, simulated


@pytest.mark.slow
def test_a_command_that_meets_a_full_disk_says_so_and_resumes_when_there_is_room(stackroll):
    stackroll.write("t.json", json.dumps(hot({"g": group(1000, simulated())})))
    stackroll("list")
    up = ["up", "app", "-t", "t.json"]
    cramped = subprocess.run(
        ["prlimit", "--fsize=300000", *COMMAND, *up],
        cwd=stackroll.folder,
        env=stackroll.env | {"STACKROLL_LEASE": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert cramped.returncode == 1, cramped.stderr
    assert "the store failed" in cramped.stderr
    assert "Traceback" not in cramped.stderr
    stackroll(*up)
    assert stackroll.json("show", "app")["status"] == "CREATE_COMPLETE"
