"""Against Octavia's own API and worker, whose no-op drivers carry no traffic."""

import pytest

from tests.cloud.interruptions import up_despite_lost_results
from tests.cloud.octavia import running_octavia
from tests.cloud.stacks import down, drift, fields, is_repaired, lan, neutron, ref, resource, up
from tests.support.templates import attr, group, hot, outputs

KINDS = ("loadbalancers", "listeners", "pools", "healthmonitors")


@pytest.fixture(scope="module", autouse=True)
def _service(site, tmp_path_factory):
    with running_octavia(site, tmp_path_factory.mktemp("octavia")):
        yield


class Octavia:
    def __init__(self, project):
        self._project, self._sdk = project, project.api.sdk.load_balancer

    def __call__(self, method, path, **body):
        return self._project.api(method, "load_balancer", f"/lbaas/{path}", **body)

    def one(self, kind):
        (only,) = self("GET", kind)[kind]
        return only

    def members(self):
        return {each.address: each for each in self._sdk.members(self.one("pools")["id"])}

    def ids(self):
        return [*(self.one(kind)["id"] for kind in KINDS), *(each.id for each in self.members().values())]

    def tamper(self, method, path, **body):
        self(method, path, **body)
        self._sdk.wait_for_load_balancer(self.one("loadbalancers")["id"], interval=0.1)


@pytest.fixture
def octavia(project):
    yield (octavia := Octavia(project))
    assert [octavia("GET", kind)[kind] for kind in KINDS] == [[]] * len(KINDS)


def template(balancer=(), listener=(), pool=(), member=(), monitor=(), count=3):
    def part(kind, changes, **properties):
        return resource(f"Octavia::{kind}", **properties | dict(changes))

    member = part("PoolMember", member, pool=ref("pool"), address="10.0.0.1%index%", protocol_port=80)
    resources = {
        "balancer": part("LoadBalancer", balancer, vip_subnet=ref("subnet")),
        "listener": part(
            "Listener", listener, loadbalancer=ref("balancer"), protocol="HTTP", protocol_port=80
        ),
        "pool": part("Pool", pool, listener=ref("listener"), protocol="HTTP", lb_algorithm="ROUND_ROBIN"),
        "members": group(count, member),
        "monitor": part(
            "HealthMonitor", monitor, pool=ref("pool"), type="HTTP", delay=5, timeout=3, max_retries=2
        ),
        "router": neutron("Router", external_gateway_info={"network": "public"}),
        "interface": neutron("RouterInterface", router=ref("router"), subnet=ref("subnet")),
        "ip": neutron("FloatingIP", floating_network="public", port_id=attr("balancer", "vip_port_id")),
    }
    return hot(lan() | resources, outputs=outputs(address=attr("balancer", "vip_address")))


async def test_a_load_balancer_changes_in_place_and_is_repaired(session, project, octavia):
    made = await up(session, template())
    ids = octavia.ids()
    assert made["address"] == project.one("floatingips")["fixed_ip_address"]
    assert sorted(octavia.members()) == ["10.0.0.10", "10.0.0.11", "10.0.0.12"]

    def state():
        return [
            octavia.one("loadbalancers")["description"],
            fields(octavia.one("listeners"), "connection_limit", "allowed_cidrs"),
            (octavia.one("pools")["session_persistence"] or {}).get("cookie_name"),
            octavia.members()["10.0.0.11"].weight,
            fields(octavia.one("healthmonitors"), "delay", "url_path"),
        ]

    plain = state()
    rich = template(
        balancer={"description": "Web"},
        listener={"connection_limit": 9, "allowed_cidrs": ["10.0.0.0/8"]},
        pool={"session_persistence": {"type": "APP_COOKIE", "cookie_name": "id"}},
        member={"weight": 7, "tags": ["a"]},
        monitor={"delay": 9, "url_path": "/health"},
    )
    await up(session, rich)
    assert (state(), octavia.ids()) == (["Web", [9, ["10.0.0.0/8"]], "id", 7, [9, "/health"]], ids)
    assert not await drift(session)

    balancer, listener, pool, monitor = ids[:4]
    octavia.tamper("PUT", f"loadbalancers/{balancer}", loadbalancer={"description": "Other"})
    octavia.tamper("PUT", f"listeners/{listener}", listener={"connection_limit": 1})
    octavia.tamper("PUT", f"pools/{pool}", pool={"session_persistence": None})
    octavia.tamper("DELETE", f"pools/{pool}/members/{octavia.members()['10.0.0.11'].id}")
    octavia.tamper("PUT", f"healthmonitors/{monitor}", healthmonitor={"delay": 4})
    assert await is_repaired(session, "balancer", "listener", "pool", "members/1", "monitor")
    assert state() == ["Web", [9, ["10.0.0.0/8"]], "id", 7, [9, "/health"]]

    await up(session, template())
    assert state() == plain
    await down(session)


async def test_each_part_of_a_load_balancer_is_replaced(session, project, octavia):
    """All but the load balancer hold something that Octavia gives only once."""
    # Neutron would choose the address at random, and now and then the one that the replacement names.
    changes = {"count": 1, "balancer": {"vip_address": "10.0.0.100"}}
    await up(session, template(**changes))
    ip = project.one("floatingips")["id"]
    for change, kept in [
        ({"member": {"monitor_port": 81}, "monitor": {"type": "PING"}}, 3),
        ({"pool": {"protocol": "PROXY"}}, 2),
        ({"listener": {"protocol": "TCP"}}, 1),
        ({"balancer": {"vip_address": "10.0.0.200"}}, 0),
    ]:
        before, changes = octavia.ids(), changes | change
        await up(session, template(**changes))
        assert set(octavia.ids()) & set(before) == set(before[:kept]), change
    assert fields(project.one("floatingips"), "id", "fixed_ip_address") == [ip, "10.0.0.200"]
    await down(session)


async def test_a_retry_finds_what_an_earlier_attempt_made(session, octavia, monkeypatch):
    await up_despite_lost_results(session, template(count=1), monkeypatch)
    assert len(octavia.ids()) == len(KINDS) + 1
    await down(session)
