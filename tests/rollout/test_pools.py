"""Which members are in which batch."""

import pytest

from stackroll.errors import Refused
from tests.rollout.situations import AFTER, BEFORE, BOTH, approve, batches, fail_at, fleet, releases, tasks
from tests.support.templates import attr, group, hot, outputs, rollout, thing


def test_three_zone_groups_advance_in_step_and_one_abort_stops_all(bench):
    def zones(release):
        groups = {zone: group(2, thing(value=release)) for zone in "abc"}
        return hot(groups, policies=rollout(*"abc", steps=[3], gates=AFTER))

    bench.apply(zones(1))
    bench.apply(zones(2))
    assert batches(bench) == [["a/1", "b/1", "c/1"]]
    bench.answer("abort")
    assert releases(bench) == [1] * 6
    assert not [entry for entry in bench.log if entry.endswith("/0")]


def test_groups_and_single_resources_at_any_depth_share_one_floor_from_an_environment(bench):
    def apply(release):
        inner = hot({"web": group(2, thing(value=release))})
        files = {"inner.yaml": inner, "outer.yaml": hot({"inner": {"type": "inner.yaml"}})}
        template = hot({"outer": {"type": "outer.yaml"}, "solo": thing(value=release)})
        policies = rollout("outer/inner/web", "solo", steps=[3], min_in_service=1)
        return bench.apply(template, files=files, environment={"policies": policies})

    apply(1)
    assert apply(2).status == "completed"
    assert sorted(map(len, batches(bench))) == [1, 2]
    assert releases(bench) == [2] * 3


def test_unchanged_members_are_skipped_and_a_change_to_any_part_rolls_the_member(bench):
    def apply(setting):
        member = hot({"server": thing(), "agent": thing(value=setting)})
        resources = {"web": group(2, {"type": "member.yaml"}), "db": group(2, thing())}
        bench.apply(hot(resources, policies=rollout("web", "db")), files={"member.yaml": member})

    apply(1)
    apply(2)
    assert batches(bench) == [["web/1"], ["web/0"]]
    assert bench.log == ["update web/1/agent", "update web/0/agent"]


def test_a_failed_member_is_replaced_first_and_never_counts_as_in_service(bench):
    bench.apply(fleet(1, 4, steps=[2], min_in_service=3))
    bench.do("mark", resource="web/1")
    bench.apply(fleet(2, 4, steps=[2], min_in_service=3))
    assert batches(bench) == [["web/1"], ["web/3"], ["web/2"], ["web/0"]]
    assert bench.log[:2] == ["create web/1", "delete web/1"]
    assert {event.data["in_service"] for event in bench.events if event.kind == "batch.started"} == {3}


def test_members_due_for_removal_are_not_updated_first(bench):
    bench.apply(fleet(1, 4))
    bench.apply(fleet(2, 2))
    assert bench.log == ["update web/1", "update web/0", "delete web/3", "delete web/2"]


def test_a_failed_member_that_is_leaving_does_not_use_up_the_canary(bench):
    policy = {"steps": [1, 9], "gates": {"sign_off": {"when": "after_batch", "batches": [1]}}}
    bench.apply(fleet(1, 4, **policy))
    bench.do("mark", resource="web/3")
    bench.apply(fleet(2, 3, **policy))
    assert bench.open_gates
    assert releases(bench) == [1, 1, 2, 1]


def test_a_pool_grows_before_its_members_change(bench):
    bench.apply(fleet(1, 2, min_in_service="100%"))
    bench.apply(fleet(2, 3, min_in_service="100%"))
    assert bench.log == ["create web/2", "update web/1", "update web/0"]


def test_a_spare_keeps_a_full_floor_and_goes_at_the_end_even_across_a_crash(bench):
    policy = {"min_in_service": "100%", "max_surge": 1, "gates": AFTER}
    bench.apply(fleet(1, 2, **policy))
    bench.apply(fleet(2, 2, **policy))
    while bench.open_gates:
        bench.crash()
        bench.answer("approve")
    assert bench.log == ["create web/2", "update web/1", "update web/0", "delete web/2"]


@pytest.mark.parametrize(
    ("policy", "fewest", "most"), [({"max_surge": 1}, 4, 5), ({"min_in_service": 3}, 3, 4)]
)
def test_one_group_shrinks_as_another_grows_between_floor_and_ceiling(bench, policy, fewest, most):
    def flavors(old, new):
        groups = {"old": group(old, thing()), "new": group(new, thing())}
        return hot(groups, policies=rollout("old", "new", steps=[2], **{"min_in_service": 4} | policy))

    bench.apply(flavors(4, 0))
    bench.start(flavors(0, 4))
    sizes = [len(bench.world) for _ in tasks(bench)]
    assert (min(sizes), max(sizes)) == (fewest, most)
    assert sorted(bench.objects()) == [f"new/{index}" for index in range(4)]


