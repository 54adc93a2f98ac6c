"""Whole stacks, on real processes."""

import json
import os
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from stackroll.errors import Refused
from stackroll.service.session import Session
from stackroll.service.vetting import vet
from stackroll_schemas.inventory import InventoryFile
from stackroll_schemas.jobs import JOB_MODELS, CheckJob
from stackroll_schemas.sources import Source
from stackroll_schemas.values import MASK
from stackroll_workers.catalog import load_catalog
from tests.support.engines import admin_session, apply, run, settings_for
from tests.support.sshd import ssh_servers
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import wait_until
from tests.transports.support import HELD, Target

UP = ("up", "app", "-t", "app.yaml")
SERVER = {"box": {"type": "Fleet::Server", "properties": {"flavor": "any"}}}


def inventory(connect):
    provider = {"resources": {"VCPU": 1}, "connect": connect}
    return json.dumps({"providers": {"h1": provider}, "flavors": {"any": {"resources": {"VCPU": 1}}}})


def stack(config=HELD, sections=None, **software):
    components = {"step": {"config": config, "outputs": ["result"], **software}}
    results = outputs(result=attr("step", "resource.0.result"))
    return hot(SERVER, components=components, hosting={"step": "box"}, outputs=results, **sections or {})


def load_inventory(command, connect):
    command("inventory", "load", command.write("inventory.yaml", inventory(connect)))


def write_stack(command, *arguments, **software):
    command.write("app.yaml", json.dumps(stack(*arguments, **software)))


@pytest.fixture(params=["local", "ssh"])
def machine(request, stackroll):
    (home := stackroll.folder / "account").mkdir()
    stackroll.env |= {"HOME": str(home), "STACKROLL_LEASE": "2"}
    if request.param == "local":
        yield Target(None, "local", home, stackroll.folder, stackroll.home / "local/runs")
    else:
        with ssh_servers(1) as fleet:
            stackroll.env |= fleet.env
            yield Target(None, fleet[0].url, fleet[0].home, stackroll.folder, fleet[0].records, fleet[0])


def kill_under_the_script(process, machine):
    wait_until(lambda: machine.log, "the script to begin")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "power_cut"), [("local", False), ("ssh", False), ("ssh", True)], indirect=["machine"]
)
def test_up_is_killed_under_a_script(stackroll, machine, power_cut):
    load_inventory(stackroll, machine.connect)
    write_stack(stackroll)
    kill_under_the_script(stackroll.start(*UP), machine)
    if power_cut:
        machine.kill_run()
        assert "its outcome is unknown" in stackroll(*UP, code=1).stderr
        assert machine.log == ["ran"]
    else:
        machine.let_go()
        wait_until(lambda: "finished" in machine.log, "the script to end with nobody watching")
        stackroll(*UP)
        assert stackroll.json("outputs", "app") == {"result": "done"}
        assert machine.log == ["ran", "finished"]
        assert list(machine.records.glob("*.0")) == []


@pytest.mark.slow
def test_a_worker_is_killed_under_a_script_and_another_collects_it(clustered, machine):
    load_inventory(clustered, machine.connect)
    write_stack(clustered)
    server = clustered.serve("--no-auth", "--no-workers")
    local = ["--allow-local"] * (machine.connect == "local")
    if local:
        clustered.worker(env={"STACKROLL_HOME": str(clustered.folder / "not allowed")})
    first = clustered.worker(*local)
    up = clustered.start(*UP, env={"STACKROLL_URL": server.url})
    kill_under_the_script(first, machine)

    # Over SSH the next worker shares nothing with the first.
    clustered.worker(*local, env={} if local else {"STACKROLL_HOME": str(clustered.folder / "other")})
    wait_until(lambda: len(supervisors(machine)) == 2, "the next worker to ask")
    machine.let_go()
    assert up.wait(120) == 0, up.log.read_text()
    assert clustered.json("outputs", "app") == {"result": "done"}
    assert machine.log == ["ran", "finished"]


