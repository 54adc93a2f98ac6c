"""Random pools, policies and mishaps. STACKROLL_TEST_EXAMPLES sets how many, STACKROLL_TEST_SEED which."""

import os
import sys
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, reject, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from stackroll.errors import Refused
from stackroll.rollout.policy import RolloutPolicy
from tests.rollout.fleet import Release, Shape
from tests.rollout.witness import Witness, member_of, target_of

# Read on import, since the suite then clears every STACKROLL_ variable.
EXAMPLES = int(os.environ.get("STACKROLL_TEST_EXAMPLES", 100))
SEED = int(os.environ.get("STACKROLL_TEST_SEED", 0))

GATE_TIMEOUT = 60
GATES = {
    "drain": {"when": "before_batch", "timeout": GATE_TIMEOUT},
    "smoke": {"when": "after_batch", "timeout": GATE_TIMEOUT},
    "sign_off": {"when": "after_batch", "batches": [1], "timeout": GATE_TIMEOUT, "on_timeout": "approve"},
}
policies = st.fixed_dictionaries(
    {
        "steps": st.sampled_from([[1], [2], [1, "50%"], ["100%"]]),
        "min_in_service": st.sampled_from(["50%", "75%", "100%", 2, 0]),
        "max_surge": st.sampled_from([0, 1, "50%"]),
        "pause": st.sampled_from([0, 0, 5]),
        "on_abort": st.sampled_from(["rollback", "rollback", "hold"]),
        "gates": st.sampled_from(
            [{name: GATES[name] for name in names} for names in ([], ["smoke"], ["drain", "smoke"], GATES)]
        ),
    }
)
shapes = st.builds(Shape, policies, *[st.booleans()] * 5)
changes = st.tuples(st.sampled_from([None, None, 0, 1, 2, 3, 4]), st.integers(0, 2), st.integers(0, 1))
"""For one target: another size or the same, a value and an image."""
targets = st.sampled_from(["a", "b", "ab", "as", "bs"])
choices = st.integers(0, 7)


