import base64
import email
import json
from dataclasses import replace

import pytest

from stackroll.service.session import Session
from stackroll_schemas.jobs import SuspendJob
from stackroll_schemas.values import MASK
from tests.cloud.stacks import down, drift, failure, fields, is_repaired, ref, resource, server, up, user_data
from tests.support.engines import run
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import wait_until


@pytest.fixture
def blue(project):
    with project.network("blue") as network_id:
        yield network_id


@pytest.fixture
def green(project):
    with project.network("green", "10.0.1.0/24") as network_id:
        yield network_id


@pytest.fixture
def huge(project):
    """A flavor that fits on no host."""
    flavor = {
        "name": project.name,
        "vcpus": 1,
        "ram": 512,
        "disk": 1 << 30,
        "os-flavor-access:is_public": False,
    }
    path = f"/flavors/{project.admin('POST', 'compute', '/flavors', flavor=flavor)['flavor']['id']}"
    project.admin("POST", "compute", f"{path}/action", addTenantAccess={"tenant": project.id})
    yield project.name
    project.admin("DELETE", "compute", path)


def act(project, found, action, arguments, status):
    project.api("POST", "compute", f"/servers/{found['id']}/action", **{action: arguments})
    wait_until(lambda: project.one("servers")["status"] == status, status)


def image_name(project, found):
    return project.api("GET", "image", f"/images/{found['image']['id']}")["name"]


def parts(text):
    message = email.message_from_string(text)
    return {part.get_filename(): part.get_payload(decode=True).decode() for part in message.get_payload()}


async def test_a_server_is_changed_in_place_checked_and_replaced(session, project, blue):
    def stack(**properties):
        values = outputs(ip=attr("s", "networks", "blue", 0), port=attr("s", "addresses", blue, 0, "port"))
        return hot({"s": server(networks=[{"uuid": "blue"}], **properties)}, outputs=values)

    given = await up(session, stack(name="one", metadata={"a": "1", "b": [2]}, tags=["x"]))
    first, port = project.one("servers"), project.one("ports")
    assert (first["name"], first["status"], first["metadata"]) == ("one", "ACTIVE", {"a": "1", "b": "[2]"})
    assert given == {"ip": port["fixed_ips"][0]["ip_address"], "port": port["id"]}

    changed = {"name": "two", "metadata": {"c": "3"}, "tags": ["y"], "flavor": "m1.small", "image": "dummy2"}
    assert await up(session, stack(**changed)) == given
    second = project.one("servers")
    assert (second["id"], second["name"], second["status"]) == (first["id"], "two", "ACTIVE")
    assert (second["flavor"]["original_name"], image_name(project, second)) == ("m1.small", "dummy2")
    assert (second["metadata"], {"x", "y"} & set(second["tags"])) == ({"c": "3"}, {"y"})

    assert not await drift(session)
    project.api("PUT", "compute", f"/servers/{first['id']}/metadata", metadata={"c": "4"})
    project.api("PUT", "compute", f"/servers/{first['id']}", server={"name": "other"})
    act(project, first, "rebuild", {"imageRef": first["image"]["id"]}, "ACTIVE")
    await up(session, stack(**(changed := changed | {"tags": ["z"]})))  # It neither repairs nor hides drift.
    assert "image, name, metadata" in await drift(session)
    assert await is_repaired(session, "s")
    repaired = project.one("servers")
    assert fields(repaired, "id", "name", "metadata", "image") == fields(
        second, "id", "name", "metadata", "image"
    )

    await up(session, stack(**changed, user_data="#!/bin/sh"))
    assert project.one("servers")["id"] != first["id"]
    assert project.one("ports")["id"] != port["id"]
    await down(session)


