"""Scheduled checks, in the core."""

from stackroll.converge.patrol import AT_ONCE, PATIENCE_SECONDS
from tests.drift.support import changes, edit, findings, lose, tick
from tests.support.templates import group, hot, rollout, thing

PAIR = hot({"a": thing(value=1), "b": thing(value=1)})


def patrol(bench, after=60):
    """Gives the kinds of its events."""
    seen = len(bench.events)
    tick(bench, after)
    bench.settle()
    return [event.kind for event in bench.events[seen:]]


def test_it_tells_only_of_what_is_new_and_changes_no_status_or_plan(bench):
    bench.apply(PAIR)
    assert bench.do("check", every=60).status == "completed"
    assert (patrol(bench, 0), bench.log) == ([], ["check a", "check b"])
    lose(bench, "a")
    assert (patrol(bench, 59), bench.log) == ([], [])
    assert (patrol(bench, 1), findings(bench)) == (["drift.found"], {"a": "gone"})
    assert (patrol(bench), bench.stack.header.checks.drifted) == ([], 1)
    assert (bench.status, bench.stack.current["a"].action) == ("CREATE_COMPLETE", "CREATE")
    assert (bench.plan(PAIR).changes, bench.machine.idle) == ([], True)
    bench.do("check", every=0)
    assert (patrol(bench), bench.log) == ([], [])


def test_it_sees_that_drift_was_mended_by_hand(bench):
    bench.apply(PAIR)
    edit(bench, "a", image=2)
    bench.do("check")
    bench.do("check", every=60)
    edit(bench, "a", image=None)
    assert "drift.cleared" in patrol(bench)
    assert (findings(bench), bench.plan(PAIR).changes) == ({}, [])


def test_an_update_does_not_wait_for_it_and_it_does_not_disturb_an_update(bench):
    bench.apply(PAIR)
    bench.do("check", every=60)
    tick(bench)
    bench.claim_all()  # These checks never end.
    hanging, bench.running = bench.running, []
    newer = hot({"a": thing(value=2), "b": thing(value=2)})
    assert [change.action for change in bench.plan(newer).changes] == ["update"] * 2
    job = bench.start(newer)
    tick(bench)
    bench.settle()
    assert (bench.replies[job].status, bench.log) == ("completed", ["update a", "update b"])
    bench.running = hanging
    bench.settle()
    assert findings(bench) == {}  # They compared the new objects with the old properties.
    assert (patrol(bench, 0), bench.log) == ([], ["check a", "check b"])


def test_it_goes_on_after_a_job_that_begins_nothing_and_after_a_crash(bench):
    bench.apply(hot({"web": group(40, thing())}))
    bench.do("check", every=60)
    tick(bench)
    assert len(bench.queued) == AT_ONCE
    bench.do("pause")
    assert len(set(bench.log)) == 40
    tick(bench, 60)
    bench.crash()
    bench.settle()
    lose(bench, "web/39")
    assert (patrol(bench, 0), findings(bench)) == (["drift.found"], {"web/39": "gone"})


def test_with_no_worker_it_ends_and_finds_no_drift(bench):
    bench.apply(PAIR)
    bench.do("check", every=60, repair=True)
    tick(bench)
    bench.wait(PATIENCE_SECONDS)
    assert (findings(bench), bench.machine.idle) == ({"a": "unchecked", "b": "unchecked"}, True)
    assert bench.status == "CREATE_COMPLETE"


def test_it_repairs_if_asked_but_never_what_is_stateful(bench):
    bench.apply(hot({"a": thing(value=1), "disk": thing(stateful=True)}))
    assert bench.do("check", every=60, repair=True, allow_destroy=True).status == "refused"
    bench.do("check", every=60, repair=True)
    edit(bench, "a", value=2)
    patrol(bench)
    assert (changes(bench), bench.status, findings(bench)) == (["update a"], "UPDATE_COMPLETE", {})
    edit(bench, "disk", image=2)
    patrol(bench)
    assert (changes(bench), findings(bench)) == ([], {"disk": "changed"})


def test_it_neither_hides_nor_carries_on_an_update_that_is_held(bench):
    def fleet(value):
        policy = rollout("web", on_abort="hold", gates={"sign_off": {"when": "after_batch"}})
        return hot({"web": group(2, thing(value=value)), "a": thing()}, policies=policy)

    bench.apply(fleet(1))
    bench.do("check", every=60, repair=True)
    bench.apply(fleet(2))
    assert (patrol(bench), bench.log, len(bench.open_gates)) == ([], [], 1)
    bench.answer("abort")
    lose(bench, "a")
    assert (patrol(bench), changes(bench)) == (["drift.found"], [])
    assert (bench.status, bench.stack.header.held) == ("UPDATE_FAILED", True)


def test_it_passes_over_a_suspended_stack_and_ends_with_a_deleted_one(bench):
    bench.apply(PAIR)
    bench.do("check", every=60)
    bench.do("suspend")
    assert (patrol(bench), bench.log) == ([], [])
    bench.do("delete")
    assert bench.stack.header.checks is None
