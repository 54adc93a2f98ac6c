"""Placement through a whole engine. The providers' usage is checked against the servers that exist."""

import asyncio
import json
from collections import Counter

import pytest

from stackroll.errors import Refused
from stackroll.service.access import Caller
from stackroll.service.session import Session
from stackroll.store import tables
from stackroll_schemas.inventory import InventoryFile
from stackroll_schemas.jobs import DeleteJob, PlanJob, RetireJob, SignalJob, VerdictJob
from tests.support.engines import admin_session, apply, apply_job, run, settings_for
from tests.support.templates import attr, group, hot, outputs, rollout, simulated
from tests.support.waiting import eventually

FLAVORS = {"small": {"resources": {"VCPU": 1}, "requires": ["secret-tag"]}, "big": {"resources": {"VCPU": 2}}}


def racks(count, hosts=1, vcpu=4, **changes):
    """Hosts are called r0h0, r0h1, r1h0 and so on."""
    providers = {
        f"r{rack}h{n}": {
            "resources": {"VCPU": vcpu},
            "tags": ["secret-tag"],
            "topology": {"rack": f"r{rack}"},
        }
        for rack in range(count)
        for n in range(hosts)
    }
    providers = {
        name: provider | changes.get(name, {})
        for name, provider in providers.items()
        if changes.get(name, {}) is not None
    }
    return InventoryFile(text=json.dumps({"providers": providers, "flavors": FLAVORS}))


def server(flavor="small"):
    return {"type": "Fleet::Server", "properties": {"flavor": flavor}}


def apart(*targets, **spread):
    return {"apart": {"type": "placement", "targets": list(targets), "spread": {"by": "rack", **spread}}}


def database(count, flavor="small", policies=None, **others):
    return hot({"db": group(count, server(flavor)), **others}, policies=apart("db") | (policies or {}))


async def hosts(session, stack="app"):
    return {r.path: r.attributes["host"] for r in await session.resources(stack) if "host" in r.attributes}


async def claimed(session):
    return +Counter({found["name"]: found["used"].get("VCPU", 0) for found in await session.inventory.find()})


def rack_count(placed):
    return len({host[:2] for host in placed.values()})


@pytest.fixture
async def session(tmp_path):
    async with admin_session(settings_for(tmp_path)) as session:
        yield session


async def test_growing_and_shrinking_keep_the_rule_and_move_nobody(session):
    await session.inventory.load(racks(4, hosts=2))
    before = {}
    for count in (2, 4, 3):
        assert (await apply(session, database(count))).status == "completed"
        placed = await hosts(session)
        assert rack_count(placed) == count
        assert all(placed[path] == before[path] for path in placed.keys() & before.keys())
        assert await claimed(session) == Counter(placed.values())
        before = placed
    await run(session, DeleteJob(stack="app"))
    assert await claimed(session) == {}


async def test_what_cannot_be_placed_is_refused_before_anything_is_created(session, tmp_path):
    await session.inventory.load(racks(4, r2h0={"tags": []}, r3h0={"projects": ["other"]}))
    file = {"type": "Local::File", "properties": {"path": str(tmp_path / "made")}}
    reply = await apply(session, database(3, file=file))
    assert reply.status == "refused"
    assert "apart needs 3 racks with room for flavor small; 2 have it" in reply.reason
    assert "secret-tag" not in reply.model_dump_json()
    assert ((tmp_path / "made").exists(), await claimed(session), await session.stacks()) == (False, {}, [])
    assert "did you mean 'small'?" in (await apply(session, database(1, "smal"))).reason


async def test_one_rule_covers_groups_and_nested_templates_and_may_come_from_an_environment(session):
    await session.inventory.load(racks(4, hosts=3))
    pack = {"near": {"type": "placement", "targets": ["a", "b"], "pack": {"by": "host"}}}
    files = {"pair.yaml": json.dumps(hot({"a": server(), "b": server()}, policies=pack))}
    template = hot({"pairs": group(2, {"type": "pair.yaml"}), "singles": group(2, server())})
    policies = apart("pairs/0/a", "pairs/1/a", "singles")
    assert (
        await apply(session, template, files=files, environment={"policies": policies})
    ).status == "completed"
    placed = await hosts(session)
    assert rack_count(placed) == 4
    assert [placed[f"pairs/{n}/a"] == placed[f"pairs/{n}/b"] for n in "01"] == [True, True]
    assert (await apply(session, template, files=files, allow_destroy=False)).code == "needs_consent"


