import random

import pytest

from stackroll.converge.actions import MAX_LOSSES
from tests.support.bench import LEASE
from tests.support.templates import attr, group, hot, rollout, thing

ONE = hot({"a": thing()})


def test_a_silent_worker_loses_its_task_to_another_under_the_same_key(bench):
    bench.start(ONE)
    bench.claim()
    [(first, _)] = bench.running
    bench.wait(LEASE)
    [second] = bench.queued
    assert (second.key, second.attempt, second.earlier_hosts) == (first.key, 2, ["host"])


def test_only_one_delivery_of_a_task_is_granted(bench):
    bench.start(ONE)
    bench.queued *= 2
    assert [bench.claim(), bench.claim()] == [True, False]


def test_a_late_result_does_not_count_once_another_run_has_started(bench):
    bench.start(ONE)
    bench.claim()
    bench.wait(LEASE)
    bench.claim()
    bench.finish()
    assert bench.status == "CREATE_IN_PROGRESS"
    bench.finish()
    assert bench.status == "CREATE_COMPLETE"


def test_a_repeated_result_changes_nothing(bench):
    bench.start(ONE)
    bench.claim()
    result = bench.finish()
    events = len(bench.events)
    bench.report(result)
    assert len(bench.events) == events


def test_a_task_that_keeps_killing_workers_fails(bench):
    job = bench.start(ONE)
    for _ in range(MAX_LOSSES):
        bench.claim()
        bench.running.clear()
        bench.wait(LEASE)
    assert "workers in turn were lost" in bench.replies[job].reason


def test_a_takeover_renews_leases_before_it_expires_any(bench):
    bench.start(ONE)
    bench.claim()
    bench.now += 10 * LEASE
    bench.crash()
    assert not bench.queued


def fleet(release):
    member = hot(
        {"vm": thing(image={"get_param": "image"}), "app": thing(value=attr("vm", "id"))},
        parameters={"image": {"type": "number"}},
        outputs={"id": {"value": attr("vm", "id")}},
    )
    gates = {"drain": {"when": "before_batch"}, "smoke": {"when": "after_batch"}}
    template = hot(
        {
            "g": group(4, {"type": "m.yaml", "properties": {"image": release}}),
            "lb": thing(value=attr("g", "id")),
        },
        policies=rollout("g", steps=[1, 2], min_in_service=3, max_surge=1, gates=gates),
    )
    return {"template": template, "files": {"m.yaml": member}}


@pytest.mark.parametrize("seed", range(25))
def test_crashes_at_any_point_of_a_rollout_repeat_no_work_and_no_gate(bench, seed):
    def roll(release, crash_chance):
        bench.log.clear()
        bench.gates.clear()
        job = bench.start(**fleet(release))
        while not bench.replies[job].final:
            bench.check_store()
            if rng.random() < crash_chance:
                bench.crash()
            moves = [bench.claim] * bool(bench.queued) + [bench.finish] * bool(bench.running)
            moves += [
                lambda g=gate: bench.submit("verdict", gate=g.id, verdict="approve")
                for gate in bench.open_gates
            ]
            rng.choice(moves)()
        assert bench.replies[job].status == "completed"
        return sorted(bench.log), [(gate.batch, gate.name) for gate in bench.gates.values()]

    rng = random.Random(seed)
    bench.apply(**fleet(1))
    assert roll(2, crash_chance=0) == roll(3, crash_chance=0.4)
    assert {image for path, image in bench.objects("image").items() if path.endswith("vm")} == {3}
    assert len(bench.world) == 9
