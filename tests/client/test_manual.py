"""Runs the examples of docs/cli.md and docs/producers.md."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stackroll.cli import main
from stackroll.service.decoding import parse_job
from stackroll_schemas.event_data import EVENT_DATA
from stackroll_schemas.jobs import JOB_MODELS
from tests.support.commands import ROOT

CLI, PRODUCERS = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("cli.md", "producers.md"))


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def play(page, stackroll):
    """A command must succeed and print the lines under it, in order. A script must print the next block."""
    env = stackroll.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(*argv):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(argv, **options, text=True, cwd=stackroll.folder, env=env, timeout=120)
        assert done.returncode == 0, done.stdout
        return done.stdout

    found, ran = blocks(page), 0
    for number, (language, text) in enumerate(found):
        if language == "yaml":
            stackroll.write(text.split()[1], text)
        elif language == "python":
            assert run(sys.executable, "-c", text) == found[number + 1][1]
            ran += 1
        elif language == "console":
            for command, *lines in (part.splitlines() for part in f"\n{text}".split("\n$ ")[1:]):
                printed = run("sh", "-c", command)
                patterns = (f"^{re.escape(line).replace('…', '.*')}$" for line in lines)
                assert re.search("(?s:.*)".join(patterns), printed, re.MULTILINE), f"{command}\n{printed}"
                ran += 1
    return ran


@pytest.mark.slow
def test_the_examples_of_the_command_line(stackroll):
    assert play(CLI, stackroll) == CLI.count("\n$ ")


@pytest.mark.slow
def test_the_examples_for_producers(stackroll, broker_url):
    token = stackroll("token", "create", "--role", "member", "--project", "shop").stdout.strip()
    stackroll.env["STACKROLL_BROKER"] = broker_url
    stackroll.env |= {"STACKROLL_URL": stackroll.serve().url, "STACKROLL_TOKEN": token}
    assert play(PRODUCERS, stackroll) == 4
    stackroll.close()


def test_the_sample_job_is_one():
    assert parse_job(json.loads(dict(blocks(PRODUCERS))["json"])).action == "apply"


def test_the_pages_name_every_command_action_and_event():
    assert [name for name in main.commands if not re.search(rf"^\|[^|]*`{name}\b", CLI, re.MULTILINE)] == []
    assert [action for action in JOB_MODELS if f"`{action}`" not in PRODUCERS] == []
    for noun, verb in (kind.split(".") for kind in EVENT_DATA):
        assert re.search(rf"^\| `{noun}` \|[^|]*`{verb}`", PRODUCERS, re.MULTILINE)
