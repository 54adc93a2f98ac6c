"""Targets that an update removes from the template."""

import pytest

from tests.rollout.situations import AFTER, BEFORE, BOTH, batches
from tests.support.bench import Bench
from tests.support.hosting import HostingBench, component, server
from tests.support.templates import attr, group, hot, outputs, rollout, thing


def flavors(counts, *, nested=False, balanced=True, **policy):
    """The fields of a job. A count of None is a single resource."""
    pool = {name: thing() if count is None else group(count, thing()) for name, count in counts.items()}
    listed = [
        [{"get_resource": name}] if count is None else attr(name, "refs") for name, count in counts.items()
    ]
    policies = rollout(*counts, **{"gates": BOTH} | policy)
    if nested:
        resources = {"tier": {"type": "tier.yaml"}, "lb": thing(value=attr("tier", "listed"))}
        tier = hot(pool, policies=policies, outputs=outputs(listed=listed))
        return {"template": hot(resources), "files": {"tier.yaml": tier}}
    return {"template": hot(pool | ({"lb": thing(value=listed)} if balanced else {}), policies=policies)}


class Watched(Bench):
    def watch(self, *, abort_at=None):
        """Answers the gates, with a crash at each turn. Gives the fewest listed and the most that existed."""
        fewest, most = len(self._listed()), 0
        while self.queued or self.open_gates:
            if not self.queued:
                gate = self.open_gates[0]
                aborts = (gate.name, gate.batch, gate.rollback) == ("smoke", abort_at, False)
                self.submit("verdict", gate=gate.id, verdict="abort" if aborts else "approve")
            elif (task := self.queued[0]) and self.claim():
                assert task.verb != "delete" or task.path in self._drained()
                self.finish()
            assert self._listed() <= self.world.keys()
            fewest, most = min(fewest, len(self._listed())), max(most, len(self.world) - 1)
            self.crash()
        return fewest, most

    def _listed(self):
        return {key for keys in self.objects()["lb"] for key in keys}

    def _drained(self):
        gates = (gate for gate in self.gates.values() if (gate.name, gate.status) == ("drain", "approved"))
        return {"/".join(filter(None, (m["group"], m["name"]))) for gate in gates for m in gate.members}

    def counts(self):
        names = [path.removeprefix("tier/").partition("/")[0] for path in self.objects() if path != "lb"]
        return {name: names.count(name) for name in names}


MOVES = [
    ({"old": 3, "new": 1}, {"new": 4}, {"min_in_service": 3}, (3, 4)),
    ({"old": 4, "new": 0}, {"new": 4}, {"min_in_service": 4, "max_surge": 1}, (4, 5)),
    ({"old": 4}, {"new": 4}, {"min_in_service": 2}, (2, 4)),
    ({"old": 3}, {"new": 3}, {"min_in_service": 3, "max_surge": "100%"}, (3, 6)),
    ({"old": 2, "one": None, "two": None, "new": 0}, {"new": 4}, {"min_in_service": 2}, (2, 4)),
]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("before", "after", "policy", "extremes"), MOVES)
def test_a_removed_target_is_drained_between_floor_and_ceiling(before, after, policy, extremes, nested):
    bench = Watched()
    bench.apply(**flavors(before, nested=nested, **policy))
    (planned,) = bench.plan(**flavors(after, nested=nested, **policy)).rollouts
    bench.start(**flavors(after, nested=nested, **policy))
    assert bench.watch() == extremes
    assert (bench.status, bench.counts()) == ("UPDATE_COMPLETE", after)
    assert [list(batch.members) for batch in planned.batches] == batches(bench)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("abort_at", [1, 3, None])
@pytest.mark.parametrize(("before", "after", "policy", "extremes"), MOVES)
def test_it_comes_back_within_the_same_bounds(before, after, policy, extremes, abort_at, nested):
    bench = Watched()
    bench.apply(**flavors(before, nested=nested, **policy))
    counts = bench.counts()
    bench.start(**flavors(after, nested=nested, **policy))
    fewest, most = bench.watch(abort_at=abort_at)
    if abort_at is None:
        bench.submit("rollback")
        fewest, most = bench.watch()
    assert extremes[0] <= fewest <= most <= extremes[1]
    assert (bench.status, bench.counts()) == ("ROLLBACK_COMPLETE", counts)


def test_a_swap_that_no_consumer_could_follow_is_refused_with_the_way_round(bench):
    policy = {"min_in_service": 3, "max_surge": 1}
    bench.apply(**flavors({"old": 4}, **policy))
    reply = bench.apply(**flavors({"new": 4}, **policy))
    assert (reply.status, bench.log) == ("refused", [])
    assert "with a count of 0" in reply.reason


