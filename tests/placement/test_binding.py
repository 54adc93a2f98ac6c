"""What the placement stage decides for Nova's servers. tests/cloud shows that Nova then does it."""

import pytest

from stackroll.converge.facts import JobArrived, WorkerReported
from stackroll.converge.machine import Machine
from stackroll.converge.plan import plan_and_place
from stackroll.converge.stack import Stack
from stackroll.converge.state import Header
from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll.placement.hosts import hosts_of
from stackroll.placement.market import Claim, Market, Share, stranded
from stackroll.template.definition import Definition
from stackroll_schemas.authority import Authority
from stackroll_schemas.inventory import Flavor, Inventory
from stackroll_schemas.jobs import ApplyJob, PlanJob
from stackroll_workers.catalog import load_catalog
from stackroll_workers.performing import result_of
from stackroll_workers.placed import PLACEMENT
from tests.support.templates import group, hot, rollout

FLAVOR = {"resources": {"VCPU": 1, "DISK_GB": 10}, "nova": {"id": "1"}}


def inventory(cloud=None, **changes):
    """Zone a has the racks a1 and a2, and zone b has b1. Each rack has one host, of the same name."""
    providers = {
        rack: {
            "resources": {"VCPU": 4, "DISK_GB": 20},
            "topology": {"zone": rack[0], "rack": rack, "site": "main"},
            "nova": {"zone": rack[0], "host": f"service-{rack}"},
        }
        | changes.get(rack, {})
        for rack in ("a1", "a2", "b1")
    }
    secret = FLAVOR | {"nova": {"id": "2", "private": True}}
    return Inventory(providers=providers, flavors={"tiny": FLAVOR, "secret": secret}, cloud=cloud)


def server(**properties):
    return {"type": "OS::Nova::Server", "properties": {"flavor": "tiny", "image": "i"} | properties}


def spread(count, by, member=None, policies=None, **rule):
    apart = {"type": "placement", "targets": ["web"], "spread": {"by": by, **rule}}
    return hot({"web": group(count, member or server())}, policies={"apart": apart} | (policies or {}))


def arriving(job, role, known):
    names = dict.fromkeys(("auth_url", "project_name", "user_id", "user_name"), "x")
    authority = Authority(cloud="here", project_id="p1", roles=[role], **names)
    market = Market(1, known, hosts_of(known), {})
    return JobArrived(job, "ann", Definition(job.source, load_catalog(), Limits()), "", market, authority)


def new_stack():
    return Stack("0" * 32, "default", "app", Header(created_at=0))


def place(template, role="member", known=None, stack=None):
    arrived = arriving(PlanJob(stack="app", template=template), role, known or inventory())
    return plan_and_place(stack or new_stack(), arrived, load_catalog(), Limits())[0].placement


def hosts(*arguments, **options):
    return sorted(placed.host for placed in place(*arguments, **options).values())


def test_who_names_hosts():
    assert hosts(spread(3, "rack"), "admin") == ["a1", "a2", "b1"]
    assert place(spread(1, "rack"), "admin")["web/0"].binding.host == "service-a1"
    assert len(hosts(spread(3, "rack"), "placer", inventory({"host_roles": ["placer"]}))) == 3
    with pytest.raises(Refused, match="an availability zone has more than one rack; go by zone"):
        place(spread(2, "rack"))


def test_a_member_is_shown_only_what_the_zone_settles():
    shown = {placed.host: placed.topology for placed in place(spread(2, "zone")).values()}
    assert shown == {"a": {"zone": "a", "site": "main"}, "b": {"zone": "b", "rack": "b1", "site": "main"}}
    assert len(place(spread(3, "rack", soft=True))) == 3


def test_a_server_is_left_to_nova_unless_a_rule_or_a_pin_covers_it():
    template = spread(1, "zone") | {"placements": {"pinned": "b"}}
    template["resources"] |= {"free": server(flavor="unknown"), "pinned": server()}
    placed = place(template)
    assert (sorted(placed), placed["pinned"].binding.zone) == (["pinned", "web/0"], "b")
    assert place(hot({"web": group(2, server())}, policies=rollout("web", batch_by="rack"))) == {}


def test_a_host_is_reserved_by_keystones_project():
    known = inventory(a1={"projects": ["p1"]}, a2={"projects": ["default"]})
    assert hosts(spread(2, "rack"), "admin", known) == ["a1", "b1"]
    with pytest.raises(Refused, match="needs 3 racks"):
        place(spread(3, "rack"), "admin", known)


def test_a_server_that_boots_from_a_volume_takes_no_disk():
    on_volume = server(image=None, block_device_mapping_v2=[{"volume_id": "v", "boot_index": 0}])
    assert len(place(spread(9, "site", on_volume, max_per=9))) == 9
    with pytest.raises(Refused, match="there is room for 6"):
        place(spread(9, "site", max_per=9))


def test_a_server_that_is_being_resized_counts_where_it_is_going():
    def template(**flavors):
        apart = {"type": "placement", "targets": list(flavors), "spread": {"by": "rack"}}
        return hot(
            {name: server(flavor=flavor) for name, flavor in flavors.items()}, policies={"apart": apart}
        )

    def start(template):
        machine.handle(arriving(ApplyJob(stack="app", template=template), "admin", known), 0)
        machine.advance(0)
        return machine.take_changes().tasks[0]

    known, machine = inventory(a2={"tags": ["ssd"]}), Machine(new_stack(), load_catalog(), Limits(), 10)
    known.flavors["fast"] = Flavor(resources={"VCPU": 1}, requires=["ssd"], nova={"id": "3"})
    made = result_of(start(template(one="tiny")), "succeeded", physical_id="id", attributes={})
    machine.handle(WorkerReported("worker", "host", [made], []), 0)
    machine.advance(0)
    resize = start(template(one="fast"))
    assert (resize.previous[PLACEMENT]["host"], resize.properties[PLACEMENT]["host"]) == ("a1", "a2")
    machine.stack.current["one"].task.hosts = ("host",)  # It has begun, so a newer request lets it finish.
    assert hosts(template(one="fast", two="tiny", three="tiny"), "admin", known, machine.stack) == [
        "a1",
        "a2",
        "b1",
    ]


def test_an_inventory_of_another_cloud_is_not_used():
    with pytest.raises(Refused, match="of another cloud or region"):
        place(spread(1, "zone"), known=inventory({"id": "elsewhere"}))


def test_a_private_flavor_is_never_suggested():
    with pytest.raises(Refused) as caught:
        place(spread(1, "zone", server(flavor="secrte")))
    assert "secret" not in caught.value.reason


def test_a_host_that_others_have_filled_keeps_its_servers_and_takes_no_more():
    known = inventory(a1={"resources": {"VCPU": {"total": 4, "used": 4}}})
    market, share = Market(1, known, hosts_of(known), {}), Share("a1", "tiny", (("VCPU", 1),))
    assert list(stranded(known, market.hosts, [("default", share, 1)])) == []
    usage = {"a1": {"VCPU": 1}}
    assert (Claim({share: 1}, market).fits(usage), Claim({share: 1}, market, {share: 1}).fits(usage)) == (
        True,
        False,
    )