async def test_user_data_in_each_format(session, project):
    script = "#!/bin/sh\necho é\n"
    resources = {
        "config": resource("Heat::SoftwareConfig", config=script),
        "raw": server(name="raw", user_data=ref("config"), user_data_format="RAW"),
        "tools": server(name="tools", user_data=script, admin_user="ec2-user") | {"metadata": {"k": "v"}},
        "agent": server(name="agent", user_data=ref("config"), user_data_format="SOFTWARE_CONFIG"),
    }
    await up(session, hot(resources))
    data = {found["name"]: user_data(project, found) for found in project.list("servers")}
    assert data["raw"] == parts(data["tools"])["cfn-userdata"] == parts(data["agent"])["user-data"] == script
    assert json.loads(parts(data["tools"])["cfn-init-data"]) == {"k": "v"}
    assert 'user: "ec2-user"' in parts(data["tools"])["admin-user"]
    await down(session)


async def test_the_policies_decide_what_a_change_does(session, project):
    async def change(**properties):
        await up(session, hot({"s": server(user_data_format="RAW", **properties)}))
        found = project.one("servers")
        return found["id"], user_data(project, found)

    first, _ = await change(user_data="one")
    assert await change(user_data="two", user_data_update_policy="IGNORE") == (first, "one")
    assert await change(user_data="three", user_data_update_policy="REBUILD") == (first, "three")
    second, _ = await change(user_data="three", image="dummy2", image_update_policy="REPLACE")
    assert second != first
    await down(session)


async def test_interfaces_come_and_go_and_those_that_stay_keep_their_ports(session, project, blue, green):
    async def connect(*networks):
        await up(session, hot({"s": server(networks=list(networks))}))
        attached = [
            port for port in project.list("ports") if port["device_id"] == project.one("servers")["id"]
        ]
        return {port["fixed_ips"][0]["ip_address"]: port for port in attached}

    address = "10.0.0.5"  # Neutron would choose at random, and now and then the one that is named below.
    port = {"network_id": blue, "name": "given", "fixed_ips": [{"ip_address": address}]}
    given = project.api("POST", "network", "/ports", port=port)["port"]
    stays = {"subnet": "blue", "fixed_ip": "10.0.0.250"}
    first = await connect(stays, {"port": "given"}, {"network": "green", "fixed_ip": "10.0.1.9"})
    assert first.keys() == {"10.0.0.250", address, "10.0.1.9"}

    pairs = {"allowed_address_pairs": [{"ip_address": "10.9.0.1"}]}
    second = await connect(stays | {"port_extra_properties": pairs}, {"network": "blue"})
    assert (len(second), address in second, len(project.list("ports"))) == (2, False, 3)
    assert second["10.0.0.250"]["id"] == first["10.0.0.250"]["id"]
    assert second["10.0.0.250"]["allowed_address_pairs"][0]["ip_address"] == "10.9.0.1"

    assert not await drift(session)
    project.admin("DELETE", "network", f"/ports/{second['10.0.0.250']['id']}")
    # Neutron tells Nova a moment later, and Nova then rewrites its list of the server's addresses.
    wait_until(lambda: "10.0.0.250" not in str(project.one("servers")["addresses"]), "Nova", pause=0.2)
    assert await is_repaired(session, "s")
    assert "10.0.0.250" in str(project.one("servers")["addresses"])
    await down(session)
    assert project.one("ports")["id"] == given["id"]
    project.api("DELETE", "network", f"/ports/{given['id']}")


async def test_a_replacement_takes_over_a_fixed_address(session, project, blue):
    for data in ("one", "two"):
        await up(
            session, hot({"s": server(networks=[{"network": blue, "fixed_ip": "10.0.0.9"}], user_data=data)})
        )
    assert parts(user_data(project, project.one("servers")))["cfn-userdata"] == "two"
    assert project.one("ports")["fixed_ips"][0]["ip_address"] == "10.0.0.9"
    await down(session)


async def test_a_server_that_lands_in_error_is_deleted_with_its_ports(session, project, blue, huge):
    networks = [{"subnet": "blue"}, {"network": "blue"}]
    reason = await failure(session, hot({"s": server(networks=networks, flavor=huge)}))
    assert "went to status ERROR: No valid host" in reason
    assert (project.one("servers")["status"], len(project.list("ports"))) == ("ERROR", 1)
    await down(session)
    assert project.list("ports") == []


