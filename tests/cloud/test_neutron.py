"""Each type through its life, judged by what Neutron shows."""

from collections import Counter

import pytest

from stackroll_workers.openstack import client
from tests.cloud.interruptions import up_despite_lost_results
from tests.cloud.stacks import down, drift, failure, fields, is_repaired, lan, named, neutron, ref, server, up
from tests.support.engines import apply
from tests.support.templates import attr, hot, outputs, simulated


async def test_a_network_and_its_subnet(session, project):
    def template(net, subnet):
        resources = lan(**subnet) | {"net": neutron("Net", **net)}
        return hot(resources, outputs=outputs(mtu=attr("net", "mtu"), gateway=attr("subnet", "gateway_ip")))

    def subnet_is():
        return fields(project.one("subnets"), "gateway_ip", "allocation_pools", "host_routes", "tags")

    assert (await up(session, template({}, {})))["gateway"] == "10.0.0.1"
    net, subnet, plain = project.one("networks"), project.one("subnets"), subnet_is()
    assert net["name"].startswith("app-net-")

    pools = [{"start": "10.0.0.10", "end": "10.0.0.20"}]
    routes = [{"destination": "10.1.0.0/16", "nexthop": "10.0.0.9"}]
    rich = template(
        {"name": "lan", "tags": ["a"], "port_security_enabled": "false", "value_specs": {"mtu": 1400}},
        {"gateway_ip": "10.0.0.254", "allocation_pools": pools, "host_routes": routes, "tags": ["b"]},
    )
    assert await up(session, rich) == {"mtu": 1400, "gateway": "10.0.0.254"}
    assert fields(project.one("networks"), "id", "name", "tags", "port_security_enabled") == [
        *(net["id"], "lan", ["a"], False)
    ]
    assert subnet_is() == ["10.0.0.254", pools, routes, ["b"]]

    project.api("PUT", "network", f"/networks/{net['id']}", network={"mtu": 1300, "name": "other"})
    project.api("DELETE", "network", f"/subnets/{subnet['id']}/tags")
    assert await is_repaired(session, "net", "subnet")
    assert fields(project.one("networks"), "id", "mtu", "name") == [net["id"], 1400, "lan"]
    assert subnet_is()[-1] == ["b"]

    await up(session, template({}, {}))
    assert (subnet_is(), project.one("networks")["port_security_enabled"]) == (plain, True)
    assert project.one("subnets")["id"] == subnet["id"]

    six = {"cidr": "FD00:0::/64", "ip_version": "6", "ipv6_address_mode": "slaac", "gateway_ip": None}
    assert (await up(session, template({"tenant_id": project.id}, six)))["gateway"] is None
    assert (project.one("networks")["id"] != net["id"], project.one("subnets")["cidr"]) == (True, "fd00::/64")
    assert not await drift(session)
    await down(session)


async def test_a_port(session, project):
    def template(**port):
        resources = lan() | {
            "group": neutron("SecurityGroup", name="web"),
            "port": neutron("Port", network_id=ref("net"), **port) | {"depends_on": "group"},
        }
        return hot(
            resources, outputs=outputs(cidr=attr("port", "subnets", 0, "cidr"), show=attr("port", "show"))
        )

    assert (await up(session, template()))["cidr"] == "10.0.0.0/24"
    first = project.one("ports")

    rich = template(
        fixed_ips=[{"subnet_id": ref("subnet"), "ip_address": "10.0.0.7"}],
        security_groups=["web"],
        allowed_address_pairs=[{"ip_address": "10.9.0.0/16"}],
        dns_name="Web",
    )
    await up(session, rich)
    port = project.one("ports")
    assert (port["id"], port["fixed_ips"][0]["ip_address"]) == (first["id"], "10.0.0.7")
    assert port["security_groups"] == [named(project, "security_groups", "web")["id"]]
    assert not await drift(session)

    moved = {"fixed_ips": [{"ip_address": "10.0.0.8"}], "security_groups": []}
    project.api("PUT", "network", f"/ports/{port['id']}", port=moved)
    assert await is_repaired(session, "port")
    assert fields(project.one("ports"), *moved) == fields(port, *moved)

    await up(session, template(port_security_enabled=False, no_fixed_ips=True))
    assert fields(project.one("ports"), "security_groups", "fixed_ips", "allowed_address_pairs") == [
        [],
        [],
        [],
    ]
    await up(session, template())
    port = project.one("ports")
    assert (port["security_groups"], len(port["fixed_ips"])) == (first["security_groups"], 1)

    await up(session, template(mac_address="FA-16-3E-00-00-01"))
    port = project.one("ports")
    assert (port["id"] != first["id"], port["mac_address"]) == (True, "fa:16:3e:00:00:01")
    await down(session)


