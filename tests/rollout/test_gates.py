"""Verdicts and deadlines."""

from stackroll.converge.facts import HookAnswered
from stackroll_schemas.gates import Verdict
from tests.rollout.situations import AFTER, BEFORE, BOTH, approve, fleet, releases
from tests.support.templates import group, hot, rollout, thing


def start(bench, count=2, **policy):
    bench.apply(fleet(1, count, **policy))
    return bench.apply(fleet(2, count, **policy)).id


def seen(bench, kind, detail):
    return [event.data[detail] for event in bench.events if event.kind == kind]


def test_an_approver_who_answers_the_instant_it_is_told_finds_the_gate_stored(bench):
    start(bench, gates=BEFORE)
    (told,) = seen(bench, "gate.opened", "gate")
    bench.crash()  # Leaves only what was committed with that event.
    assert bench.do("verdict", gate=told, verdict="approve").status == "completed"
    assert releases(bench) == [1, 2]


def test_a_batch_goes_on_only_when_all_its_gates_approve(bench):
    start(bench, gates=BEFORE | {"freeze": {"when": "before_batch"}})
    approve(bench, 1)
    assert releases(bench) == [1, 1]
    approve(bench, 1)
    assert releases(bench) == [1, 2]


def test_when_a_hook_never_answers_the_declared_default_applies_with_a_reason(bench):
    start(bench, 1, gates={"smoke": AFTER["smoke"] | {"on_timeout": "approve"}})
    bench.wait(60)
    assert (bench.status, seen(bench, "gate.expired", "reason")) == (
        "UPDATE_COMPLETE",
        ["no verdict came in 60 s"],
    )


def test_wait_moves_the_deadline_up_to_the_cap(bench):
    job = start(bench, gates={"smoke": AFTER["smoke"] | {"max_wait": 70}})
    for _ in range(2):
        bench.wait(50)
        bench.answer("wait", reason="still warming up")
    bench.wait(29)
    assert bench.open_gates
    bench.wait(1)
    bench.settle()
    assert "no verdict came in 130 s (still warming up)" in bench.replies[job].reason


def test_an_approval_that_comes_after_the_deadline_does_not_count(bench):
    start(bench, gates=AFTER)
    gate, bench.now = bench.open_gates[0], bench.now + 61
    bench.machine.handle(HookAnswered(gate.id, Verdict(verdict="approve")), bench.now)
    assert bench.answer("approve", gate).code == "conflict"
    assert releases(bench) == [1, 1]


def test_an_abort_takes_effect_while_another_gate_waits(bench):
    start(bench, gates=AFTER | {"sign_off": {"when": "after_batch", "timeout": "1d"}})
    bench.answer("abort")
    assert (releases(bench), bench.open_gates) == ([1, 1], [])
    assert [(gate.status, gate.outcome) for gate in bench.gates.values()] == [
        ("aborted", "aborted"),
        ("void", "aborted"),
    ]


def test_a_changed_member_whose_health_fails_while_a_gate_waits_aborts_at_once(bench):
    job = start(bench, gates=AFTER)
    approve(bench, 1)
    bench.do("mark", resource="web/1", reason="it stopped answering")
    assert (releases(bench), bench.status) == ([1, 1], "ROLLBACK_COMPLETE")
    assert "web/1: it stopped answering" in bench.replies[job].reason


def test_a_member_whose_input_fails_while_its_gate_waits_is_rolled_again_and_not_cleared_away(bench):
    for release in (1, 2):
        web = group(1, thing(value=[release, {"get_resource": "db"}]))
        bench.apply(hot({"db": thing(), "web": web}, policies=rollout("web", gates=AFTER)))
    bench.do("mark", resource="db")
    bench.approve_all()
    assert bench.log == ["create db", "update web/0", "delete db"]


def test_while_one_gate_stays_shut_earlier_hooks_are_not_asked_again(bench):
    start(bench, gates=BOTH | {"sign_off": {"when": "after_batch"}})
    approve(bench, 2)
    bench.crash()
    bench.do("pause")
    bench.do("resume")
    bench.wait(30)
    assert seen(bench, "gate.opened", "name") == ["drain", "smoke", "sign_off"]
    assert [gate.name for gate in bench.open_gates] == ["sign_off"]


def test_the_gate_still_holds_a_member_that_has_already_failed(bench):
    bench.apply(fleet(1, 2, gates=BEFORE))
    bench.do("mark", resource="web/0")
    bench.apply(fleet(1, 2, gates=BEFORE))
    assert bench.log == []
    approve(bench, 1)
    assert bench.log == ["create web/0", "delete web/0"]


def test_every_batch_is_closed_with_its_outcome(bench):
    start(bench, 3, gates=AFTER)
    approve(bench, 1)
    bench.apply(fleet(3, 3, gates=AFTER))
    bench.do("cancel")
    assert seen(bench, "batch.closed", "outcome") == ["completed", "superseded", "cancelled"]
    assert [gate.outcome for gate in bench.gates.values()] == ["completed", "superseded", "cancelled"]
