"""The real command in a pipe: with its own engine, and against a server."""

import json
import signal
import subprocess
import sys

import click
import pytest

from stackroll.cli import main
from tests.client.support import SIGN_OFF, gate_named_in
from tests.support.templates import hot, simulated
from tests.support.waiting import free_port, wait_until

MISSPELT = """\
heat_template_version: 2027-01-01
resources:
  a: {type: OS::Heat::TestResorce}
"""


def test_a_second_terminal_steers_a_waiting_up(either, fleet):
    either(*fleet.up("v1"))
    waiting = either.start(*fleet.up("v2", SIGN_OFF))
    first = gate_named_in(waiting)
    either("pause", fleet.name)
    either("approve", first, "--reason", "looks fine")
    assert fleet.releases == ["v1", "v1", "v2"]
    either("resume", fleet.name)
    either("abort", gate_named_in(waiting, 2), "--reason", "too slow")

    assert (waiting.wait(60), fleet.releases) == (1, ["v1"] * 3)
    cause, aftermath = waiting.log.read_text().splitlines()[-2:]
    assert cause.startswith("failed: gate 'sign_off' of batch 2 was aborted by ")
    assert aftermath == f"{fleet.name} was rolled back to revision 1."
    _, approved, aborted = either("gates", fleet.name, "--all").stdout.splitlines()
    assert approved.startswith(first)
    assert (approved.endswith("looks fine"), aborted.endswith("too slow")) == (True, True)


def test_approve_carries_on_a_killed_up_until_a_person_is_needed_again(stackroll, fleet):
    stackroll(*fleet.up("v1"))
    killed = stackroll.start(*fleet.up("v2", SIGN_OFF))
    first = gate_named_in(killed)
    killed.kill()
    killed.wait()
    approving = stackroll.start("approve", first)
    assert (approving.wait(60), fleet.releases) == (0, ["v2"] * 3)
    assert "UPDATE_COMPLETE (revision 2)" in stackroll("approve", gate_named_in(approving)).stderr


@pytest.mark.slow
def test_a_second_up_joins_the_first_or_supersedes_it(either, fleet):
    either(*fleet.up("v1"))
    first = either.start(*fleet.up("v2", SIGN_OFF))
    gate = gate_named_in(first)
    joined = either.start(*fleet.up("v2", SIGN_OFF))
    assert gate_named_in(joined) == gate
    either(*fleet.up("v3"))
    assert (first.wait(60), joined.wait(60), fleet.releases) == (1, 1, ["v3"] * 3)
    assert "superseded by a newer request" in joined.log.read_text().splitlines()[-1]


@pytest.mark.slow
def test_cancel_rollback_and_a_hold(either, fleet):
    either(*fleet.up("v1"))
    waiting = either.start(*fleet.up("v2", SIGN_OFF, on_abort="hold"))
    either("abort", gate_named_in(waiting))
    assert waiting.wait(60) == 1
    assert f"is held. To go on: stackroll resume {fleet.name}" in waiting.log.read_text()
    resumed = either.start("resume", fleet.name)
    gate_named_in(resumed)
    either("cancel", fleet.name)
    assert (resumed.wait(60), "v2" in fleet.releases) == (1, True)
    assert "no operation in progress" in either("cancel", fleet.name, code=2).stderr
    assert "no revision 9" in either("rollback", fleet.name, 9, code=2).stderr
    assert (either.json("rollback", fleet.name)["revision"], fleet.releases) == (1, ["v1"] * 3)


def test_retire_and_check(either, fleet):
    either(*fleet.up("v1"))
    either("retire", fleet.name, "web", "1", "--replace")
    assert sorted(path.name[-1] for path in fleet.folder.glob("member-?")) == ["0", "2", "3"]
    either("check", fleet.name)
    (fleet.folder / "member-0").unlink()
    (fleet.folder / "member-2").write_text("edited")
    findings = either("check", fleet.name, code=1).stdout.splitlines()
    assert [line.split(" (")[0] for line in findings[:2]] == ["- web/0", "~ web/2"]
    assert findings[2:] == ['    content: wanted "v1", found "edited"']
    either("check", fleet.name, "--repair")
    assert fleet.releases == ["v1"] * 3


@pytest.mark.slow
def test_a_hook_that_is_down_is_reported_to_the_person_waiting(either, fleet):
    either(*fleet.up("v1"))
    gates = {"drain": {"when": "before_batch", "url": f"http://127.0.0.1:{free_port()}/"}}
    waiting = either.start(*fleet.up("v2", gates))
    wait_until(lambda: "warning: gate 'drain' of batch 1 has no verdict" in waiting.log.read_text())
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait(60) == 130
    advice = "stackroll cancel" if "STACKROLL_URL" in either.env else "run the same command again"
    assert advice in waiting.log.read_text()


