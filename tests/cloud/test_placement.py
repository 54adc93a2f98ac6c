"""Placing Nova's servers. The cloud has three racks, each a zone of two hosts, of which one has SSDs."""

import json
import secrets
from collections import Counter

import pytest

from stackroll.errors import Refused
from stackroll_schemas.inventory import ImportRequest, InventoryFile
from stackroll_schemas.jobs import PlanJob
from tests.cloud.people import Person, act_as
from tests.cloud.stacks import down, server, up
from tests.support.commands import Stackroll
from tests.support.engines import apply
from tests.support.templates import group, hot, rollout

RACKS = ["rack-a", "rack-b", "rack-c"]
as_admin = pytest.mark.parametrize("role", ["admin"])


def spread(count=3, by="rack", roll=None, **properties):
    apart = {"apart": {"type": "placement", "targets": ["web"], "spread": {"by": by}}} if by else {}
    policies = apart | (rollout("web", **roll) if roll else {})
    return hot({"web": group(count, server(**properties))}, policies=policies)


def where(project, key):
    """As Nova tells an admin, by each server's id."""
    listed = project.admin("GET", "compute", f"/servers/detail?all_tenants=1&project_id={project.id}")
    return {found["id"]: found[key] for found in listed["servers"]}


def hosts(project):
    return where(project, "OS-EXT-SRV-ATTR:host")


def racks(project):
    return where(project, "OS-EXT-AZ:availability_zone")


async def plan(session, template):
    return await session.plan(PlanJob(stack="app", template=template))


@pytest.fixture(scope="module")
def surveyed(site, tmp_path_factory):
    """The inventory as an admin imports it, by the real command."""
    with (
        site.project() as home,
        Person(site, home.id, "admin") as admin,
        Stackroll(tmp_path_factory.mktemp("import")) as stackroll,
    ):
        act_as(stackroll, admin.environment)
        assert "providers: 6" in stackroll("inventory", "import").stdout
        return stackroll("inventory", "show").stdout


@pytest.fixture
async def placing(session, surveyed):
    await session.inventory.load(InventoryFile(text=surveyed))
    return session


@as_admin
async def test_an_import_translates_aggregates_and_extra_specs(session, site):
    compute, name = site.admin.sdk.compute, f"stackroll-test-{secrets.token_hex(6)}"
    aggregate = compute.create_aggregate(name=name)
    flavor = compute.create_flavor(name=name, ram=64, vcpus=1, disk=1, is_public=False)
    try:
        compute.add_host_to_aggregate(aggregate, "host-b2")
        compute.set_aggregate_metadata(
            aggregate, {"room": "west", name: "yes", "ram_weight_multiplier": "1.0"}
        )
        specs = {f"aggregate_instance_extra_specs:{name}": "yes", "hw:numa_nodes": "1"}
        compute.create_flavor_extra_specs(flavor, specs | {"trait:STORAGE_DISK_SSD": "forbidden"})
        imported = await session.inventory.import_cloud(ImportRequest(levels=["rack", "room"]))
    finally:
        compute.delete_flavor(flavor)
        compute.remove_host_from_aggregate(aggregate, "host-b2")
        compute.delete_aggregate(aggregate)

    (found,) = await session.inventory.find("VCPU=1", f"{name}:yes")
    assert found["topology"] == {"host": "host-b2", "rack": "rack-b", "room": "west", "zone": "rack-b"}
    fast = await session.inventory.find("VCPU=1", "STORAGE_DISK_SSD", "HW_CPU_X86_AVX2")
    assert [provider["name"] for provider in fast] == ["host-a1", "host-b1", "host-c1"]
    translated = (await session.inventory.show())["flavors"][name]
    assert (translated["requires"], translated["forbids"]) == ([f"{name}:yes"], ["STORAGE_DISK_SSD"])
    assert name not in [listed.name for listed in await session.inventory.flavors()]
    for part in ("hw:numa_nodes=1 is left to Nova", "ram_weight_multiplier", "'host-a1' is in no room"):
        assert any(part in note for note in imported.notes), imported.notes


@as_admin
async def test_an_import_counts_each_server_once(session, project, site):
    """By disks that dwarf those of the servers that other tests make meanwhile.

    Not by a resource class of its own, which Nova takes off a host whenever it renews its view of Placement.
    """
    compute, name, disk = site.admin.sdk.compute, f"stackroll-test-{secrets.token_hex(6)}", 1500

    async def imported():
        await session.inventory.import_cloud(ImportRequest())
        found = await session.inventory.find()
        return [sum(host[part].get("DISK_GB", 0) for host in found) for part in ("capacity", "used")]

    flavor = compute.create_flavor(name=name, ram=64, vcpus=1, disk=disk)
    try:
        before, _ = await imported()
        template = spread(1, flavor=flavor.id)
        template["resources"]["unplaced"] = server(flavor=name)
        await up(session, template)
        capacity, used = await imported()
        assert (round((before - capacity) / disk), used) == (1, disk)
        await down(session)
    finally:
        project.clear(project.leftovers())
        compute.delete_flavor(flavor)


