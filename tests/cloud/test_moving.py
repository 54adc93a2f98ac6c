"""Moving a stack here through the Heat API, as `openstack stack adopt` does."""

import httpx
import pytest

from stackroll.api.app import create_app
from stackroll.service.gateway import Gateway
from tests.cloud.stacks import down, drift, lan, neutron, ref, resource, server, up
from tests.heat.conftest import Heat
from tests.support.templates import attr, hot, outputs
from tests.support.waiting import wait_until


def template(key_name, name="web"):
    return hot(
        {
            "net": resource("Neutron::Net"),
            "subnet": resource("Neutron::Subnet", network=ref("net"), cidr="10.9.0.0/24"),
            "router": resource("Neutron::Router"),
            "link": resource("Neutron::RouterInterface", router=ref("router"), subnet=ref("subnet")),
            "key": resource("Nova::KeyPair", name=key_name, save_private_key=True),
            "web": server(name=name, networks=[{"subnet": ref("subnet")}]),
            "disk": resource("Cinder::Volume", size=1),
            "plug": resource("Cinder::VolumeAttachment", instance_uuid=ref("web"), volume_id=ref("disk")),
        },
        outputs=outputs(address=attr("web", "first_address"), key=attr("key", "private_key")),
    )


def as_heat_exports(template, ids, **resource_data):
    resources = {
        name: {
            "name": name,
            "type": stated["type"],
            "action": "CREATE",
            "status": "COMPLETE",
            "resource_id": ids[name],
            "resource_data": resource_data.get(name, {}),
            "metadata": {},
        }
        for name, stated in template["resources"].items()
    }
    return {"action": "CREATE", "status": "COMPLETE", "template": template, "resources": resources}


def made_as_heat_would(project):
    """Each object's id as Heat records it, and the server's port, which Heat makes for a `subnet`."""
    network, compute, volumes = (
        project.api.sdk.network,
        project.api.sdk.compute,
        project.api.sdk.block_storage,
    )
    net, router, disk = network.create_network(), network.create_router(), volumes.create_volume(size=1)
    subnet = network.create_subnet(network_id=net.id, cidr="10.9.0.0/24", ip_version=4)
    network.add_interface_to_router(router, subnet.id)
    port = network.create_port(network_id=net.id)
    key = project.api.sdk.compute.post("/os-keypairs", json={"keypair": {"name": project.name}}).json()[
        "keypair"
    ]
    sources = {
        "flavor_id": compute.find_flavor("m1.tiny").id,
        "image_id": project.api.sdk.image.find_image("dummy").id,
    }
    web = compute.wait_for_server(
        compute.create_server(name="web", networks=[{"port": port.id}], **sources), interval=0.3
    )
    volumes.wait_for_status(disk, "available", interval=0.3)
    compute.create_volume_attachment(web, disk)
    wait_until(lambda: project.one("volumes")["status"] == "in-use")
    ids = {"net": net.id, "subnet": subnet.id, "router": router.id, "web": web.id, "disk": disk.id}
    ids |= {"link": f"{router.id}:subnet_id={subnet.id}", "key": project.name, "plug": disk.id}
    return ids, port, key["private_key"]


@pytest.fixture
async def heat(session):
    transport = httpx.ASGITransport(create_app(Gateway(session.engine, open_to_all=False)))
    async with httpx.AsyncClient(transport=transport, trust_env=False) as http:
        yield await Heat(session.engine, http, "default", "").caller("member")


async def adopt(heat, data, until="ADOPT_COMPLETE"):
    return await heat.create(None, adopt_stack_data=data, until=until)


async def test_a_stack_from_heat_is_adopted_handed_on_changed_and_deleted(heat, session, project):
    ids, port, private_key = made_as_heat_would(project)
    notes = {"key": {"private_key": private_key}, "web": {"internal_ports": f'[{{"id": "{port.id}"}}]'}}
    expected = {"address": port.fixed_ips[0]["ip_address"], "key": private_key}

    stack = await adopt(heat, as_heat_exports(template(project.name), ids, **notes))
    assert (await heat.outputs(stack), await drift(session)) == (expected, "")
    stack = await adopt(heat, await heat.call("DELETE", f"{stack}/abandon"))
    assert await heat.outputs(stack) == expected

    assert await up(session, template(project.name, "renamed"), allow_destroy=False) == expected
    assert (project.one("servers")["id"], project.one("servers")["name"]) == (ids["web"], "renamed")
    await down(session)
    assert project.api("GET", "compute", "/os-keypairs") == {"keypairs": []}


async def test_an_object_that_is_not_in_the_project_fails_the_adoption(heat, session, project):
    wanted = hot({"net": resource("Neutron::Net")}, outputs=outputs(name=attr("net", "name")))
    stack = await adopt(heat, as_heat_exports(wanted, {"net": "0" * 32}), until="ADOPT_FAILED")
    assert "net: it no longer exists" in (await heat.get(stack))["stack"]["stack_status_reason"]
    assert project.list("networks") == []
    await down(session)


async def test_an_adopted_rule_is_not_drift_in_its_group_and_a_later_one_is(heat, session, project):
    network = project.api.sdk.network
    group = network.create_security_group(name="web")

    def add_rule(protocol):
        return network.create_security_group_rule(
            security_group_id=group.id, direction="ingress", protocol=protocol
        ).id

    add_rule("tcp")
    ids = {"group": group.id, "rule": add_rule("icmp")}
    wanted = hot(
        {
            "group": resource("Neutron::SecurityGroup", rules=[{"protocol": "tcp"}]),
            "rule": resource("Neutron::SecurityGroupRule", security_group=ref("group"), protocol="icmp"),
        }
    )
    await adopt(heat, as_heat_exports(wanted, ids))
    assert await drift(session) == ""
    add_rule("udp")
    assert "rules" in await drift(session)
    await up(session, wanted)
    rules = network.security_group_rules(security_group_id=group.id, direction="ingress")
    assert sorted(rule.protocol for rule in rules) == ["icmp", "tcp"]
    await down(session)


async def test_an_adopted_gateway_and_association_outlive_a_change_of_their_names(heat, session, project):
    ends = lan() | {
        "port": neutron("Port", network=ref("net")),
        "router": neutron("Router"),
        "ip": neutron("FloatingIP", floating_network="public"),
        "interface": neutron("RouterInterface", router=ref("router"), subnet=ref("subnet")),
    }
    links = {
        "gateway": neutron("RouterGateway", router_id=ref("router"), network="public"),
        "link": neutron("FloatingIPAssociation", floatingip_id=ref("ip"), port_id=ref("port")),
    }

    def state():
        return project.one("routers")["external_gateway_info"], project.one("floatingips")["port_id"]

    stack = await heat.create(hot(ends | links))
    made, exported = state(), await heat.call("DELETE", f"{stack}/abandon")
    exported["resources"]["link"]["resource_id"] = "17"  # Heat gives an association the number of its row.
    await adopt(heat, exported)
    await up(session, hot(ends | {f"renamed_{name}": link for name, link in links.items()}))
    assert state() == made
    await up(session, hot(ends))
    assert state() == (None, None)
    await down(session)