async def test_a_replaced_port_has_its_address_again_after_a_rollback(session, project):
    def template(mac, fail):
        port = neutron("Port", network=ref("net"), mac_address=mac, fixed_ips=[{"ip_address": "10.0.0.7"}])
        return hot(lan() | {"port": port, "later": simulated(value=ref("port"), fail=fail)})

    await up(session, template("fa:16:3e:00:00:01", False))
    reply = await apply(session, template("fa:16:3e:00:00:02", True), rollback_on_failure=True)
    assert (reply.status, "later" in reply.reason) == ("failed", True)
    port = project.one("ports")
    assert (port["mac_address"], port["fixed_ips"][0]["ip_address"]) == ("fa:16:3e:00:00:01", "10.0.0.7")
    await down(session)


async def test_security_groups_and_their_rules(session, project):
    def template(*rules, description="ssh", name="web"):
        return hot(
            {
                "group": neutron("SecurityGroup", name=name, description="Mine", rules=list(rules)),
                "rule": neutron(
                    "SecurityGroupRule",
                    security_group=ref("group"),
                    port_range_min=22,
                    port_range_max=22,
                    description=description,
                ),
            }
        )

    def rules(name="web"):
        listed = named(project, "security_groups", name)["security_group_rules"]
        return {(rule["direction"], rule["protocol"], rule["port_range_min"]): rule for rule in listed}

    out, ssh = ("egress", None, None), ("ingress", "tcp", 22)
    http = {"protocol": "tcp", "port_range_min": "80", "port_range_max": 80, "remote_ip_prefix": "0.0.0.0/0"}
    rewritten = [
        {"protocol": "icmp", "ethertype": "IPv6"},
        {"protocol": 17, "port_range_min": 1, "port_range_max": 65535, "remote_mode": "remote_group_id"},
    ]
    await up(session, template(http, *rewritten))
    first = rules()
    assert (len(first), first.keys() >= {out, ssh}) == (5, True)
    assert not await drift(session)

    await up(session, template(http, {"direction": "egress", "protocol": "udp"}, description="SSH"))
    second = rules()
    assert second.keys() == {ssh, ("ingress", "tcp", 80), ("egress", "udp", None)}
    assert second["ingress", "tcp", 80]["id"] == first["ingress", "tcp", 80]["id"]
    assert second[ssh]["description"].startswith("SSH")

    stranger = {
        "security_group_id": second[ssh]["security_group_id"],
        "direction": "ingress",
        "protocol": "gre",
    }
    project.api("POST", "network", "/security-group-rules", security_group_rule=stranger)
    await up(session, template(http | {"description": "Web"}, name="www"))
    assert rules("www").keys() == {out, ssh, ("ingress", "tcp", 80), ("ingress", "gre", None)}
    assert rules("www")["ingress", "tcp", 80]["description"].startswith("Web")

    for key in (ssh, ("ingress", "tcp", 80)):
        project.api("DELETE", "network", f"/security-group-rules/{rules('www')[key]['id']}")
    assert await is_repaired(session, "group", "rule")
    assert rules("www").keys() == {out, ssh, ("ingress", "tcp", 80)}

    project.api("DELETE", "network", f"/security-groups/{stranger['security_group_id']}")
    assert await is_repaired(session, "group", "rule")
    assert rules("www").keys() == {out, ssh, ("ingress", "tcp", 80)}
    await down(session)


def routed(**resources):
    """No reference leads from the floating IP to the router, or from the ports to the subnet."""
    ports = {name: neutron("Port", network=ref("net"), name=name) for name in ("a", "b")}
    router = {
        "router": neutron("Router", external_gateway_info={"network": "public"}),
        "interface": neutron("RouterInterface", router=ref("router"), subnet=ref("subnet")),
    }
    return hot(lan() | ports | router | resources)


