"""Real files and processes, through the real command."""

import json
import os
import signal
import sys

import httpx
import pytest

from tests.client.test_manual import play
from tests.support.commands import ROOT
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import is_listening, wait_until


def file(path, content, **properties):
    return {"type": "Local::File", "properties": {"path": str(path), "content": content, **properties}}


def up(stackroll, template, *options):
    return stackroll("up", "app", "-t", stackroll.write("app.json", json.dumps(template)), *options)


def test_a_killed_process_and_an_edited_file_are_found_and_repaired(stackroll):
    page, address = stackroll.folder / "index.html", stackroll.folder / "address"
    command = f"exec {sys.executable} -m http.server --bind 127.0.0.1 $PORT"
    resources = {
        "page": file(page, "one\ntwo\nthree\n", mode="0644"),
        "web": {"type": "Local::Process", "properties": {"command": command, "ready": {"http": "/"}}},
        "address": file(address, attr("web", "url")),
    }
    up(stackroll, hot(resources, outputs=outputs(pid=attr("web", "pid"), port=attr("web", "port"))))
    first = stackroll.json("outputs", "app")
    os.kill(first["pid"], signal.SIGKILL)
    wait_until(lambda: not is_listening(first["port"]))
    page.write_text("one\n2\nthree\n")
    page.chmod(0o664)

    found = {finding["path"]: finding for finding in stackroll.json("check", "app", code=1)["findings"]}
    assert {path: finding["kind"] for path, finding in found.items()} == {"page": "changed", "web": "gone"}
    assert found["page"]["differences"][1] == {"name": "mode", "wanted": "0644", "found": "0664"}

    repaired = stackroll("check", "app", "--repair")
    assert "      -two\n      +2\n" in repaired.stdout
    assert httpx.get(address.read_text(), trust_env=False, timeout=60).text == "one\ntwo\nthree\n"
    assert (page.stat().st_mode & 0o777, list(stackroll.folder.glob("*.before-*"))) == (0o644, [])
    assert stackroll("check", "app").stdout == ""


@pytest.mark.slow
def test_the_manual(stackroll):
    page = (ROOT / "docs/drift.md").read_text(encoding="utf-8")
    assert play(page, stackroll) == page.count("\n$ ")


@pytest.mark.slow
def test_of_several_servers_one_runs_each_scheduled_check_and_the_schedule_outlives_it(clustered):
    servers = [clustered.serve("--no-auth", "--allow-local", env={"STACKROLL_LEASE": "3"}) for _ in range(2)]
    clustered.env["STACKROLL_URL"] = servers[1].url
    page = clustered.folder / "page"
    up(clustered, hot({"page": file(page, "wanted")}))
    clustered("check", "app", "--every", "1s", "--repair")

    def edit_and_wait():
        page.write_text("edited")
        wait_until(lambda: page.read_text() == "wanted", "the repair")
        wait_until(lambda: clustered.json("show", "app")["status"] == "UPDATE_COMPLETE", "its end")

    edit_and_wait()
    for server in servers:
        server.terminate()
        server.wait()
    clustered.env["STACKROLL_URL"] = clustered.serve("--no-auth", "--allow-local").url
    edit_and_wait()
    kinds = [json.loads(line)["type"] for line in clustered("events", "app", "--json").stdout.splitlines()]
    assert (kinds.count("stackroll.drift.found"), kinds.count("stackroll.operation.started")) == (2, 3)