async def test_a_failure_gives_back_the_room_of_servers_that_were_never_made(session):
    await session.inventory.load(racks(2))
    resources = {"first": server(), "bad": simulated(fail=True), "never": server() | {"depends_on": "bad"}}
    assert (await apply(session, hot(resources))).status == "failed"
    assert await claimed(session) == Counter((await hosts(session)).values()) != {}
    assert (await claimed(session)).total() == 1


@pytest.mark.parametrize("verdict", ["approve", "abort"])
async def test_a_spread_holds_after_a_rollout_with_surge_and_its_rollback(session, verdict):
    await session.inventory.load(racks(3, hosts=2))
    policy = rollout(
        "db", min_in_service="100%", max_surge=1, gates={"ok": {"when": "after_batch", "batches": [2]}}
    )
    await apply(session, database(3, policies=policy))
    before = await hosts(session)
    job = (await session.submit(apply_job(database(3, "big", policy)))).id
    [gate] = await eventually(session.gates)
    assert (await claimed(session)).total() == 3 + 4 * 2
    await run(session, VerdictJob(gate=gate.gate, verdict=verdict))
    await session.outcome(job)
    after = await hosts(session)
    assert {path: host[:2] for path, host in after.items()} == {
        path: host[:2] for path, host in before.items()
    }
    assert await claimed(session) == Counter([*after.values()] * (2 if verdict == "approve" else 1))


async def test_the_room_stays_claimed_across_a_restart(tmp_path):
    settings, policy = (
        settings_for(tmp_path),
        rollout("db", gates={"ok": {"when": "before_batch", "batches": [1]}}),
    )
    async with admin_session(settings) as session:
        await session.inventory.load(racks(2, vcpu=1))
        await apply(session, database(1, policies=policy))
        job = (await session.submit(apply_job(database(2, policies=policy)))).id
        [gate] = await eventually(session.gates)
    async with admin_session(settings) as session:
        assert (await apply(session, hot({"thief": server()}), "other")).status == "refused"
        await run(session, VerdictJob(gate=gate.gate, verdict="approve"))
        assert (await session.outcome(job)).status == "completed"
        assert rack_count(await hosts(session)) == 2


async def test_no_batch_has_members_in_two_racks(session):
    def template(release):
        member = hot({"vm": server(), "app": simulated(value=release)})
        policies = rollout("web", steps=[2], batch_by="rack") | apart("web", max_per=3)
        return {
            "template": hot({"web": group(9, {"type": "m.yaml"})}, policies=policies),
            "files": {"m.yaml": json.dumps(member)},
        }

    await session.inventory.load(racks(3, hosts=2))
    await apply(session, **template(1))
    assert (await apply(session, **template(2))).status == "completed"
    placed = await hosts(session)
    batches = [
        event.data["members"] async for event in session.events("app") if event.kind == "batch.started"
    ]
    assert [(len(batch), len({placed[f"{path}/vm"][:2] for path in batch})) for batch in batches] == [
        (2, 1),
        (1, 1),
    ] * 3


async def test_batching_by_a_level_that_members_lack_is_refused(session):
    for release, status in ((1, "completed"), (2, "refused")):
        reply = await apply(
            session, hot({"g": group(2, simulated(value=release))}, policies=rollout("g", batch_by="rack"))
        )
        assert reply.status == status
    assert "no server with a 'rack'" in reply.reason


async def test_a_disabled_host_is_emptied_by_retiring_and_cannot_be_dropped_before(session):
    await session.inventory.load(racks(3))
    await apply(session, database(2))
    host = (await hosts(session))["db/0"]
    for change, words in [
        (None, "is missing"),
        ({"resources": {"VCPU": 0}}, "1 are in use"),
        ({"tags": []}, "would not suit"),
    ]:
        with pytest.raises(Refused, match=words):
            await session.inventory.load(racks(3, **{host: change}))
    await session.inventory.load(racks(3, **{host: {"disabled": True}}))
    assert (
        await run(session, RetireJob(stack="app", group="db", members=["0"], replace=True))
    ).status == "completed"
    await session.inventory.load(racks(3, **{host: None}))
    assert rack_count(await hosts(session)) == 2