async def test_a_floating_ip_and_the_router_that_it_needs(session, project):
    def template(port, **others):
        return routed(ip=neutron("FloatingIP", **{"floating_network": "public", "port_id": port} | others))

    await up(session, template(ref("a")))
    first, router = project.one("floatingips"), project.one("routers")
    assert fields(first, "port_id", "router_id") == [named(project, "ports", "a")["id"], router["id"]]

    await up(session, template("b", floating_network=first["floating_network_id"]))
    assert fields(project.one("floatingips"), "id", "port_id") == [
        first["id"],
        named(project, "ports", "b")["id"],
    ]

    project.api("PUT", "network", f"/floatingips/{first['id']}", floatingip={"port_id": None})
    project.api("PUT", "network", f"/routers/{router['id']}", router={"external_gateway_info": {}})
    subnet_id = project.one("subnets")["id"]
    project.api("PUT", "network", f"/routers/{router['id']}/remove_router_interface", subnet_id=subnet_id)
    assert await is_repaired(session, "ip", "router", "interface")
    assert fields(project.one("floatingips"), "id", "router_id") == [first["id"], router["id"]]

    await up(session, template("b", value_specs={"description": "Mine"}))
    second = project.one("floatingips")
    assert (second["id"] != first["id"], second["description"].startswith("Mine")) == (True, True)
    await up(session, template("", value_specs={"description": "Mine"}))
    assert fields(project.one("floatingips"), "id", "port_id") == [second["id"], None]
    await down(session)


async def test_a_gateway_and_an_association(session, project):
    def template(ip, port, **router):
        return routed(
            router=neutron("Router", **router),
            gateway=neutron("RouterGateway", router_id=ref("router"), network_id="public"),
            one=neutron("FloatingIP", floating_network_id="public"),
            two=neutron("FloatingIP", floating_network_id="public"),
            link=neutron("FloatingIPAssociation", floatingip_id=ref(ip), port_id=ref(port))
            if port
            else simulated(),
        )

    def linked():
        return [fields(ip, "id", "port_id") for ip in project.list("floatingips") if ip["port_id"]]

    await up(session, template("one", "a"))
    [[first, port_id]], router = linked(), project.one("routers")
    assert port_id == named(project, "ports", "a")["id"]

    await up(session, template("two", "b", name="edge", tags=["t"]))
    [[second, port_id]] = linked()
    assert (second != first, port_id) == (True, named(project, "ports", "b")["id"])
    (claim,) = router["tags"]
    assert fields(project.one("routers"), "id", "name") == [router["id"], "edge"]
    assert sorted(project.one("routers")["tags"]) == [claim, "t"]

    project.api("PUT", "network", f"/floatingips/{second}", floatingip={"port_id": None})
    project.api("PUT", "network", f"/routers/{router['id']}", router={"external_gateway_info": {}})
    assert await is_repaired(session, "link", "gateway")
    assert linked() == [[second, port_id]]

    await up(session, template("two", None))
    assert linked() == []
    await up(session, template("two", "a", tenant_id=project.id))
    replacement = project.one("routers")
    assert (replacement["id"] != router["id"], bool(replacement["external_gateway_info"])) == (True, True)
    assert len(linked()) == 1
    await down(session)


async def test_a_router_that_cannot_be_replaced_is_rolled_back_to(session, project, monkeypatch):
    def template(network, **router):
        return routed(
            router=neutron("Router", **router),
            gateway=neutron("RouterGateway", router_id=ref("router"), network=network),
            ip=neutron("FloatingIP", floating_network="public", port_id=ref("a")),
        )

    await up(session, template("public"))
    router, ip = project.one("routers"), project.one("floatingips")
    await up(session, template(ip["floating_network_id"]))  # Another spelling, and so the same gateway.
    assert project.one("routers")["external_gateway_info"] == router["external_gateway_info"]

    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0)
    reason = await failure(session, template("public", tenant_id=project.id), rollback_on_failure=True)
    assert "required by one or more floating IPs" in reason
    assert project.one("routers")["id"] == project.one("floatingips")["router_id"] == router["id"]
    assert not await drift(session)
    await down(session)


