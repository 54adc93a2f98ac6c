"""Instances as the APIs show them. The scripts are real, and run on this machine."""

import json

import httpx
import pytest

from stackroll.api.app import create_app
from stackroll.service.access import Caller
from stackroll.service.gateway import Gateway
from stackroll.service.session import Session
from stackroll_schemas.inventory import InventoryFile
from tests.heat.conftest import Heat
from tests.support.engines import admin_session, settings_for
from tests.support.hosting import once
from tests.support.templates import attr, group, hot, outputs
from tests.support.waiting import free_port

INVENTORY = """
providers: {here: {resources: {VCPU: 8}, connect: local}, nowhere: {resources: {DISK_GB: 8}}}
flavors: {small: {resources: {VCPU: 1}}, unreachable: {resources: {DISK_GB: 1}}}
"""
SCRIPT = """
echo "$deploy_resource_name" >>runs
echo "the password is $password"; echo careful >&2; echo 8080 >"$heat_outputs_path.port"
exit "$code"
"""


def template(code=0, hosting="web", flavor="small"):
    inputs = {"code": code, "password": attr("secret", "value")}
    return hot(
        {
            "web": group(2, {"type": "Fleet::Server", "properties": {"flavor": flavor}}),
            "secret": {"type": "OS::Heat::RandomString"},
        },
        components={"app": {"config": SCRIPT, "inputs": inputs, "outputs": ["port"]}},
        hosting={"app": hosting},
        outputs=outputs(ports=attr("app", "port"), secret=attr("secret", "value")),
    )


@pytest.fixture
async def heat(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    async with admin_session(settings_for(tmp_path), embedded=True) as session:
        await session.inventory.load(InventoryFile(text=INVENTORY))
        transport = httpx.ASGITransport(create_app(Gateway(session.engine, open_to_all=False)))
        async with httpx.AsyncClient(transport=transport, trust_env=False) as http:
            yield await Heat(session.engine, http, "demo", "").caller("member")


async def test_both_apis_and_the_events_show_an_instance_and_its_failure_and_no_secret(heat):
    stack = await heat.create(template())
    secret, component = (await heat.outputs(stack))["secret"], await heat.nested(stack, "app")
    assert sorted(await heat.resources(component)) == ["web-0", "web-1"]
    shown = await heat.get(f"{stack}/resources/app?with_attr=port")
    assert shown["resource"]["attributes"]["port"] == ["8080", "8080"]
    shown = (await heat.get(f"{component}/resources/web-1"))["resource"]
    assert (shown["resource_status"], shown["attributes"]["exit_code"]) == ("CREATE_COMPLETE", 0)

    failed = await heat.update(stack, template=template(7, once("web")), until="UPDATE_FAILED")
    reason = "the update script exited with code 7: careful"
    assert f"app/web-0: {reason}" in failed["stack_status_reason"]
    native = {row["path"]: row for row in await heat.get("/views/stacks/app/resources")}
    assert (native["app/web-0"]["status"], native["app/web-0"]["reason"]) == ("UPDATE_FAILED", reason)
    assert native["app/web-0"]["attributes"] == {
        "port": "8080",
        "stdout": "the password is ******",
        "stderr": "careful",
        "exit_code": 7,
    }
    events = await heat.events(stack, "nested_depth=1&sort_dir=asc")
    assert [event["resource_status"] for event in events if event["resource_name"] == "web-0"] == [
        *("CREATE_IN_PROGRESS", "CREATE_COMPLETE", "UPDATE_IN_PROGRESS", "UPDATE_FAILED")
    ]
    assert secret not in json.dumps([failed["stack_status_reason"], native, events])


@pytest.mark.parametrize("hosting", ["web", once("web")])
async def test_a_stack_that_is_abandoned_and_adopted_runs_no_script_again(heat, tmp_path, hosting):
    stack = await heat.create(template(hosting=hosting))
    before, runs = await heat.outputs(stack), (tmp_path / "runs").read_text()
    data = await heat.call("DELETE", f"{stack}/abandon")
    stack = await heat.create(None, "again", adopt_stack_data=json.dumps(data), until="ADOPT_COMPLETE")
    await heat.update(stack, template=template(hosting=hosting))
    assert (await heat.outputs(stack), (tmp_path / "runs").read_text()) == (before, runs)


async def test_a_host_that_the_inventory_gives_no_way_to_is_refused(heat):
    body = {"stack_name": "app", "template": template(flavor="unreachable")}
    assert "nothing can be run on 'web/0'" in await heat.refusal("POST", "/stacks", body)


async def test_a_member_is_never_shown_a_providers_account_or_port(heat, monkeypatch):
    monkeypatch.setenv("STACKROLL_SSH_TIMEOUT", "0.1")
    port, admin = free_port(), Session(heat.engine, Caller.admin("demo"))
    connect = f"ssh://marker@127.0.0.1:{port}"
    await admin.inventory.load(InventoryFile(text=INVENTORY.replace("local", repr(connect))))
    body = template(hosting="one")
    body["resources"] |= {
        "one": {"type": "Fleet::Server", "properties": {"flavor": "small"}},
        "script": {"type": "OS::Heat::SoftwareConfig", "properties": {"group": "script", "config": "true"}},
        "run": {
            "type": "OS::Heat::SoftwareDeployment",
            "properties": {"server": {"get_resource": "one"}, "config": {"get_resource": "script"}},
        },
    }
    shown = [await heat.call("POST", "/plans", {"stack": "app", "template": body})]
    stack = await heat.create(body, until="CREATE_FAILED")
    shown += [
        await heat.get(f"{stack}/resources?nested_depth=2&with_detail=true"),
        await heat.get(f"{await heat.nested(stack, 'app')}/template"),
        await heat.call("PUT", f"{stack}/preview?show_nested=true", {"template": body}),
        await heat.get("/views/stacks/app/resource?path=one"),
        await heat.events(stack, "nested_depth=2"),
    ]
    assert "trying to reach 127.0.0.1" in (text := json.dumps(shown))
    assert ("marker" in text, f":{port}" in text) == (False, False)