class Rollouts(RuleBasedStateMachine):
    bench = None

    @initialize(
        shape=shapes,
        sizes=st.tuples(st.integers(1, 4), st.sampled_from([2, 1, 0, None])),
        single=st.booleans(),
        a=changes,
        b=changes,
        names=st.none() | targets,
    )
    def create_and_start_a_rollout(self, shape, sizes, single, a, b, names=None):
        releases = {"a": Release(sizes[0])} | ({"s": Release(1)} if single else {})
        if sizes[1] is not None or shape.staged:
            releases["b"] = Release(sizes[1] or 0)
        bench = Witness(shape)
        try:
            bench.apply(**shape.source(releases, 0))
        except Refused:  # The floor is above the pool's size.
            reject()
        self.bench, self.shape, bench.watching = bench, shape, True
        self.revisions, self.asked, self.seen = {1: releases}, releases, len(bench.events)
        self.resized, bench.revisions = False, self.revisions
        self.note_settled()
        self.choose_targets(names, sizes[0]) if names else self.apply(a, b)

    # Requests.

    @rule(a=changes, b=changes)
    def apply(self, a, b):
        releases = dict(self.asked)
        for name, (size, value, image) in {"a": a, "b": b, "s": (None, *b[1:])}.items():
            if name in releases or (name == "b" and size):
                releases[name] = Release(releases[name].size if size is None else size, value, image)
        self.submit_revision(releases)

    @rule(names=targets, size=st.integers(1, 4))
    def choose_targets(self, names, size):
        """Those that are left out are removed from the template."""
        self.submit_revision({n: self.asked.get(n, Release(1 if n == "s" else size)) for n in names})

    def submit_revision(self, releases):
        bench, before = self.bench, (len(self.bench.events), set(self.bench.sizes))
        self.expect(releases)
        with suppress(Refused):
            reply = bench.replies[bench.start(**self.shape.source(releases, len(self.revisions)))]
            if reply.status != "refused":
                self.asked = self.revisions[reply.revision] = releases
                return self.observe()
            assert "min_in_service is" in reply.reason
        assert len(bench.events) == before[0], "a refusal changed something"
        bench.sizes = before[1]
        return None

    @rule(named=st.none() | st.integers(1, 3))
    def roll_back(self, named):
        revision = self.bench.machine.revision_for(self.bench.job("rollback", revision=named))
        if revision:
            self.expect(self.revisions[revision])
        self.request("rollback", revision=named)

    @rule(
        job=st.sampled_from([("pause", {}), ("resume", {}), ("cancel", {}), ("cancel", {"rollback": True})])
    )
    def intervene(self, job):
        self.request(job[0], **job[1])

    @rule(choice=choices, refill=st.booleans())
    def retire(self, choice, refill):
        if members := sorted(member for member in self.bench.members() if target_of(member) != "s"):
            group, _, name = members[choice % len(members)].rpartition("/")
            self.resize(0 if refill else -1)
            self.request("retire", group=group, members=[name], replace=refill)

    @precondition(lambda self: self.shape.autoscaling)
    @rule(up=st.booleans())
    def scale(self, up):
        self.resize(1 if up else -1)
        self.request("signal", resource=self.shape.path("grow" if up else "shrink"))

    # Workers, hooks, the clock and mishaps.

    @precondition(lambda self: self.has_work())
    @rule(steps=st.integers(1, 12), choice=choices)
    def proceed(self, steps, choice):
        for _ in range(steps):
            self.step(choice)

    @precondition(lambda self: self.has_work())
    @rule(steps=st.integers(0, 12), choice=choices)
    def proceed_and_go_wrong(self, steps, choice):
        self.proceed(steps, choice)
        bench = self.bench
        bench.claim_all()
        if bench.running:
            bench.finish(bench.running[choice % len(bench.running)][0].path, fail=True)
        elif bench.open_gates:
            self.request("verdict", gate=bench.open_gates[-1].id, verdict="abort")
        self.observe()

    @precondition(lambda self: self.bench.gates)
    @rule(choice=choices, verdict=st.sampled_from(["approve", "abort", "wait"]))
    def answer_a_recent_gate(self, choice, verdict):
        gate = list(self.bench.gates.values())[-1 - choice % min(3, len(self.bench.gates))]
        if gate.status == "open" and verdict == "approve":
            self.bench.approved.add(gate.id)
        before, was_open = len(self.bench.events), gate.status == "open"
        self.request("verdict", gate=gate.id, verdict=verdict)
        assert was_open or len(self.bench.events) == before, "a late verdict changed something"

    @precondition(lambda self: not self.bench.running)
    @rule(seconds=st.sampled_from([5, GATE_TIMEOUT, 4000]))
    def wait(self, seconds):
        self.bench.wait(seconds)
        self.observe()

    @rule(choice=choices)
    def fall_sick(self, choice):
        bench = self.bench
        copies = [item.path for item in bench.servers().values()]
        if servers := [(key, item) for key, item in bench.servers().items() if copies.count(item.path) == 1]:
            key, server = servers[choice % len(servers)]
            if bench.replies[bench.submit("mark", resource=server.path)].status != "refused":
                bench.sick.add(key)
                bench.surprises += bool(bench.queued or bench.running)
            self.observe()

    @rule()
    def crash(self):
        self.bench.check_store()
        self.bench.crash()
        self.observe()

    def teardown(self):
        """Whatever has happened, the stack can be brought to rest, and then deleted without a trace."""
        if self.bench is None or sys.exception():
            return
        bench = self.bench
        self.request("resume")
        self.finish()
        self.submit_revision(self.asked)
        self.finish()
        assert bench.status.endswith("COMPLETE") or "min_in_service" in self.last_reason(), self.last_reason()
        bench.check_store()
        bench.watching = False
        assert bench.do("delete").status == "completed"
        assert not bench.world

    # What the rules share.

    def has_work(self):
        return self.bench.queued or self.bench.running or self.bench.stack.header.running

    def step(self, choice):
        bench = self.bench
        if bench.queued and (choice % 2 == 0 or not bench.running):
            bench.claim(bench.queued[choice % len(bench.queued)])
        elif bench.running:
            bench.finish(bench.running[choice % len(bench.running)][0].path)
        elif bench.open_gates:
            bench.approved.add((gate := bench.open_gates[choice % len(bench.open_gates)]).id)
            bench.submit("verdict", gate=gate.id, verdict="approve")
        elif self.has_work():
            bench.wait(5)
        self.observe()

    def finish(self):
        for _ in range(1000):
            if not self.has_work():
                return
            self.step(0)
        pytest.fail("the operation does not end")

    def request(self, action, **fields):
        self.bench.submit(action, **fields)
        self.observe()

    def expect(self, releases):
        """Unless its count changes, a group keeps a size that `retire` or a signal gave it."""
        for name in "abs":
            self.options[name].add(releases[name].size if name in releases else 0)
        self.bench.sizes.add(sum(release.size for release in releases.values()))
        self.count_sizes()

    def resize(self, change):
        self.resized = True
        for name in "ab":
            self.options[name] |= {max(0, size + change) for size in self.options[name]}
        self.count_sizes()

    def count_sizes(self):
        if self.resized:
            self.bench.sizes |= {sum(map(extreme, self.options.values())) for extreme in (min, max)}

    def note_settled(self):
        members = self.bench.members()
        self.options = {name: {sum(target_of(member) == name for member in members)} for name in "abs"}
        self.bench.sizes = {len(members)}

    def last_reason(self):
        replies = [reply.reason for reply in self.bench.replies.values()]
        return f"{replies[-1]} {self.bench.stack.operation.reason}"

    def observe(self):
        bench, events = self.bench, self.bench.events[self.seen :]
        self.seen = len(bench.events)
        if not (bench.queued or bench.running):
            bench.surprises = 0
        assert not any("a bug in stackroll" in event.data.get("reason", "") for event in events)
        if events and events[-1].kind == "operation.completed":
            self.check_arrival(self.revisions[events[-1].data["revision"]])
            self.note_settled()

    def check_arrival(self, releases):
        bench, servers = self.bench, self.bench.servers()
        assert len(servers) == len(bench.members()), "an old copy was left behind"
        assert bench.in_service() == bench.members()
        for server in servers.values():
            release = releases[target_of(member_of(server.path))]
            assert replace(release, **{key: server.properties[key] for key in ("value", "image")}) == release
        if not self.resized:
            assert len(servers) == sum(release.size for release in releases.values())