async def test_a_stopped_server_is_reported_and_a_suspended_one_resumes(session, project):
    await up(session, hot({"s": server(networks=[])}))
    await run(session, SuspendJob(stack="app", action="suspend"))
    assert project.one("servers")["status"] == "SUSPENDED"
    await run(session, SuspendJob(stack="app", action="unsuspend"))
    assert project.one("servers")["status"] == "ACTIVE"
    act(project, project.one("servers"), "os-stop", None, "SHUTOFF")
    assert "its status is SHUTOFF" in await drift(session)
    await down(session)


async def test_a_refused_resize_keeps_the_server(session, project, huge):
    project.admin("PUT", "compute", f"/os-quota-sets/{project.id}", quota_set={"ram": 600})
    await up(session, hot({"s": server()}))
    first = project.one("servers")["id"]
    assert "quota is used up" in await failure(session, hot({"s": server(flavor="m1.small")}))
    assert "could not resize the server" in await failure(session, hot({"s": server(flavor=huge)}))
    await up(session, hot({"s": server()}))
    assert project.one("servers")["id"] == first
    await down(session)


async def test_a_name_must_be_that_of_just_one_object(session, project, blue):
    with project.network("blue"):
        reason = await failure(session, hot({"s": server(networks=[{"network": "blue"}])}))
        assert "more than one network is named 'blue'" in reason
    for name in ("in:dummy,dummy2", "../images", "dummy&limit=1"):
        assert f"there is no image {name!r}" in await failure(session, hot({"s": server(image=name)}))
    await down(session)


async def test_a_floating_ip_and_security_groups_reach_the_servers_ports(session, project):
    def stack(**interface):
        resources = {
            "net": resource("Neutron::Net"),
            "subnet": resource("Neutron::Subnet", network=ref("net"), cidr="10.0.0.0/24"),
            "router": resource("Neutron::Router", external_gateway_info={"network": "public"}),
            "link": resource("Neutron::RouterInterface", router=ref("router"), subnet=ref("subnet")),
            "ip": resource("Neutron::FloatingIP", floating_network="public"),
            "web": resource("Neutron::SecurityGroup", name="web"),
            "s": server(
                networks=[{"network": ref("net"), **interface}, {"subnet": ref("subnet")}],
                security_groups=[ref("web")],
            ),
        }
        return hot(resources, outputs=outputs(addresses=attr("s", "networks", ref("net"))))

    given = await up(session, stack(floating_ip=ref("ip")))
    floating = project.one("floatingips")
    assert given["addresses"][:2] == [floating["fixed_ip_address"], floating["floating_ip_address"]]
    (web,) = [group["id"] for group in project.list("security_groups") if group["name"] == "web"]
    ports = [port for port in project.list("ports") if port["device_owner"].startswith("compute:")]
    assert [port["security_groups"] for port in ports] == [[web], [web]]

    assert await up(session, stack()) == {"addresses": given["addresses"][::2]}
    assert project.one("floatingips")["port_id"] is None
    await down(session)


async def test_a_port_that_something_else_attached_outlasts_a_change_of_networks(
    session, project, blue, green
):
    await up(session, hot({"s": server(networks=[{"network": "green"}])}))
    foreign = project.api("POST", "network", "/ports", port={"network_id": blue})["port"]["id"]
    path = f"/servers/{project.one('servers')['id']}/os-interface"
    project.api("POST", "compute", path, interfaceAttachment={"port_id": foreign})
    for networks, count in (([{"network": "blue"}], 2), ([{"allocate_network": "none"}], 1)):
        await up(session, hot({"s": server(networks=networks)}))
        attached = [entry["port_id"] for entry in project.api("GET", "compute", path)["interfaceAttachments"]]
        assert (foreign in attached, len(attached), len(project.list("ports"))) == (True, count, count)
    await down(session)
    project.api("DELETE", "network", f"/ports/{foreign}")


