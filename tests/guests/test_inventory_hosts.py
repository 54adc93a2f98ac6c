"""A deployment on a Fleet::Server goes by that server's own transport."""

import json

import pytest

from stackroll_schemas.inventory import InventoryFile
from tests.guests.support import EVERY_ACTION, deployed, heat, script
from tests.support.engines import apply_job
from tests.support.sshd import ssh_servers

SERVER = {"server": {"type": "Fleet::Server", "properties": {"flavor": "small"}}}
SCRIPT = """#!/bin/sh
echo "$deploy_action $v" >>"$HOME/runs"
echo "$v" >"$heat_outputs_path.result"
case $v in bad) echo refused >"$heat_outputs_path.oops" ;; worse) echo no space >&2; exit 7 ;; esac
"""


def template(value):
    config = script(SCRIPT, ["result", {"name": "oops", "error_output": True}])
    return deployed(config, SERVER, input_values={"v": value}, actions=EVERY_ACTION)


async def load(site, connect):
    providers = {"h1": {"resources": {"VCPU": 8}, "connect": connect}}
    inventory = {"providers": providers, "flavors": {"small": {"resources": {"VCPU": 1}}}}
    await site.session.inventory.load(InventoryFile(text=json.dumps(inventory)))


@pytest.fixture
async def local(site, tmp_path, monkeypatch):
    """The home of the host."""
    monkeypatch.setenv("HOME", str(tmp_path))
    await load(site, "local")
    return tmp_path


async def test_it_runs_at_every_action_with_heats_attributes(site, local):
    for value in ("a", "b"):
        await site.end(await site.start(template(value)))
    attributes = await site.attributes("app")
    assert attributes == {
        "result": "b\n",
        "oops": None,
        "deploy_stdout": "",
        "deploy_stderr": "",
        "deploy_status_code": 0,
    }
    [listed] = (await site.api.get("/software_deployments"))["software_deployments"]
    assert (listed["action"], listed["output_values"]) == ("UPDATE", attributes)
    for action in ("check", "suspend", "unsuspend", "delete"):
        await site.end(await site.ask(action))
    assert (local / "runs").read_text() == "CREATE a\nUPDATE b\nSUSPEND b\nRESUME b\nDELETE b\n"


@pytest.mark.parametrize(
    ("value", "reason"), [("bad", "oops: refused"), ("worse", "exited with code 7: no space")]
)
async def test_it_fails_as_it_would_with_an_agent(site, local, value, reason):
    assert (await site.end(await site.start(template(value)), "failed")).endswith(reason)


async def test_a_software_component_runs_the_config_of_each_action(site, local):
    parts = [
        {"actions": [word], "tool": "script", "config": f"echo {word} >>runs"}
        for word in ("CREATE", "DELETE")
    ]
    await site.end(await site.start(deployed(heat("SoftwareComponent", configs=parts), SERVER)))
    await site.end(await site.ask("delete"))
    assert (local / "runs").read_text() == "CREATE\nDELETE\n"


async def test_it_has_heats_freedom_of_names_and_its_text_is_not_masked(site, local):
    text = """echo "$deploy_user $deploy_signal_transport"
    for name in my-out stdout; do echo $name >"$heat_outputs_path.$name"; done"""
    sections = {"parameters": {"user": {"type": "string", "hidden": True, "default": "bob"}}}
    given = {"deploy_user": {"get_param": "user"}}
    await site.end(
        await site.start(deployed(script(text, ["my-out", "stdout"]), SERVER, sections, input_values=given))
    )
    attributes = await site.attributes("app")
    assert [attributes[name] for name in ("deploy_stdout", "my-out", "stdout")] == [
        "bob CFN_SIGNAL\n",
        "my-out\n",
        "stdout\n",
    ]
    assert "bob" not in str((await site.row("app")).attributes)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (
            heat("SoftwareConfig", config="true"),
            "`group` must name a tool: there is no tool 'Heat::Ungrouped'",
        ),
        (heat("SoftwareConfig", group="ansible", options={"inventory": "x"}), "has no option 'inventory'"),
        (script(inputs=[{"name": "db-host"}]), "app: a script cannot have the input 'db-host'"),
        (script(outputs=["a *"]), "app: the name of its output 'a *'"),
    ],
)
async def test_what_only_an_agent_could_run_is_named(site, local, config, reason):
    assert reason in await site.end(await site.start(deployed(config, SERVER)), "failed")
    await site.end(await site.ask("delete"))


async def test_a_template_cannot_say_how_a_server_is_reached(site):
    reply = await site.session.submit(apply_job(deployed(**{"$reach": "local"})))
    assert "no property '$reach'" in reply.reason


@pytest.fixture
def host(monkeypatch):
    with ssh_servers(1) as fleet:
        for name, value in fleet.env.items():
            monkeypatch.setenv(name, value)
        yield fleet[0]


@pytest.mark.slow
async def test_it_runs_over_ssh(host, site):
    await load(site, host.url)
    await site.end(await site.start(template("a")))
    assert (host.home / "runs").read_text() == "CREATE a\n"
