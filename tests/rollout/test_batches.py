from functools import partial

import pytest

from stackroll.errors import Refused
from tests.rollout.situations import AFTER, BOTH, batches, fleet, releases
from tests.support.templates import listed_pool


def test_a_first_create_is_not_gated(bench):
    assert bench.apply(fleet(1, gates=BOTH)).status == "completed"
    assert batches(bench) == []


@pytest.mark.parametrize(
    ("policy", "sizes"),
    [
        ({}, [1] * 10),
        ({"steps": [1, "25%", 4]}, [1, 2, 4, 3]),
        ({"steps": ["100%"], "min_in_service": "65%"}, [3, 3, 3, 1]),
        ({"steps": ["1%"]}, [1] * 10),
    ],
)
def test_steps_round_down_and_shrink_to_fit_the_floor(bench, policy, sizes):
    bench.apply(fleet(1, 10, **policy))
    bench.apply(fleet(2, 10, **policy))
    assert list(map(len, batches(bench))) == sizes
    assert releases(bench) == [2] * 10


def test_nothing_changes_before_its_gate_approves(bench):
    bench.apply(fleet(1, 2, gates=BOTH))
    job = bench.apply(fleet(2, 2, gates=BOTH)).id
    seen = []
    while bench.open_gates:
        seen.append((bench.open_gates[0].name, releases(bench)))
        bench.answer("approve")
    assert seen == [("drain", [1, 1]), ("smoke", [1, 2]), ("drain", [1, 2]), ("smoke", [2, 2])]
    assert bench.replies[job].status == "completed"


def test_an_abort_rolls_back_through_the_before_gates_alone(bench):
    bench.apply(fleet(1, gates=BOTH))
    job = bench.apply(fleet(2, gates=BOTH)).id
    for _ in range(3):
        bench.answer("approve")
    bench.gates.clear()
    bench.answer("abort", reason="errors are up")
    bench.approve_all()
    assert [(gate.name, gate.rollback) for gate in bench.gates.values() if gate.operation == 3] == [
        ("drain", True)
    ] * 2
    assert (releases(bench), bench.status) == ([1] * 5, "ROLLBACK_COMPLETE")
    assert bench.replies[job].status == "failed"
    assert "errors are up" in bench.replies[job].reason


def test_silence_aborts_at_the_deadline_and_does_not_use_up_the_stacks_timeout(bench):
    bench.apply(fleet(1, gates=AFTER), timeout=30)
    job = bench.apply(fleet(2, gates=AFTER)).id
    bench.wait(59)
    assert bench.open_gates
    bench.wait(1)
    bench.settle()
    assert releases(bench) == [1] * 5
    assert "gate 'smoke' of batch 1 timed out" in bench.replies[job].reason


def test_a_failed_member_aborts(bench):
    bench.apply(fleet(1))
    bench.start(fleet(2))
    bench.claim()
    bench.finish(fail=True)
    bench.settle()
    assert (releases(bench), bench.status) == ([1] * 5, "ROLLBACK_COMPLETE")


def test_the_first_final_verdict_wins(bench):
    gates = AFTER | {"other": {"when": "after_batch"}}
    bench.apply(fleet(1, gates=gates))
    bench.apply(fleet(2, gates=gates))
    gate = bench.open_gates[0]
    outcomes = [bench.answer(verdict, gate) for verdict in ("approve", "approve", "abort")]
    assert [(reply.status, reply.code) for reply in outcomes] == [("completed", None)] * 2 + [
        ("refused", "conflict")
    ]


def test_a_floor_that_cannot_be_kept_is_refused_before_any_change(bench):
    bench.apply(fleet(1, min_in_service="100%"))
    reply = bench.apply(fleet(2, min_in_service="100%"))
    assert (reply.status, bench.log, bench.stack.header.revision) == ("refused", [], 1)
    assert "min_in_service is 5 in a pool of 5" in reply.reason


def test_a_floor_above_the_size_is_refused_from_the_start(bench):
    with pytest.raises(Refused, match="min_in_service 6, but its pool has 5"):
        bench.apply(fleet(1, min_in_service=6))


def test_a_reader_never_lists_a_member_that_is_being_changed(bench):
    template = partial(listed_pool, 2)
    bench.apply(template("old"))
    bench.start(template("new"))
    seen = []
    while bench.queued:
        seen.append((bench.queued[0].path, bench.queued[0].properties["value"]))
        bench.claim()
        bench.finish()
    assert seen == [
        ("lb", ["old-0"]),
        ("web/1", "new-1"),
        ("lb", ["old-0", "new-1"]),
        ("lb", ["new-1"]),
        ("web/0", "new-0"),
        ("lb", ["new-0", "new-1"]),
    ]