def run(examples, **options):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=10,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        **options,
    )
    run_state_machine_as_test(seed(SEED)(Rollouts), settings=chosen)


@pytest.mark.timeout(0)  # A long run takes as long as it is asked to.
def test_the_floor_the_ceiling_the_gates_and_the_consumers_hold_whatever_happens():
    run(EXAMPLES)


def test_the_state_machine_notices_a_floor_that_is_one_too_low(monkeypatch):
    floor = RolloutPolicy.floor
    monkeypatch.setattr(RolloutPolicy, "floor", lambda *args: max(0, floor(*args) - 1))
    with pytest.raises(AssertionError, match=r"P4: .* the floor is"):
        run(1000, phases=[Phase.generate], report_multiple_bugs=False)


def test_what_a_superseded_rollback_had_restored_needs_no_after_gate():
    state, old = Rollouts(), (None, 0, 0)
    shape = Shape({"min_in_service": 0, "max_surge": 0, "gates": {"smoke": GATES["smoke"]}})
    state.create_and_start_a_rollout(shape, (2, None), False, (None, 0, 1), old)
    state.bench.settle()
    state.intervene(("cancel", {"rollback": True}))
    while not any(task.verb == "delete" for task in state.bench.queued):
        state.step(0)
    state.apply(old, old)
    state.finish()
    assert (state.bench.status, len(state.bench.gates)) == ("UPDATE_COMPLETE", 1)


@pytest.mark.parametrize("may_be_half_changed", [False, True])
def test_a_single_resource_of_a_cancelled_batch_holds_the_floor_unless_it(may_be_half_changed):
    state = Rollouts()
    shape = Shape({"min_in_service": "50%", "max_surge": 0, "gates": {}}, nested_members=may_be_half_changed)
    state.create_and_start_a_rollout(shape, (1, None), True, (0, 0, 0), (None, 0, 1))
    state.intervene(("cancel", {}))
    state.fall_sick(list(state.bench.servers()).index(*state.bench.servers("a/0")))
    state.submit_revision(state.asked)
    state.finish()
    assert state.bench.in_service() == {"s"}
    assert ("min_in_service is 1" in state.last_reason()) != may_be_half_changed


def test_a_nested_member_that_a_signal_calls_back_from_deletion_is_put_in_service():
    state, same = Rollouts(), (None, 0, 0)
    shape = Shape({"min_in_service": 0, "max_surge": 0, "gates": {}}, nested_members=True, autoscaling=True)
    state.create_and_start_a_rollout(shape, (1, None), False, same, same)
    state.finish()
    for up in (True, False, True):
        state.scale(up)
    state.finish()
    assert state.bench.in_service() == {"a/0", "a/1"}