def supervisors(machine):
    """The process groups of the shells that run or await a script there."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.cmdline()[-1:] == ["stackroll"] and process.environ()["HOME"] == str(machine.home):
                found.add(os.getpgid(process.pid))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["ssh"], indirect=True)
def test_a_failure_is_the_stacks_reason_and_gives_no_secret_away(stackroll, machine):
    load_inventory(stackroll, machine.connect)
    write_stack(
        stackroll,
        'echo "trying $password"; echo "$password was refused" >&2; exit 7',
        {"parameters": {"password": {"type": "string", "hidden": True}}},
        inputs={"password": {"get_param": "password"}},
    )
    done = stackroll(*UP, "-p", "password=hunter2", code=1)
    shown = [stackroll(view, "app", "--json").stdout for view in ("show", "events", "resources")]
    assert "the create script exited with code 7: ****** was refused" in json.loads(shown[0])["reason"]
    assert "hunter2" not in str([done.stdout, done.stderr, shown])
    stackroll("down", "app", "--yes")
    assert list(machine.records.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["local"], indirect=True)
def test_a_server_without_allow_local_runs_nothing_on_its_machine(stackroll, machine):
    load_inventory(stackroll, "local")
    write_stack(stackroll, "echo ran >> log", delete="echo ran >> log")
    remote = {"STACKROLL_URL": stackroll.serve("--no-auth").url}
    assert "--allow-local" in stackroll(*UP, env=remote, code=1).stderr
    stackroll("down", "app", "--yes", env=remote)
    assert machine.log == []


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["ssh"], indirect=True)
def test_a_stack_follows_a_change_of_connect_and_runs_nothing_for_it(stackroll, machine):
    load_inventory(stackroll, machine.connect)
    write_stack(stackroll, "echo made >> log", delete="echo deleted >> log")
    stackroll(*UP)
    config = Path(stackroll.env["STACKROLL_SSH_CONFIG"])
    config.write_text(f"Host moved\n HostName 127.0.0.1\n Port {machine.server.port}\n")
    load_inventory(stackroll, "ssh://moved")
    stackroll(*UP)
    assert machine.log == ["made"]

    config.write_text(f"{config.read_text()}Host 127.0.0.1\n ProxyCommand false\n")
    stackroll("down", "app", "--yes", env={"STACKROLL_SSH_TIMEOUT": "20"})
    assert machine.log == ["made", "deleted"]


@pytest.mark.parametrize("name", ["Component::SSH", "Component::Local"])
def test_a_template_cannot_choose_where_a_script_runs(name):
    properties = {"config": "true", "server": "s", "connect": "local"}
    for kind, environment in [(name, {}), ("Mine", {"resource_registry": {"Mine": name}})]:
        source = Source(
            template=hot({"it": {"type": kind, "properties": properties}}), environment=environment
        )
        with pytest.raises(Refused, match=f"unknown resource type '{name}'"):
            vet(source, load_catalog(), settings_for(Path()))


@pytest.fixture
async def session(local):
    async with admin_session(settings_for(local.folder)) as session:
        await session.inventory.load(InventoryFile(text=inventory("local")))
        yield session


async def test_an_output_that_an_update_keeps_stays_secret(session):
    software = {"inputs": {"password": {"get_param": "password"}}, "update": "true"}
    script = 'echo "db://$password@h" > "$heat_outputs_path.result"'
    template = stack(script, {"parameters": {"password": {"type": "string", "hidden": True}}}, **software)
    for password in ("hunter2", "rotated"):
        assert (await apply(session, template, parameters={"password": password})).status == "completed"
        reader = Session(session.engine, replace(session.caller, role="reader"))
        assert (await reader.outputs("app")).values == {"result": MASK}
    assert (await session.outputs("app")).values == {"result": "db://hunter2@h"}


async def test_a_secret_that_a_script_only_finds_on_its_server_stays_secret(session):
    leave = {"config": 'echo "$key" >found', "inputs": {"key": attr("key", "value")}}
    script = """cat found; printf %s '"pass\\"word"' >"$heat_outputs_path.json"; cat found >&2; exit $code"""
    for code in (0, 1):
        read = {"config": script, "inputs": {"code": code}, "outputs": ["json"], "depends_on": "leave"}
        template = hot(
            SERVER | {"key": {"type": "OS::Heat::RandomString"}},
            parameters={"password": {"type": "string", "hidden": True, "default": 'pass"word'}},
            components={"leave": leave, "read": read},
            hosting={"leave": "box", "read": "box"},
            outputs=outputs(printed=attr("read", "resource.0.stdout"), json=attr("read", "resource.0.json")),
        )
        reply = await apply(session, template)
        if not code:
            reader = Session(session.engine, replace(session.caller, role="reader"))
            assert (await reader.outputs("app")).values == {"printed": MASK, "json": MASK}
    assert reply.reason.endswith(f"exited with code 1: {MASK}")


async def test_the_suspend_and_resume_scripts_run(session, local):
    log = "echo $deploy_action >> log"
    await apply(session, stack("true", suspend=log, resume=log))
    for action in ("suspend", "unsuspend"):
        assert (await run(session, JOB_MODELS[action](action=action, stack="app"))).status == "completed"
    assert local.log == ["SUSPEND", "RESUME"]


async def test_a_repair_runs_an_unready_instance_again_and_deletes_nothing(session, local):
    await apply(session, stack("echo ran >> log; touch up", ready="[ -e up ]", delete="echo deleted >> log"))
    (local.home / "up").unlink()
    assert (await run(session, CheckJob(stack="app"))).status == "failed"
    assert (await run(session, CheckJob(stack="app", repair=True))).status == "completed"
    assert local.log == ["ran", "ran"]