async def test_the_rarer_properties_reach_nova(session, project, blue):
    def stack(password):
        settings = {
            "availability_zone": "rack-b",
            "scheduler_hints": {"group": ref("g")},
            "config_drive": True,
            "diskConfig": "AUTO",
            "admin_pass": password,
            "personality": {"/etc/motd": "hello"},
            "networks": [{"network": "blue", "tag": "front"}],
            "block_device_mapping_v2": [
                {"volume_id": ref("v"), "boot_index": -1, "delete_on_termination": True}
            ],
        }
        return hot(
            {
                "g": resource("Nova::ServerGroup"),
                "v": resource("Cinder::Volume", size=1),
                "s": server(**settings),
            }
        )

    await up(session, stack("first-password"))
    found = project.one("servers")
    assert fields(found, "OS-EXT-AZ:availability_zone", "OS-DCF:diskConfig") == ["rack-b", "AUTO"]
    assert project.one("server_groups")["members"] == [found["id"]]
    path = f"/servers/{found['id']}"
    assert project.api("GET", "compute", path)["server"]["config_drive"] == "True"
    assert project.api("GET", "compute", f"{path}/os-interface")["interfaceAttachments"][0]["tag"] == "front"
    attached = project.api.sdk.compute.get(f"{path}/os-volume_attachments", microversion="2.79").json()
    assert [entry["delete_on_termination"] for entry in attached["volumeAttachments"]] == [True]
    await up(session, stack("second-password"))
    assert (
        project.api("GET", "compute", f"{path}/os-instance-actions")["instanceActions"][0]["action"]
        == "changePassword"
    )
    await down(session)


async def test_an_update_that_finds_the_server_gone_fails_and_the_next_replaces_it(session, project):
    await up(session, hot({"s": server(name="one")}))
    project.api.sdk.delete_server("one", wait=True)
    assert "no longer exists" in await failure(session, hot({"s": server(name="two")}))
    await up(session, hot({"s": server(name="two")}))
    assert project.one("servers")["name"] == "two"
    await down(session)


async def test_a_server_in_error_is_mended_by_a_rebuild_or_else_replaced(session, project):
    def break_it():
        found = project.one("servers")
        project.admin(
            "POST", "compute", f"/servers/{found['id']}/action", **{"os-resetState": {"state": "error"}}
        )
        return found["id"]

    await up(session, hot({"s": server()}))
    first = break_it()
    await up(session, mended := hot({"s": server(image="dummy2")}))
    assert fields(project.one("servers"), "id", "status") == [first, "ACTIVE"]

    break_it()
    mended["resources"]["s"]["properties"]["metadata"] = {"a": "b"}
    for _ in range(2):
        assert "vm_state error" in await failure(session, mended)
    await up(session, mended)
    assert project.one("servers")["id"] != first
    await down(session)


@pytest.mark.parametrize("role", ["admin"])
async def test_a_secret_is_in_no_event_and_no_readers_view_though_nova_repeats_it(session, project):
    secret, hidden = "marker of a  secret", {"get_param": "secret"}
    parameters = {"secret": {"type": "string", "hidden": True, "default": secret}}
    settings = {"user_data": hidden, "user_data_format": "RAW", "admin_pass": hidden}
    template = hot({"s": server(**settings, metadata={"a": hidden})}, parameters=parameters)
    await up(session, template | {"outputs": outputs(all=attr("s"))})
    seen = (await Session(session.engine, replace(session.caller, role="reader")).outputs("app")).values[
        "all"
    ]
    assert seen["show"]["metadata"] == {"a": MASK}

    too_long = {"a": {"list_join": ["", [hidden, "x" * 300]]}}
    reason = await failure(session, hot({"s": server(**settings, metadata=too_long)}, parameters=parameters))
    assert MASK in reason
    told = "".join(
        [reason, json.dumps(seen), *[event.model_dump_json() async for event in session.events("app")]]
    )
    assert ("marker" in told, base64.b64encode(secret.encode()).decode() in told) == (False, False)
    await down(session)