@as_admin
async def test_an_admin_binds_by_host_and_a_resize_keeps_the_spread(placing, project):
    template = spread(4, by="host")
    planned = (await plan(placing, template)).placement
    await up(placing, template)
    before, ids = hosts(project), {r.path: r.physical_id for r in await placing.resources("app")}
    assert {ids[path]: placed.host for path, placed in planned.items()} == before
    assert len(set(before.values())) == 4

    await up(placing, spread(4, by="host", flavor="m1.small", image="dummy2"))
    assert hosts(project).keys() == before.keys()
    assert len(set(hosts(project).values())) == 4
    assert {found["flavor"]["original_name"] for found in project.list("servers")} == {"m1.small"}
    await down(placing)
    assert not any(any(found["used"].values()) for found in await placing.inventory.find())


async def test_a_member_binds_by_zone_inside_nested_templates(placing, project):
    def source(**properties):
        policies = spread(roll={"steps": [3], "batch_by": "rack"})["policies"]
        files = {"member.yaml": json.dumps(hot({"server": server(**properties)}))}
        return {
            "template": hot({"web": group(3, {"type": "member.yaml"})}, policies=policies),
            "files": files,
        }

    assert "host-" not in (await placing.plan(PlanJob(stack="app", **source()))).model_dump_json()
    await up(placing, **source())
    before = racks(project)
    assert sorted(before.values()) == RACKS

    (rolling,) = (await placing.plan(PlanJob(stack="app", **source(flavor="ssd.small")))).rollouts
    assert [len(batch.members) for batch in rolling.batches] == [1, 1, 1]
    await up(placing, **source(flavor="ssd.small"))
    assert (racks(project), sorted(hosts(project).values())) == (before, ["host-a1", "host-b1", "host-c1"])
    await down(placing)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        (
            spread(by="host"),
            "naming a host takes the role admin, and an availability zone has more than one host",
        ),
        (spread(4), "apart needs 4 racks with room for flavor m1.tiny; 3 have it"),
        (
            spread(2, availability_zone="rack-b"),
            "needs 2 racks with room for flavor m1.tiny in rack-b; 1 has it",
        ),
        (spread(flavor="m1.tinny"), "did you mean 'm1.tiny'"),
        (hot({"one": server()}, placements={"one": "host-a1"}), "these credentials name no host"),
        (hot({"one": {"type": "Fleet::Server", "properties": {"flavor": "m1.tiny"}}}), "unknown flavor"),
    ],
)
async def test_what_cannot_be_kept_is_refused(placing, template, reason):
    reply = await apply(placing, template)
    assert (reply.status, reason in reply.reason) == ("refused", True), reply.reason


async def test_a_rule_that_comes_later_counts_the_servers_that_nova_placed(session, project, surveyed):
    def template(count, **spread):
        old = {name: server(availability_zone="rack-b") for name in ("one", "two")}
        apart = {"type": "placement", "targets": [*old, "web"], "spread": {"by": "rack", **spread}}
        return hot(old | {"web": group(count, server())}, policies={"apart": apart} if spread else {})

    await up(session, template(0))  # With no inventory.
    assert "inventory import" in (await apply(session, template(1, max_per=2))).reason
    await session.inventory.load(InventoryFile(text=surveyed))
    assert "has 2 servers in one rack" in (await apply(session, template(0, max_per=1))).reason
    await up(session, template(4, max_per=2))
    assert Counter(racks(project).values()) == dict.fromkeys(RACKS, 2)
    await down(session)


async def test_a_member_imports_zones_alone(session, project, surveyed):
    imported = await session.inventory.import_cloud(ImportRequest())
    assert (imported.providers, "may not read hosts" in imported.notes[-1]) == (3, True)
    assert "no level of the inventory" in (await apply(session, spread())).reason
    await up(session, spread(by="zone"))
    assert sorted(racks(project).values()) == RACKS
    await down(session)

    await session.inventory.load(InventoryFile(text=surveyed))
    with pytest.raises(Refused, match="these credentials show none"):
        await session.inventory.import_cloud(ImportRequest())


async def test_batches_go_by_zone_with_no_rule_and_no_inventory(session):
    def template(image, zones=("rack-a", "rack-b", "rack-a")):
        servers = {f"s{n}": server(image=image, availability_zone=zone) for n, zone in enumerate(zones)}
        return hot(servers, policies=rollout(*servers, steps=[3], batch_by="zone"))

    await up(session, template("dummy"))
    (rolling,) = (await plan(session, template("dummy2"))).rollouts
    assert sorted(sorted(batch.members) for batch in rolling.batches) == [["s0", "s2"], ["s1"]]
    await down(session)