def test_a_group_cannot_empty_itself_ahead_of_the_successor_that_depends_on_it(bench):
    def flavors(old, new):
        groups = {"old": group(old, thing()), "new": group(new, thing()) | {"depends_on": "old"}}
        return hot(groups, policies=rollout("old", "new", min_in_service="50%"))

    bench.apply(flavors(4, 0))
    assert "min_in_service is 2 in a pool of 4" in bench.apply(flavors(0, 4)).reason
    assert bench.log == []


def test_a_group_that_must_grow_before_a_later_one_shrinks_is_refused_with_the_ways_out(bench):
    def tiers(web, db, **policy):
        resources = {"web": group(web, thing()), "db": group(db, thing()) | {"depends_on": "web"}}
        return hot(resources, policies=rollout("web", "db", **policy))

    bench.apply(tiers(2, 2))
    reply = bench.apply(tiers(3, 1))
    assert (reply.status, bench.log) == ("refused", [])
    assert "raise max_surge, or shrink that one in an earlier update" in reply.reason
    assert bench.apply(tiers(3, 1, max_surge=1)).status == "completed"
    assert [bench.apply(tiers(*sizes)).status for sizes in ((3, 0), (4, 0))] == ["completed"] * 2


def test_a_quorum_whose_members_own_volumes_goes_one_at_a_time_and_detaches_first(bench):
    def apply(image):
        parts = {
            "volume": thing(stateful=True),
            "server": thing(image=image),
            "attachment": thing(image={"get_resource": "server"}, holds={"get_resource": "volume"}),
        }
        policies = rollout("db", steps=[3], min_in_service=2, max_surge=1, gates=AFTER)
        bench.apply(
            hot({"db": group(3, {"type": "db.yaml"})}, policies=policies), files={"db.yaml": hot(parts)}
        )

    apply("old")
    apply("new")
    for name in ("db/2", "db/1", "db/0"):
        assert bench.log == [
            f"delete {name}/attachment",
            f"create {name}/server",
            f"create {name}/attachment",
        ]
        bench.log.clear()
        bench.answer("approve")
        assert bench.log.pop(0) == f"delete {name}/server"
    assert bench.status == "UPDATE_COMPLETE"


def test_members_with_holdings_cannot_keep_a_full_floor_by_surging(bench):
    def ports(image):
        web = group(2, thing(image=image, holds="port-%index%"))
        return hot({"web": web}, policies=rollout("web", min_in_service=2, max_surge=1))

    bench.apply(ports(1))
    assert "exclusive holdings" in bench.apply(ports(2)).reason
    assert bench.log == []


def test_pools_may_not_overlap(bench):
    policies = rollout("web") | {"again": rollout("web")["roll"]}
    with pytest.raises(Refused, match="overlaps"):
        bench.apply(hot({"web": group(2, thing())}, policies=policies))


def test_a_floor_lost_on_the_way_holds_and_resume_repairs_first(bench):
    policy = {"min_in_service": 2, "gates": BEFORE}
    bench.apply(fleet(1, 3, **policy))
    job = bench.apply(fleet(2, 3, **policy)).id
    bench.do("mark", resource="web/0")
    bench.answer("approve")
    assert "held: policy 'roll': batch 1 would leave 1 in service" in bench.replies[job].reason
    assert bench.log == []
    bench.do("resume")
    bench.approve_all()
    assert (batches(bench, latest=True), releases(bench)) == ([["web/0"], ["web/2"], ["web/1"]], [2] * 3)


def test_the_policys_pause_comes_between_batches_and_is_not_the_stacks_time(bench):
    bench.apply(fleet(1, 2, pause="1m"), timeout=10)
    bench.apply(fleet(2, 2, pause="1m"))
    bench.wait(59)
    assert (bench.queued, releases(bench)) == ([], [1, 2])
    bench.wait(1)
    bench.settle()
    assert bench.status == "UPDATE_COMPLETE"