@pytest.mark.parametrize("role", ["admin"])
async def test_a_gateway_moves_to_another_network_and_back_in_a_rollback(session, project):
    def template(network, fail=False):
        outside = neutron("ProviderNet", network_type="vlan", shared=False, router_external=True)
        gateway = neutron("RouterGateway", router_id=ref("router"), network=network)
        later = simulated(value=ref("gateway"), fail=fail)
        return hot(lan() | {"net": outside, "router": neutron("Router"), "gateway": gateway, "later": later})

    def gateway_subnets():
        addresses = project.one("routers")["external_gateway_info"]["external_fixed_ips"]
        return [address["subnet_id"] for address in addresses]

    await up(session, template(ref("net")))
    assert gateway_subnets() == [project.one("subnets")["id"]]
    assert "later" in await failure(session, template("public", fail=True), rollback_on_failure=True)
    assert gateway_subnets() == [project.one("subnets")["id"]]
    await up(session, template("public"))
    assert project.one("subnets")["id"] not in gateway_subnets()
    await down(session)


async def test_a_port_that_a_server_has_is_replaced(session, project):
    def template(mac):
        port = neutron("Port", network=ref("net"), mac_address=mac, fixed_ips=[{"ip_address": "10.0.0.7"}])
        return hot(lan() | {"port": port, "server": server(networks=[{"port": ref("port")}])})

    await up(session, template("fa:16:3e:00:00:01"))
    first = project.one("servers")
    await up(session, template("fa:16:3e:00:00:02"))
    assert fields(project.one("ports"), "device_id", "mac_address") == [first["id"], "fa:16:3e:00:00:02"]
    await down(session)


async def test_an_interface_that_was_there_before_is_neither_taken_nor_deleted(session, project):
    base = lan(name="lan") | {"router": neutron("Router", name="edge")}
    port = neutron("Port", network=ref("net"))
    await up(
        session,
        hot(
            base | {"port": port, "in": neutron("RouterInterface", router_id=ref("router"), port=ref("port"))}
        ),
    )
    assert project.one("ports")["device_id"] == project.one("routers")["id"]

    reply = await apply(
        session, hot({"in": neutron("RouterInterface", router="edge", subnet="lan")}), "other"
    )
    assert "has this interface already" in reply.reason
    assert (await apply(session, hot(), "other")).status == "completed"
    assert project.one("ports")["device_id"] == project.one("routers")["id"]
    await down(session)


async def test_a_trunk(session, project):
    def template(parent, vlans, **trunk):
        ports = {name: neutron("Port", network=ref("net"), name=name) for name in "abcd"}
        sub_ports = [
            {"port": ref(name), "segmentation_type": "vlan", "segmentation_id": vlan}
            for name, vlan in vlans.items()
        ]
        trunk = neutron("Trunk", port=ref(parent), sub_ports=sub_ports, **trunk)
        return hot(
            {"net": neutron("Net"), **ports, "trunk": trunk}, outputs=outputs(port=attr("trunk", "port_id"))
        )

    def carried():
        names = {port["id"]: port["name"] for port in project.list("ports")}
        return {
            names[each["port_id"]]: each["segmentation_id"] for each in project.one("trunks")["sub_ports"]
        }

    made = await up(session, template("a", {"b": 1}, admin_state_up=False))
    first = project.one("trunks")
    assert (made["port"], carried()) == (named(project, "ports", "a")["id"], {"b": 1})

    path, d = f"/trunks/{first['id']}", named(project, "ports", "d")["id"]
    stranger = {"port_id": d, "segmentation_type": "vlan", "segmentation_id": 9}
    project.api("PUT", "network", path, trunk={"admin_state_up": True})
    project.api("PUT", "network", f"{path}/add_subports", sub_ports=[stranger])
    project.api("PUT", "network", path, trunk={"admin_state_up": False})
    await up(session, template("a", {"b": 2, "c": 1}, admin_state_up=False, name="t"))
    assert fields(project.one("trunks"), "id", "name", "admin_state_up") == [first["id"], "t", False]
    assert carried() == {"b": 2, "c": 1, "d": 9}

    await up(session, template("d", {"b": 2}))
    second = project.one("trunks")
    assert (second["id"] != first["id"], carried()) == (True, {"b": 2})

    project.api("PUT", "network", f"/trunks/{second['id']}/remove_subports", sub_ports=second["sub_ports"])
    assert await is_repaired(session, "trunk")
    assert carried() == {"b": 2}
    await down(session)