@pytest.mark.slow
def test_up_waits_out_a_restart_of_its_server(stackroll, fleet):
    server = stackroll.serve("--no-auth", "--allow-local")
    remote = {"STACKROLL_URL": server.url}
    stackroll(*fleet.up("v1"), env=remote)
    waiting = stackroll.start(*fleet.up("v2", SIGN_OFF), env=remote)
    gate_named_in(waiting)
    server.kill()
    wait_until(lambda: "still trying" in waiting.log.read_text())
    stackroll.serve("--no-auth", "--allow-local", port=server.port)
    for number in (1, 2):
        stackroll("approve", gate_named_in(waiting, number), env=remote)
    assert (waiting.wait(60), fleet.releases) == (0, ["v2"] * 3)
    assert waiting.log.read_text().count("batch 1/2 started") == 1


def modules_loaded_by(stackroll, *arguments, code=0):
    done = stackroll(*arguments, code=code, env={"PYTHONPROFILEIMPORTTIME": "1"})
    timings, said = [], []
    for line in done.stderr.splitlines():
        (timings if line.startswith("import time:") else said).append(line)
    return {line.rpartition("|")[2].strip() for line in timings}, said


def test_diagnostics_are_the_same_from_a_server_and_neither_way_loads_the_store(remote, fleet):
    remote.write("app.yaml", MISSPELT)
    there, said_there = modules_loaded_by(remote, "up", fleet.name, "-t", "app.yaml", code=2)
    del remote.env["STACKROLL_URL"]
    here, said_here = modules_loaded_by(remote, "validate", "-t", "app.yaml", code=2)
    assert said_here == said_there
    assert said_here[0].startswith("app.yaml:3:")
    assert "httpx" in there
    assert not {"sqlalchemy", "stackroll.store", "fastapi"} & (here | there)
    assert not remote.home.exists()


def test_help_loads_nothing_heavy(stackroll):
    loaded, _ = modules_loaded_by(stackroll, "--help")
    assert "click" in loaded
    assert not {"asyncio", "httpx", "pydantic", "rich", "sqlalchemy", "structlog", "yaml"} & loaded


def test_a_plain_up_loads_nothing_of_the_features_that_it_does_not_use(stackroll):
    template = stackroll.write("app.json", json.dumps(hot({"a": simulated()})))
    loaded, _ = modules_loaded_by(stackroll, "up", "app", "-t", template)
    assert "stackroll.converge.machine" in loaded
    libraries = {"aio_pika", "asyncssh", "fastapi", "httpx", "openstack", "ortools", "prometheus_client"}
    assert not {*libraries, "stackroll.placement.solver", "stackroll_workers.openstack.base"} & loaded


def test_importing_the_client_loads_no_engine():
    script = "import sys; from stackroll import Client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    heavy = {"aio_pika", "httpx", "sqlalchemy", "stackroll.template", "stackroll_workers"}
    assert not heavy & set(loaded.stdout.split())


def commands(group=main):
    for command in group.commands.values():
        yield from commands(command) if isinstance(command, click.Group) else [command]


@pytest.mark.parametrize("command", list(commands()), ids=lambda command: command.name)
def test_every_command_takes_json(command):
    assert any("--json" in parameter.opts for parameter in command.params)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "code", "words"),
    [
        ({"STACKROLL_TOKEN": "wrong"}, 2, "token is unknown"),
        ({"STACKROLL_TOKEN": "two\nlines"}, 2, "characters that no token has"),
        ({"STACKROLL_PROJECT": "other"}, 2, "for the project 'shop'"),
        ({"STACKROLL_URL": "127.0.0.1:1"}, 2, "must be a server's root"),
        ({"STACKROLL_URL": "http://127.0.0.1:{closed}"}, 1, "cannot reach http://127.0.0.1:"),
        ({"STACKROLL_URL": "{url}/v1/shop/more"}, 1, "the root of a stackroll server"),
    ],
)
def test_a_wrong_setting_is_explained(remote, server, env, code, words):
    env = {name: text.format(url=server.url, closed=free_port()) for name, text in env.items()}
    assert words in remote.json("list", code=code, env=env)["reason"]


def test_an_argument_that_is_not_text_is_refused(stackroll):
    stackroll.write("app.json", json.dumps(hot({"a": simulated()})))
    assert "not UTF-8" in stackroll("up", "app", "-t", "app.json", "-p", "x=\udcff", code=2).stderr