def test_a_plan_shows_the_batches_their_gates_and_the_lowest_number_in_service(bench):
    gates = BOTH | {"sign_off": {"when": "after_batch", "batches": [1]}}
    bench.apply(fleet(1, steps=[1, 3], min_in_service=2, gates=gates))
    (planned,) = bench.plan(fleet(2, steps=[1, 3], min_in_service=2, gates=gates)).rollouts
    assert (planned.floor, planned.lowest_in_service) == (2, 2)
    assert [batch.gates for batch in planned.batches] == [list(gates), list(BOTH), list(BOTH)]
    bench.apply(fleet(2, steps=[1, 3], min_in_service=2, gates=gates))
    bench.approve_all()
    assert [list(batch.members) for batch in planned.batches] == batches(bench)


def test_a_hook_is_shown_a_nested_members_outputs_old_and_new(bench):
    def apply(release):
        member = hot({"server": thing(value=release)}, outputs=outputs(release=attr("server", "value")))
        template = hot({"web": group(1, {"type": "member.yaml"})}, policies=rollout("web", gates=BOTH))
        bench.apply(template, files={"member.yaml": member})

    apply(1)
    apply(2)
    approve(bench, 1)
    (member,) = bench.open_gates[0].members
    assert (member["group"], member["name"]) == ("web", "0")
    assert member["attributes"] == {"old": {"release": 1}, "new": {"release": 2}}


def test_once_the_floor_is_lost_a_member_that_may_be_working_waits_for_the_repairs(bench):
    policy = {"min_in_service": 1, "gates": BOTH}
    bench.apply(fleet(1, 2, **policy))
    bench.apply(fleet(2, 2, **policy))
    bench.submit("verdict", gate=bench.open_gates[0].id, verdict="approve")
    bench.claim()
    bench.apply(fleet(3, 2, **policy))
    assert batches(bench, latest=True) == [["web/1"]]
    bench.do("mark", resource="web/0")
    bench.approve_all()
    assert (batches(bench, latest=True), releases(bench)) == ([["web/1"], ["web/0"], ["web/1"]], [3, 3])


def test_a_member_with_only_an_old_copy_left_is_still_drained_and_counted(bench):
    def template(count, image):
        policy = rollout("web", gates=BOTH, on_abort="hold")
        return hot({"web": group(count, thing(image=image))}, policies=policy)

    bench.apply(template(2, 1))
    original = bench.stack.current["web/1"].physical_id
    bench.apply(template(2, 2))
    approve(bench, 1)
    bench.apply(template(1, 1))
    approve(bench, 1)
    bench.submit("verdict", gate=bench.open_gates[0].id, verdict="approve")
    bench.claim_all()
    while bench.running:
        bench.finish(fail=bench.running[0][0].key == original)
    assert (bench.status, bench.objects("image")) == ("UPDATE_FAILED", {"web/0": 1, "web/1": 1})
    bench.apply(template(1, 1))
    assert bench.log == []
    assert [(m["action"], m["physical_id"]) for m in bench.open_gates[0].members] == [("delete", original)]
    bench.approve_all()
    assert bench.log == ["delete web/1"]


def stages(release, **policy):
    groups = {name: group(2, thing(value=release)) for name in ("db", "web")}
    groups["web"]["depends_on"] = "db"
    return hot(groups, policies=rollout("db", "web", **policy))


@pytest.mark.parametrize("policy", [{"min_in_service": 3}, {"min_in_service": "100%", "max_surge": 1}])
def test_a_failure_in_a_later_stage_leaves_the_earlier_one_room_to_roll_back(bench, policy):
    bench.apply(stages(1, **policy))
    bench.start(stages(2, **policy))
    fail_at(bench, "web/1")
    assert (bench.status, releases(bench)) == ("ROLLBACK_COMPLETE", [1] * 4)
    assert batches(bench, latest=True)[:3] == [["web/1"], ["db/1"], ["db/0"]]


@pytest.mark.parametrize(("floor", "order"), [(3, "web/0 db/1 db/0 web/1"), (2, "db/1 db/0 web/0 web/1")])
def test_a_failed_member_goes_ahead_of_its_stage_only_if_nothing_else_can_move(bench, floor, order):
    bench.apply(stages(1, min_in_service=floor))
    bench.do("mark", resource="web/0")
    (planned,) = bench.plan(stages(2, min_in_service=floor)).rollouts
    bench.start(stages(2, min_in_service=floor))
    for _ in tasks(bench):
        bench.crash()
    assert (
        batches(bench) == [list(batch.members) for batch in planned.batches] == [[m] for m in order.split()]
    )
    assert (bench.status, releases(bench)) == ("UPDATE_COMPLETE", [2] * 4)
