from graphlib import TopologicalSorter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stackroll.converge.references import References, reachable
from stackroll.template.orderings import LANES, link
from stackroll_schemas.sources import Source
from tests.cloud.stacks import lan, neutron, ref, server
from tests.support.bench import CATALOG, Bench, Thing
from tests.support.language import scope_of
from tests.support.templates import attr, group, hot, thing

NEEDS = [("a", None), ("b", None), ("c", None)]


@st.composite
def situations(draw):
    names = draw(st.permutations([f"r{number}" for number in range(draw(st.integers(1, 2 * LANES + 4)))]))
    needs = {
        name: draw(st.lists(st.sampled_from(names[:index]), max_size=2, unique=True)) if index else []
        for index, name in enumerate(names)
    }
    some = st.lists(st.sampled_from(NEEDS), max_size=1)
    return dict(sorted(needs.items())), {n: draw(some) for n in names}, {n: draw(some) for n in names}


@given(situations())
def test_no_cycle_is_made_and_only_an_ordering_on_a_cycle_is_dropped(situation):
    needs, prepared, followed = situation
    added = link(needs, prepared, followed)
    result = {name: [*needs[name], *added.get(name, ())] for name in needs}
    TopologicalSorter(result).prepare()
    hidden = {n: [other for other in needs if set(followed[n]) & set(prepared[other])] for n in needs}
    for name, others in hidden.items():
        for other in others:
            on_a_cycle = name in reachable([other], lambda n: [*needs[n], *hidden[n]])
            assert on_a_cycle or other in reachable([name], result.get)


def test_edges_grow_with_the_resources_and_not_with_their_pairs():
    subnets, ports = ([f"{kind}{number}" for number in range(500)] for kind in ("subnet", "port"))
    needs = {name: [] for name in ports + subnets}
    added = link(needs, dict.fromkeys(subnets, NEEDS[:1]), dict.fromkeys(ports, NEEDS[:1]))
    assert sum(map(len, added.values())) <= LANES * len(needs)
    assert set(reachable(["port7"], lambda name: added.get(name, ()))) == {"port7", *subnets}


def scope_with(**resources):
    return scope_of(Source(template=hot(lan() | resources)))


@pytest.mark.parametrize(
    "user",
    [
        neutron("Port", network=ref("net")),
        neutron("Router", external_gateway_info={"network": ref("net")}),
        neutron("RouterGateway", router_id="r", network_id=ref("net")),
        neutron("FloatingIP", floating_network=ref("net")),
        server(networks=[{"network": ref("net")}]),
        group(2, server(networks=[{"network": ref("net")}])),
    ],
    ids=lambda user: user["type"],
)
def test_what_uses_a_network_waits_for_its_subnets_and_for_no_others(user):
    scope = scope_with(
        user=user,
        old=neutron("Subnet", network_id=ref("net")),
        outside=neutron("Subnet", network="may be the same"),
        other=neutron("Net"),
        unrelated=neutron("Subnet", network=ref("other")),
    )
    assert sorted(scope.graph.needs["user"]) == ["net", "old", "outside", "subnet"]
    assert References(scope).inputs["user"] == ["net"]


def test_a_floating_ip_waits_for_the_way_out():
    needs = scope_with(
        ip=neutron("FloatingIP", floating_network="public", port_id="p"),
        link=neutron("FloatingIPAssociation", floatingip_id="f", port_id="p"),
        gateway=neutron("RouterGateway", router_id=ref("router"), network="public"),
        interface=neutron("RouterInterface", router=ref("router"), subnet=ref("subnet")),
        router=neutron("Router"),
    ).graph.needs
    assert sorted(needs["ip"]) == sorted(needs["link"]) == ["gateway", "interface", "router"]
    assert sorted(needs["gateway"]) == ["interface", "router"]


def test_a_subnet_that_reads_a_port_of_its_own_network_makes_no_cycle():
    needs = scope_with(
        last=neutron("Port", network=ref("net")),
        routed=neutron("Subnet", network=ref("net"), gateway_ip=attr("hop", "fixed_ips", 0, "ip_address")),
        hop=neutron("Port", network=ref("net")),
    ).graph.needs
    assert (sorted(needs["hop"]), sorted(needs["last"])) == (["net", "subnet"], ["net", "routed", "subnet"])


def test_the_order_holds_for_create_and_after_a_restart_for_delete(monkeypatch):
    for name, says in (("Test::Road", {"prepares": {"roads": ()}}), ("Test::Car", {"follows": {"roads"}})):
        monkeypatch.setitem(CATALOG, name, type(name, (Thing,), {"name": name, **says}))
    car, road = thing() | {"type": "Test::Car"}, thing("ground") | {"type": "Test::Road"}
    bench = Bench()
    bench.apply(hot({"car": car, "road": road, "ground": thing(), "bus": car | {"depends_on": "car"}}))
    assert bench.log == ["create ground", "create road", "create car", "create bus"]
    bench.crash()
    bench.do("delete")
    assert bench.log == ["delete bus", "delete car", "delete road", "delete ground"]
