"""The real agent and the real `openstack` command against a real server."""

import json

import pytest

from tests.guests.agent import running_agent
from tests.guests.support import deployment, heat, script
from tests.support.commands import ROOT
from tests.support.guides import run_examples
from tests.support.openstack_client import openstack_client
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

GUIDE = (ROOT / "docs/guests.md").read_text(encoding="utf-8").split("\n## ")
FIRST_GUEST, FIRST_DEPLOYMENT = GUIDE[1].partition("```ini")[0], GUIDE[2]
SERVER = {"server": heat("DeployedServer")}
GREET = """#!/bin/sh
echo "$deploy_action greet" >>"$ROOT/runs"
printf 'hello %s' "$who" >"$heat_outputs_path.greeting"
"""
COMPONENT = {
    "config": 'echo "$deploy_action $said" >>"$ROOT/runs"; echo 8080 >"$heat_outputs_path.port"; echo up',
    "delete": 'echo "$deploy_action component" >>"$ROOT/runs"',
    "ready": 'test "$port" = 8080',
    "inputs": {"said": attr("greet", "greeting")},
    "outputs": ["port"],
}


def application(who):
    greet = deployment(input_values={"who": who}, actions=["CREATE", "UPDATE", "DELETE"])
    return hot(
        SERVER | {"config": script(GREET, ["greeting"]), "greet": greet},
        components={"app": COMPONENT},
        hosting={"app": "server"},
        outputs=outputs(port=attr("app", "port"), printed=attr("app", "stdout")),
    )


@pytest.fixture
def machine(stackroll):
    """The folder of the server of the stack `app`, whose agent is running."""
    token = stackroll.json("token", "create", "--role", "member")["token"]
    stackroll.env |= {"STACKROLL_URL": stackroll.serve().url, "STACKROLL_TOKEN": token}
    run_examples(stackroll, FIRST_GUEST)
    with running_agent(root := stackroll.folder / "machine", stackroll.json("outputs", "app")["agent"]):
        yield root


def up(stackroll, template, **options):
    return stackroll("up", "app", "-t", stackroll.write("app.yaml", json.dumps(template)), "--yes", **options)


def test_it_runs_a_deployment_and_a_component_through_their_life(stackroll, machine):
    up(stackroll, application("world"))
    assert stackroll.json("outputs", "app") == {"port": ["8080"], "printed": ["up"]}
    up(stackroll, application("'$(again)'"))
    stackroll("down", "app", "--yes")
    assert (machine / "runs").read_text().splitlines() == [
        "CREATE greet",
        "CREATE hello world",
        "UPDATE greet",
        "UPDATE hello '$(again)'",
        "DELETE component",
        "DELETE greet",
    ]
    # It has written its configuration from what it polled, which is how it takes a renewed URL.
    assert "collectors = request\n" in (machine / "etc/os-collect-config.conf").read_text()
    assert "/guests/" not in "".join(log.read_text() for log in stackroll.folder.glob("process-*.log"))


def test_an_embedded_command_runs_the_guides_deployment_through_a_server_on_its_store(stackroll, machine):
    stackroll.env["STACKROLL_PUBLIC_URL"] = stackroll.env.pop("STACKROLL_URL")
    run_examples(stackroll, FIRST_DEPLOYMENT)


def test_the_openstack_command_deploys_to_it_and_shows_a_stacks_software(stackroll, machine):
    endpoint, token = f"{stackroll.env['STACKROLL_URL']}/v1/default", stackroll.env["STACKROLL_TOKEN"]
    login = {"OS_AUTH_TYPE": "admin_token", "OS_ENDPOINT": endpoint, "OS_TOKEN": token}
    failing = {"config": script("#!/bin/sh\necho no space >&2; exit 7"), "broken": deployment()}
    ending = up(stackroll, hot(SERVER | failing), code=1)
    assert "broken: the script exited with code 7: no space" in ending.stderr
    stackroll.write("greet.sh", GREET)
    stackroll.write("ports.yaml", "{inputs: [{name: who}], outputs: [{name: greeting}]}")
    with openstack_client(stackroll.folder, login) as openstack:
        [broken] = openstack.json("software deployment list")
        assert broken["status"] == "FAILED"
        assert "no space" in openstack(f"software config show --config-only {broken['config_id']}")
        assert "deploy_stderr: |\n    no space" in openstack("stack failures list app")

        config = openstack.json(
            "software config create --group script --config greet.sh --definition-file ports.yaml greet"
        )
        assert openstack.column("software config list", "name") == ["greet", "app-config"]
        target = f"--server {broken['server_id']} --config {config['id']} --input-value who=client"
        made = openstack.json(f"software deployment create {target} --signal-transport NO_SIGNAL greet")["id"]
        wait_until(lambda: openstack.json(f"software deployment show {made}")["status"] == "COMPLETE")
        shown = openstack.json(f"software deployment show --long {made}")
        assert shown["output_values"]["greeting"] == "hello client"
        openstack(f"software deployment output show {made} greeting")
        assert len(json.loads(openstack(f"software deployment metadata show {broken['server_id']}"))) == 2
        openstack(f"software deployment delete {made}")
        openstack(f"software config delete {config['id']}")
        assert openstack.column("software config list", "name") == ["app-config"]
    assert (machine / "runs").read_text() == "UPDATE greet\n"