@pytest.mark.parametrize("role", ["admin"])
async def test_a_provider_network_and_a_policy(session, project):
    def template(kbps, owner=None, limited=True, **provider):
        return hot(
            {
                "policy": neutron("QoSPolicy", description=f"{kbps}", tenant_id=owner),
                "limit": neutron("QoSBandwidthLimitRule", policy=ref("policy"), max_kbps=kbps),
                "net": neutron(
                    "ProviderNet",
                    shared=False,
                    network_type="vlan",
                    physical_network="physnet1",
                    tenant_id=owner,
                    **provider,
                ),
                "port": neutron("Port", network=ref("net"), qos_policy=ref("policy") if limited else None),
            },
            outputs=outputs(vlan=attr("net", "segments", 0, "segmentation_id")),
        )

    def limit():
        (rule,) = project.one("policies")["rules"]
        return rule

    made = await up(session, template(100))
    policy, net, rule = project.one("policies"), project.one("networks"), limit()
    assert (made["vlan"], project.one("ports")["qos_policy_id"]) == (
        net["provider:segmentation_id"],
        policy["id"],
    )

    await up(session, template(200, limited=False, name="vlan"))
    assert (fields(limit(), "id", "max_kbps"), project.one("ports")["qos_policy_id"]) == (
        [rule["id"], 200],
        None,
    )
    assert fields(project.one("networks"), "id", "name") == [net["id"], "vlan"]
    assert project.one("policies")["description"].startswith("200")

    path = f"/qos/policies/{policy['id']}"
    project.api(
        "PUT", "network", f"{path}/bandwidth_limit_rules/{rule['id']}", bandwidth_limit_rule={"max_kbps": 1}
    )
    project.api("PUT", "network", path, policy={"description": "other"})
    project.api("PUT", "network", f"/networks/{net['id']}", network={"admin_state_up": False})
    assert await is_repaired(session, "limit", "policy", "net")
    assert (limit()["max_kbps"], project.one("networks")["admin_state_up"]) == (200, True)

    await up(session, template(200, owner=project.id))
    assert {project.one("policies")["id"], project.one("networks")["id"]}.isdisjoint(
        {policy["id"], net["id"]}
    )
    assert limit()["id"] != rule["id"]
    await down(session)


@pytest.mark.parametrize("role", ["admin"])
async def test_a_retry_finds_what_an_earlier_attempt_made(session, project, monkeypatch):
    template = routed(
        router=neutron("Router", value_specs={"description": "Mine"}, tags=["t"]),
        gateway=neutron("RouterGateway", router_id=ref("router"), network="public"),
        ip=neutron("FloatingIP", floating_network="public"),
        link=neutron("FloatingIPAssociation", floatingip_id=ref("ip"), port_id=ref("a")),
        trunk=neutron("Trunk", port=ref("b")),
        group=neutron("SecurityGroup", name="web", description="Mine", rules=[{"direction": "egress"}]),
        rule=neutron("SecurityGroupRule", security_group=ref("group")),
        vlan=neutron("ProviderNet", network_type="vlan", shared=False),
        policy=neutron("QoSPolicy"),
        limit=neutron("QoSBandwidthLimitRule", policy=ref("policy"), max_kbps=1),
    )
    await up_despite_lost_results(session, template, monkeypatch)
    outside = ("network:router_gateway", "network:floatingip")
    assert Counter(kind for kind, item in project.leftovers() if item.get("device_owner") not in outside) == {
        **dict.fromkeys(("subnets", "routers", "floatingips", "trunks", "security_groups", "policies"), 1),
        "networks": 2,
        "ports": 3,
    }
    assert len(named(project, "security_groups", "web")["security_group_rules"]) == 2
    assert not await drift(session)
    await down(session)