def test_the_way_round_moves_to_a_new_group_with_one_spare():
    bench, policy = Watched(), {"min_in_service": "100%", "max_surge": 1}
    bench.apply(**flavors({"old": 4}, **policy))
    for counts, extremes in (({"old": 0, "new": 4}, (4, 5)), ({"new": 4}, (4, 4))):
        bench.start(**flavors(counts, **policy))
        assert (bench.watch(), bench.status, bench.counts()) == (extremes, "UPDATE_COMPLETE", {"new": 4})


def test_with_only_gates_in_front_a_swap_goes_member_by_member(bench):
    policy = {"min_in_service": "100%", "max_surge": 1, "balanced": False}
    bench.apply(**flavors({"old": 2}, **policy))
    bench.apply(**flavors({"new": 2}, **policy))
    bench.approve_all()
    assert batches(bench) == [["new/0", "old/1"], ["new/1"], ["old/0"]]


def test_a_removed_group_makes_room_for_each_stage_in_turn(bench):
    policy = {"min_in_service": 3}
    bench.apply(hot({"old": group(4, thing())}, policies=rollout("old", **policy)))
    groups = {"a": group(2, thing()), "b": group(2, thing()) | {"depends_on": "a"}}
    bench.apply(hot(groups, policies=rollout("a", "b", **policy)))
    assert batches(bench) == [["a/0", "old/3"], ["a/1", "old/2"], ["b/0", "old/1"], ["b/1", "old/0"]]


def test_a_new_member_that_was_turned_down_is_changed_before_the_consumers_switch_to_it(bench):
    def template(name, release):
        policy = rollout(name, min_in_service=1, max_surge=1, on_abort="hold", gates=AFTER)
        return hot(
            {name: group(1, thing(value=release)), "lb": thing(value=attr(name, "value"))}, policies=policy
        )

    bench.apply(template("old", "first"))
    bench.apply(template("new", "bad"))
    bench.answer("abort")
    bench.apply(template("new", "good"))
    bench.approve_all()
    assert bench.log == ["update new/0", "update lb", "delete old/0"]


@pytest.mark.parametrize("retained", [False, True])
def test_what_is_retained_or_still_used_is_drained_and_goes_at_the_end(bench, retained):
    old = {"old": thing() | {"deletion_policy": "Retain" if retained else "Delete"}}
    old["user"] = thing(image={"get_resource": "old"})
    bench.apply(hot(old | {"web": group(1, thing())}, policies=rollout("old", "web", gates=BEFORE)))
    bench.apply(hot({"web": group(1, thing())}, policies=rollout("web", gates=BEFORE)))
    assert (batches(bench), bench.log) == ([["old"]], [])
    bench.submit("verdict", gate=bench.open_gates[0].id, verdict="approve")
    bench.crash()
    bench.settle()
    assert bench.log == ["delete user", *([] if retained else ["delete old"])]


def test_the_members_of_a_retained_group_stay_in_the_world(bench):
    groups = {"old": group(2, thing()) | {"deletion_policy": "Retain"}, "web": group(1, thing())}
    bench.apply(hot(groups, policies=rollout(*groups)))
    assert bench.apply(hot({"web": groups["web"]}, policies=rollout("web"))).status == "completed"
    assert (batches(bench), len(bench.world)) == ([["old/1"], ["old/0"]], 3)


def test_a_target_that_only_the_policy_drops_is_left_alone(bench):
    groups = {name: group(2, thing()) for name in "ab"}
    bench.apply(hot(groups, policies=rollout("a", "b")))
    assert (bench.apply(hot(groups, policies=rollout("a"))).status, bench.log) == ("completed", [])


def test_a_consumer_that_turns_away_from_the_pool_is_not_taken_back(bench):
    groups = {name: group(2, thing()) for name in "ab"}
    bench.apply(hot(groups | {"lb": thing(value=attr("b", "refs"))}, policies=rollout("a", "b")))
    bench.apply(hot({"a": groups["a"], "lb": thing(value="elsewhere")}, policies=rollout("a")))
    assert (bench.status, bench.objects()["lb"]) == ("UPDATE_COMPLETE", "elsewhere")


def test_a_consumer_of_a_component_follows_it_from_the_old_group_to_the_new():
    def template(name):
        resources = {name: group(2, server(image=name)), "lb": thing(value=attr("app", "out"))}
        policies = rollout(name, min_in_service="100%", max_surge=1)
        return hot(resources, components={"app": component()}, hosting={"app": name}, policies=policies)

    bench = HostingBench()
    bench.apply(template("old"))
    bench.start(template("new"))
    while bench.queued:
        bench.claim()
        bench.finish()
        listed = {entry.rpartition(" ")[2] for entry in bench.objects()["lb"]}
        assert len(listed) >= 2
        assert listed <= bench.world.keys()
    assert (bench.status, sorted(bench.installed("app"))) == ("UPDATE_COMPLETE", ["new-0", "new-1"])
