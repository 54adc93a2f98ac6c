"""The real `openstack` command against a real server."""

import json
from pathlib import Path

import pytest

from tests.heat.templates import FILES, group, hot, probe, text
from tests.support.openstack_client import openstack_client
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

TEMPLATE = hot(
    {
        "first": probe({"get_param": "word"}, fail={"get_param": "fail"}),
        "key": {"type": "OS::Heat::RandomString"},
        "web": group(2, {"type": "member.yaml"}),
    },
    {"word": {"get_attr": ["first", "output"]}, "key": {"get_attr": ["key", "value"]}},
    parameters={"word": text(hidden=True), "fail": {"type": "boolean", "default": False}},
)


@pytest.fixture
def openstack(stackroll):
    for name, content in (FILES | {"app.yaml": json.dumps(TEMPLATE)}).items():
        stackroll.write(name, content)
    token = stackroll.json("token", "create", "--role", "admin", "--project", "demo")["token"]
    settings = {
        "OS_AUTH_TYPE": "admin_token",
        "OS_ENDPOINT": f"{stackroll.serve().url}/v1/demo",
        "OS_TOKEN": token,
    }
    with openstack_client(stackroll.folder, settings) as command:
        yield command


def test_the_life_of_a_stack(openstack, stackroll):
    create = "stack create -t app.yaml --parameter word=one --tags a,b app"
    assert openstack.json(f"{create} --dry-run")["stack_name"] == "app"
    assert "Stack CREATE completed successfully" in openstack(f"{create} --wait --poll 1")
    assert openstack.column("stack list --tags a --long", "Stack Status") == ["CREATE_COMPLETE"]
    assert len(openstack.json("stack list --nested --sort stack_name")) == 4
    assert len(openstack.json("stack resource list app -n 2")) == 7
    assert openstack.json("stack resource show app-web-0 inner")["attributes"] == {"output": "hello"}
    assert openstack.json("stack resource metadata app first") == {}
    assert sorted(openstack.column("stack output list app", "output_key")) == ["key", "word"]
    assert openstack.json("stack template show app")["parameters"] == TEMPLATE["parameters"]
    assert openstack.json("stack environment show app")["parameters"] == {"word": "******"}
    assert [Path(name).name for name in openstack.json("stack file list app")["files"]] == ["member.yaml"]
    events = openstack.json("stack event list app --nested-depth 2")
    assert [e["resource_name"] for e in events].count("inner") == 4
    [event, _] = openstack.column("stack event list app --resource key", "id")
    assert openstack.json(f"stack event show app key {event}")["resource_type"] == "OS::Heat::RandomString"

    assert "updated" in openstack("stack update app --existing --parameter word=two --dry-run --show-nested")
    openstack("stack update app --existing --parameter fail=true --wait", code=1)
    assert "app.first" in openstack("stack failures list app")
    openstack("stack update app -t app.yaml --parameter word=two --wait")
    assert openstack.json("stack output show app word")["output_value"] == "two"
    openstack("stack resource mark unhealthy app first broken")
    assert openstack.json("stack resource show app first")["resource_status_reason"] == "broken"
    openstack("stack resource mark unhealthy app first --reset")
    for action in ("suspend", "resume", "check"):
        openstack(f"stack {action} app --wait")
        assert openstack.status("app") == f"{action.upper()}_COMPLETE"

    outputs = openstack.json("stack output show app --all")
    assert openstack.json("stack export app")["name"] == "app"
    openstack("stack abandon app --output-file data.json")
    openstack("stack adopt moved --adopt-file data.json --wait")
    assert openstack.json("stack output show moved --all") == outputs
    openstack("stack delete moved --yes --wait")
    assert openstack.json("stack list") == []
    openstack("stack show moved", code=1)


def test_hooks_and_cancelling(openstack, stackroll):
    stackroll.write("env.yaml", "resource_registry: {resources: {web: {'1': {inner: {hooks: pre-create}}}}}")
    for name in ("app", "other"):
        openstack(f"stack create -t app.yaml -e env.yaml --parameter word=one {name}")
    waiting = wait_until(lambda: openstack.json("stack hook poll app --nested-depth 2"), "the hook")
    assert [hook["Resource Name"] for hook in waiting] == ["inner"]
    openstack("stack hook clear app web/1/inner --pre-create")
    wait_until(lambda: openstack.status("app") == "CREATE_COMPLETE", "the stack")
    openstack("stack cancel other --no-rollback")
    wait_until(lambda: openstack.status("other") == "CREATE_FAILED", "the cancellation")


def test_orchestration_commands(openstack, stackroll):
    assert "NoEcho" in openstack("orchestration template validate -t app.yaml --show-nested")
    assert "heat_template_version.2021-04-16" in openstack.column(
        "orchestration template version list", "Version"
    )
    assert "yaql" in openstack.column(
        "orchestration template function list heat_template_version.newton", "Functions"
    )
    assert "OS::Heat::Value" in openstack.column("orchestration resource type list --long", "Resource Type")
    assert "length" in openstack.json("orchestration resource type show OS::Heat::RandomString")["properties"]
    assert (
        "Value"
        in openstack.json("orchestration resource type show OS::Heat::Value --template-type hot")["resources"]
    )
    assert "stackroll" in openstack("orchestration build info")
    assert openstack.column("orchestration service list", "Status") == ["up"]
    config = openstack.json("software config create --group script setup")["id"]
    assert openstack.column("software config list", "id") == [config]
    openstack(f"software config delete {config}")