async def test_a_new_rule_that_existing_servers_break_is_refused(session):
    await session.inventory.load(racks(1))
    await apply(session, hot({"db": group(2, server())}))
    assert "has 2 servers in one rack" in (await apply(session, database(2))).reason


async def test_a_scaling_signal_places_its_new_members(session):
    await session.inventory.load(racks(3))
    members = {
        "type": "OS::Heat::AutoScalingGroup",
        "properties": {"min_size": 1, "max_size": 3, "resource": server()},
    }
    settings = {
        "auto_scaling_group_id": {"get_resource": "db"},
        "adjustment_type": "exact_capacity",
        "scaling_adjustment": 3,
    }
    await apply(
        session,
        hot(
            {"db": members, "up": {"type": "OS::Heat::ScalingPolicy", "properties": settings}},
            policies=apart("db"),
        ),
    )
    await run(session, SignalJob(stack="app", resource="up"))
    await session.settle()
    assert rack_count(await hosts(session)) == 3


async def test_a_plan_shows_what_up_then_does_and_claims_nothing(session):
    await session.inventory.load(racks(3))
    template = database(2) | {"outputs": outputs(hosts=attr("db", "host"))}
    plan = await session.plan(PlanJob(stack="app", template=template))
    assert await claimed(session) == {}
    assert (await apply(session, template, if_plan=plan.id)).status == "completed"
    assert {path: placed.host for path, placed in plan.placement.items()} == await hosts(session)


async def test_only_an_admin_sees_or_changes_providers(session):
    await session.inventory.load(racks(1))
    member = Session(session.engine, Caller("default", "member", "m")).inventory
    assert [flavor.model_dump() for flavor in await member.flavors()] == [
        {"name": n, "description": ""} for n in ("big", "small")
    ]
    for attempt in (member.find(), member.show(), member.load(racks(2))):
        with pytest.raises(Refused, match="admin"):
            await attempt


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_twenty_stacks_racing_through_two_coordinators_never_overcommit(store, tmp_path, request):
    settings = settings_for(
        tmp_path, database=request.getfixturevalue("database_url") if store == "postgres" else None
    )
    async with admin_session(settings) as one, admin_session(settings) as other:
        await one.inventory.load(racks(3, vcpu=7))
        replies = await asyncio.gather(*(apply((one, other)[n % 2], database(3), f"s{n}") for n in range(20)))
        assert Counter(reply.status for reply in replies) == {"completed": 7, "refused": 13}
        servers = Counter(
            [host for stack in await one.stacks() for host in (await hosts(one, stack.name)).values()]
        )
        assert servers == await claimed(other) == {"r0h0": 7, "r1h0": 7, "r2h0": 7}


async def test_an_inventory_that_was_stored_with_a_password_opens_without_it(tmp_path):
    earlier = racks(2, r0h0={"connect": "ssh://me:p@ss@h0:2222"}, r1h0={"connect": "ssh://h1:0"})
    async with admin_session(settings_for(tmp_path)) as session:
        with pytest.raises(Refused, match="leave the password out"):
            await session.inventory.load(earlier)
        insert = tables.inventory.insert().values(id=0, generation=1, claims=0, body=earlier.text)
        await session.engine.store.database.write(lambda connection: connection.execute(insert))
        assert (await session.inventory.show())["providers"]["r0h0"]["connect"] == "ssh://me@h0:2222"
        assert (await apply(session, database(2))).status == "completed"


async def test_a_replacement_leaves_a_domain_that_a_soft_rule_finds_crowded(session):
    await session.inventory.load(racks(1, hosts=2))
    template = hot({"db": group(2, server())}, policies=apart("db", soft=True))
    await apply(session, template)
    await session.inventory.load(racks(2, hosts=2))
    await run(session, RetireJob(stack="app", group="db", members=["0"], replace=True))
    assert rack_count(await hosts(session)) == 2


async def test_a_new_flavor_spreads_servers_that_a_soft_rule_had_to_crowd(session):
    await session.inventory.load(racks(1, hosts=2))
    await apply(session, hot({"db": group(2, server())}, policies=apart("db", soft=True)))
    await session.inventory.load(racks(2, hosts=2))
    await apply(session, hot({"db": group(2, server("big"))}, policies=apart("db", soft=True)))
    assert rack_count(await hosts(session)) == 2
