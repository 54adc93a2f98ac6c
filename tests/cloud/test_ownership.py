"""A stack undoes the links that it made, and no others. The stack `app` holds their ends."""

from tests.cloud.stacks import down, drift, lan, named, neutron, ref, resource, server, up
from tests.support.engines import apply
from tests.support.templates import hot


async def other_stack(session, **resources):
    reply = await apply(session, hot(resources), "other")
    return reply.reason if reply.status != "completed" else ""


async def test_an_attachment(session, project):
    def ends(**metadata):
        return {"s": server(name="s"), "v": resource("Cinder::Volume", name="v", size=1, metadata=metadata)}

    def attachments():
        return [entry["attachment_id"] for entry in project.one("volumes")["attachments"]]

    link = resource("Cinder::VolumeAttachment", instance_uuid=ref("s"), volume_id=ref("v"))
    await up(session, hot(ends() | {"link": link}))
    (made,) = attachments()

    by_name = resource("Cinder::VolumeAttachment", instance_uuid="s", volume_id="v")
    assert "has the volume 'v' already" in await other_stack(session, link=by_name)
    assert not await other_stack(session)
    assert attachments() == [made]

    await up(session, hot(ends(a="1") | {"renamed": link}))
    assert (attachments(), await drift(session)) == ([made], "")
    await up(session, hot(ends()))
    assert (attachments(), list(project.one("volumes")["metadata"])) == ([], ["stackroll"])
    await down(session)


async def test_a_gateway_a_floating_ip_and_a_rule(session, project):
    ends = lan() | {
        "port": neutron("Port", network=ref("net"), name="port"),
        "router": neutron("Router", name="edge"),
        "ip": neutron("FloatingIP", floating_network="public"),
        "group": neutron("SecurityGroup", name="web", rules=[{"protocol": "tcp"}]),
    }
    links = {
        "interface": neutron("RouterInterface", router=ref("router"), subnet=ref("subnet")),
        "gateway": neutron("RouterGateway", router_id=ref("router"), network="public"),
        "link": neutron("FloatingIPAssociation", floatingip_id=ref("ip"), port_id=ref("port")),
    }

    def state():
        rules = named(project, "security_groups", "web")["security_group_rules"]
        gateway, port = project.one("routers")["external_gateway_info"], project.one("floatingips")["port_id"]
        return gateway, port, sorted(rule["id"] for rule in rules)

    await up(session, hot(ends | links))
    made, ip = state(), project.one("floatingips")["id"]
    assert all(made)

    assert not await other_stack(
        session,
        gateway=neutron("RouterGateway", router_id="edge", network="public"),
        link=neutron("FloatingIPAssociation", floatingip_id=ip, port_id="port"),
        server=server(networks=[{"port": "port", "floating_ip": ip}]),
    )
    rule = neutron("SecurityGroupRule", security_group="web")
    assert not await other_stack(session)
    assert "already exists" in await other_stack(session, rule=rule)
    assert not await other_stack(session)
    assert state() == made

    await up(session, hot(ends | {f"renamed_{name}": link for name, link in links.items()}))
    assert (state(), await drift(session)) == (made, "")
    await up(session, hot(ends))
    assert state()[:2] == (None, None)
    assert [project.one(kind)["tags"] for kind in ("routers", "floatingips", "subnets")] == [[], [], []]
    await down(session)


async def test_a_rule_that_was_copied_to_another_group(session, project):
    rule = neutron("SecurityGroupRule", security_group=ref("group"), protocol="icmp")
    await up(session, hot({"group": neutron("SecurityGroup", name="web"), "rule": rule}))
    (ours,) = (r for r in named(project, "security_groups", "web")["security_group_rules"] if r["protocol"])
    network = project.api.sdk.network
    clone = network.create_security_group(name="clone")
    copy = network.create_security_group_rule(
        security_group_id=clone.id, **{key: ours[key] for key in ("direction", "protocol", "description")}
    )
    await down(session)
    assert network.find_security_group_rule(copy.id)
    network.delete_security_group(clone)
