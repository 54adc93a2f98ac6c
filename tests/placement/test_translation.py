"""What an import makes of a cloud that is less tidy than the one that the cloud tests use."""

from stackroll.placement.hosts import find, hosts_of
from stackroll.placement.translation import merge, translate
from stackroll_schemas.inventory import Inventory
from stackroll_workers.openstack.landscape import Aggregate, Landscape, Node, OfferedFlavor, Stock


def node(name, **facts):
    stocks = [("VCPU", Stock(total=10, reserved=2, allocation_ratio=2)), ("MEMORY_MB", Stock(total=4096))]
    return Node(name, name, "a", **{"stocks": [*stocks, ("DISK_GB", Stock(total=100))]} | facts)


def flavor(name="small", id="1", **specs):
    return OfferedFlavor(id=id, name=name, vcpus=2, ram=64, disk=1, swap=512, extra_specs=specs)


def translated(nodes=(), aggregates=(), flavors=(), ours=()):
    inventory, notes = translate(Landscape([*flavors], [], [*nodes], [*aggregates]), ["rack"], ours)
    assert Inventory.model_validate_json(inventory.model_dump_json(exclude_defaults=True)) == inventory
    return inventory, "\n".join(notes)


def test_room_is_what_others_have_left():
    busy = node("h", allocations=[("theirs", {"VCPU": 3}), ("ours", {"VCPU": 5})])
    inventory, _ = translated([busy], ours={"ours"})
    assert inventory.providers["h"].resources["VCPU"].usable == (10 - 2) * 2 - 3


def test_nested_providers_and_shared_disks():
    inventory, notes = translated([node("h", stocks=[("VCPU", Stock(total=4)), ("VCPU", Stock(total=6))])])
    assert inventory.providers["h"].resources["VCPU"].usable == 10
    assert ("summed over its nested providers" in notes, "DISK_GB is left to Nova" in notes) == (True, True)


def test_racks_come_from_metadata_and_else_from_names():
    aggregates = [
        Aggregate(name="Rack12", hosts=["named", "stated", "torn"]),
        Aggregate(name="left", hosts=["stated"], metadata={"rack": "r7"}),
        Aggregate(name="rack-13", hosts=["torn"]),
        Aggregate(name="racket", hosts=["none"]),
    ]
    inventory, notes = translated(map(node, ["named", "stated", "torn", "none"]), aggregates)
    racks = {name: provider.topology.get("rack") for name, provider in inventory.providers.items()}
    assert racks == {"named": "Rack12", "stated": "r7", "torn": None, "none": None}
    assert "'torn' is in more than one rack (Rack12, rack-13)" in notes


def test_flavors_find_the_hosts_that_novas_filters_would():
    aggregates = [
        Aggregate(name="fast", hosts=["fast"], metadata={"disk": "ssd, nvme", "note": "two words"}),
        Aggregate(name="apart", hosts=["licensed"], metadata={"trait:CUSTOM_WINDOWS": "required"}),
        Aggregate(
            name="own", hosts=["plain"], metadata={"filter_tenant_id": "p1,p2", "filter_tenant_id2": "p3"}
        ),
    ]
    flavors = [
        flavor("any"),
        flavor("scoped", **{"aggregate_instance_extra_specs:disk": "s== nvme"}),
        flavor("bare", disk="ssd"),
        flavor("windows", **{"trait:CUSTOM_WINDOWS": "required"}),
        flavor("either", **{"aggregate_instance_extra_specs:disk": "<or> ssd <or> hdd"}),
    ]
    nodes = [
        node("fast"),
        node("plain"),
        node("licensed", traits=["CUSTOM_WINDOWS"]),
        node("down", in_service=False),
    ]
    inventory, notes = translated(nodes, aggregates, flavors)
    hosts = hosts_of(inventory).values()
    assert {name: [host.name for host in find(hosts, {}, f)] for name, f in inventory.flavors.items()} == {
        "any": ["fast", "plain"],
        "scoped": ["fast"],
        "bare": ["fast"],
        "windows": ["licensed"],
        "either": ["fast", "plain"],
    }
    assert inventory.providers["plain"].projects == ["p1", "p2", "p3"]
    assert ("<or> ssd <or> hdd is left to Nova" in notes, "'note:two words' is left out" in notes) == (
        True,
        True,
    )


def test_extra_specs_change_the_amounts_and_an_awkward_name_gives_way_to_the_id():
    specs = {"hw:cpu_policy": "dedicated", "resources:VGPU": "1", "resources:MEMORY_MB": "0"}
    inventory, _ = translated(flavors=[flavor("two words", "7", **specs), flavor(id="8"), flavor(id="9")])
    assert list(inventory.flavors) == ["7", "8", "9"]
    assert inventory.flavors["7"].resources == {"PCPU": 2, "VGPU": 1, "DISK_GB": 2}


def test_an_import_keeps_what_was_written_by_hand_and_what_is_occupied():
    old, _ = translated(map(node, ["stays", "left", "occupied"]), flavors=[flavor()])
    old.providers |= Inventory(providers={"metal": {"resources": {"VCPU": 1}}}).providers
    old.flavors["small"].prefers, old.cloud.host_roles = ["HW_CPU_X86_AVX2"], ["placer"]
    imported, _ = translated(map(node, ["stays", "metal"]), flavors=[flavor()])
    merged, notes = merge(old, imported, {"occupied"})
    assert {name: (p.disabled, bool(p.nova)) for name, p in merged.providers.items()} == {
        "stays": (False, True),
        "occupied": (True, True),
        "metal": (False, False),
    }
    assert (merged.flavors["small"].prefers, merged.cloud.host_roles) == (["HW_CPU_X86_AVX2"], ["placer"])
    assert len(notes) == 2
