"""Checks and repairs, in the core."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stackroll_schemas.values import MASK
from stackroll_workers.performing import result_of
from tests.drift.support import changes, edit, findings, lose
from tests.support.bench import Bench
from tests.support.hosting import HostingBench, component, on_web, server
from tests.support.templates import attr, group, hot, rollout, thing

SIGN_OFF = {"sign_off": {"when": "after_batch"}}


def pool(size=4, value=1, **policy):
    resources = {"web": group(size, thing(value=value)), "lb": thing(value=attr("web", "id"))}
    return hot(resources, policies=rollout("web", **policy))


def blind_check(bench, path, **fields):
    """The check of one resource cannot look."""
    bench.log.clear()
    job = bench.submit("check", **fields)
    bench.claim_all()
    bench.finish(path, fail=True)
    bench.settle()
    return bench.replies[job]


def test_a_check_gives_what_is_wanted_and_what_is_found_and_changes_nothing(bench):
    bench.apply(hot({"a": thing(value=1), "b": thing(), "c": thing()}))
    edit(bench, "a", value=2)
    lose(bench, "b")
    reply = bench.do("check")
    assert (reply.status, changes(bench)) == ("failed", [])
    assert [(f.path, f.kind) for f in reply.findings] == [("a", "changed"), ("b", "gone")]
    assert reply.findings[0].differences[0].model_dump() == {"name": "value", "wanted": 1, "found": 2}
    assert bench.stack.header.checks.drifted == 2


@pytest.mark.parametrize("by", ["repair", "apply"])
def test_drift_is_mended_in_place_where_the_type_can_and_by_replacement_otherwise(bench, by):
    template = hot(
        {name: thing(value=1, image=1) for name in "abcd"} | {"user": thing(value=attr("c", "id"))}
    )
    bench.apply(template)
    edit(bench, "a", value=2)
    edit(bench, "b", image=2)
    lose(bench, "c")
    reply = bench.do("check", repair=by == "repair")
    reply = bench.apply(template) if by == "apply" else reply
    replaced = [f"{verb} {name}" for verb in ("create", "delete") for name in "bc"]
    assert (reply.status, sorted(changes(bench))) == ("completed", [*replaced, "update a", "update user"])
    assert bench.objects() == dict.fromkeys("abcd", 1) | {"user": bench.stack.current["c"].attributes["id"]}
    assert (findings(bench), bench.stack.header.checks.drifted) == ({}, 0)
    assert bench.do("check").status == "completed"


def test_a_check_that_could_not_look_is_not_drift(bench):
    template = hot({"a": thing(), "b": thing()})
    bench.apply(template)
    lose(bench, "b")
    reply = blind_check(bench, "a", repair=True)
    assert (reply.status, changes(bench)) == ("failed", ["create b", "delete b"])
    assert reply.reason == "not repaired: a: it could not be checked: it was told to fail"
    assert (bench.stack.header.checks.drifted, bench.stack.header.checks.unchecked) == (0, 1)
    bench.submit("check")
    bench.do("cancel")  # Withdrawing a check must not turn the earlier one into a failure of the object.
    assert bench.plan(template).changes == []
    assert (bench.apply(template).status, changes(bench)) == ("completed", [])
    assert (bench.do("check").status, findings(bench)) == ("completed", {})


def test_an_earlier_finding_is_not_acted_on_once_a_check_could_not_confirm_it(bench):
    bench.apply(hot({"a": thing()}))
    edit(bench, "a", image=2)
    bench.do("check")
    assert (blind_check(bench, "a", repair=True).status, changes(bench)) == ("failed", [])


def test_a_rollback_neither_trusts_nor_gives_up_a_copy_that_it_could_not_check(bench):
    bench.apply(hot({"a": thing(image=1)}))
    bench.apply(hot({"a": thing(image=2), "b": thing("a", fail=True)}))
    job = bench.submit("rollback")
    bench.claim_all()
    bench.finish("a", fail=True)
    assert "could not be checked" in bench.replies[job].reason
    assert (bench.do("rollback").status, "create a" in bench.log) == ("completed", False)
    assert bench.objects("image") == {"a": 1}


def test_what_is_stateful_is_replaced_only_with_consent(bench):
    bench.apply(hot({"disk": thing(stateful=True, image=1, value=1), "a": thing()}))
    edit(bench, "disk", value=2)
    assert (bench.do("check", repair=True).status, changes(bench)) == ("completed", ["update disk"])
    edit(bench, "disk", image=2)
    lose(bench, "a")
    reply = bench.do("check", repair=True)
    assert (reply.status, changes(bench), "stateful: disk;" in reply.reason) == ("failed", [], True)
    assert bench.do("check", repair=True, allow_destroy=True).status == "completed"
    assert bench.objects("image") == {"disk": 1, "a": None}


def test_a_server_is_replaced_without_consent_only_if_its_disk_is_gone_already(bench):
    bench.apply(hot({"web": server(image=1)}))
    edit(bench, "web", image=2)
    assert ("consent" in bench.do("check", repair=True).reason, changes(bench)) == (True, [])
    lose(bench, "web")
    assert (bench.do("check", repair=True).status, bench.objects("image")) == ("completed", {"web": 1})


def test_nor_is_it_replaced_in_the_wake_of_another_repair_or_by_resuming(bench):
    bench.apply(hot({"net": thing(), "disk": thing(stateful=True, image=attr("net", "id"))}))
    disk = bench.stack.current["disk"].physical_id
    lose(bench, "net")
    assert "stateful: disk;" in bench.do("check", repair=True).reason
    assert "stateful: disk;" in bench.do("resume").reason
    assert (bench.stack.current["disk"].physical_id, disk in bench.world) == (disk, True)
    assert bench.do("check", repair=True, allow_destroy=True).status == "completed"
    assert (disk in bench.world, len(bench.world)) == (False, 2)


def test_nor_by_a_retirement_after_a_check(bench):
    bench.apply(hot({"web": group(2, thing()), "disk": thing(stateful=True)}))
    edit(bench, "disk", image=2)
    bench.do("check")
    assert "stateful: disk;" in bench.do("retire", group="web", members=["0"]).reason
    assert not [entry for entry in bench.log if "disk" in entry]


def test_members_that_only_differ_keep_serving_and_are_repaired_within_the_floor(bench):
    bench.apply(pool(steps=[4], min_in_service=3, gates=SIGN_OFF))
    edit(bench, "web/0", "web/1", "web/2", value=9)
    job = bench.submit("check", repair=True)
    listed = []
    while not bench.replies[job].final:
        if bench.queued or bench.running:
            bench.claim() if bench.queued else bench.finish()
        else:
            bench.submit("verdict", gate=bench.open_gates[0].id, verdict="approve")
        listed.append(len(bench.objects()["lb"]))
    assert (bench.replies[job].status, min(listed), len(bench.gates)) == ("completed", 3, 3)
    assert [bench.objects()[f"web/{n}"] for n in range(4)] == [1] * 4
    assert [finding.path for finding in bench.replies[job].findings] == ["web/0", "web/1", "web/2"]


def test_an_aborted_repair_holds_and_can_be_taken_up_again(bench):
    bench.apply(pool(gates=SIGN_OFF))
    lose(bench, "web/0", "web/1")
    job = bench.submit("check", repair=True)
    bench.settle()
    assert "cannot be rolled back" in bench.replies[bench.submit("cancel", rollback=True)].reason
    bench.answer("abort")
    assert (bench.replies[job].status, bench.stack.header.held, len(findings(bench))) == ("failed", True, 1)
    job = bench.submit("check", repair=True)
    bench.settle()
    bench.approve_all()
    assert (bench.replies[job].status, len(bench.objects())) == ("completed", 5)


def test_a_repair_does_not_carry_on_an_update_that_is_held(bench):
    bench.apply(pool())
    bench.apply(pool(value=2, gates=SIGN_OFF, on_abort="hold"))
    bench.answer("abort")
    assert bench.do("check", repair=True).code == "conflict"
    bench.do("check")
    assert (bench.stack.header.held, changes(bench)) == (True, [])


def test_what_is_found_in_place_of_a_secret_or_repeats_one_is_masked_and_sealed(bench):
    parameters = {"password": {"type": "string", "hidden": True, "default": "hunter2"}}
    bench.apply(
        hot({"a": thing(value={"get_param": "password"}), "b": thing(value="x")}, parameters=parameters)
    )
    edit(bench, "a", value="the next password")
    edit(bench, "b", value="copied: hunter2")
    reply = bench.do("check")
    assert [(d.wanted, d.found) for f in reply.findings for d in f.differences] == [(MASK, MASK), ("x", MASK)]
    stored = b"".join([bench._header, *bench._rows.values(), repr(bench.events).encode()])
    assert b"hunter2" not in stored
    assert b"next password" not in stored


def test_a_reply_stays_small_whatever_is_found(bench):
    bench.apply(hot({"web": group(40, thing(value="x"))}))
    edit(bench, *(f"web/{n}" for n in range(40)), value="y" * 10_000, image="z" * 100_000)
    reply = bench.do("check")
    assert len(reply.model_dump_json()) < 300_000
    assert reply.reason.endswith("(and 39 more)")


@given(
    st.lists(st.sampled_from(["keep", "lose", "value", "image"]), min_size=4, max_size=4), st.integers(0, 30)
)
def test_a_repair_survives_a_crash_at_any_point_and_touches_only_what_drifted(harms, crash_after):
    bench = Bench()
    bench.apply(pool(steps=[1, 2], min_in_service=1))
    for number, harm in enumerate(harms):
        if harm != "keep":
            lose(bench, f"web/{number}") if harm == "lose" else edit(bench, f"web/{number}", **{harm: 9})
    bench.log.clear()
    job = bench.submit("check", repair=True)
    for _ in range(crash_after):
        if bench.queued or bench.running:
            bench.claim() if bench.queued else bench.finish()
    bench.crash()
    bench.settle()
    bench.check_store()
    harmed = {f"web/{number}" for number, harm in enumerate(harms) if harm != "keep"}
    assert (bench.replies[job].status, {f.path for f in bench.replies[job].findings}) == ("completed", harmed)
    assert {entry.split()[1] for entry in changes(bench)} - {"lb"} == harmed
    assert (len(bench.objects()), len(bench.objects()["lb"]), bench.do("check").status) == (5, 4, "completed")


@pytest.mark.parametrize("policies", [{}, rollout("web", min_in_service=1)])
def test_a_server_that_is_gone_comes_back_with_its_components(policies):
    bench = HostingBench()
    bench.apply(on_web({"app": component() | {"delete": "stop"}}, policies=policies))
    [instance] = [path for path, row in bench.stack.current.items() if row.host == "web/1"]
    lose(bench, "web/1", instance)
    bench.submit("check", repair=True)
    for task in list(bench.queued):  # Nothing answers for the component.
        Bench.claim(bench, task)
    bench.finish(instance, fail=True)
    bench.settle()
    assert (bench.status, bench.stack.operation.reason, findings(bench)) == ("UPDATE_COMPLETE", "", {})
    assert bench.objects("server")[instance] == bench.stack.current["web/1"].physical_id


@pytest.mark.parametrize(("drift", "mended"), [(None, ["update a"]), ("gone", ["create a", "delete a"])])
def test_an_update_that_finds_its_object_gone_is_not_tried_again(bench, drift, mended):
    def balancer(value):
        return hot({"a": thing(value=value) | {"type": "Test::Balancer"}})

    bench.apply(balancer(1))
    bench.start(balancer(2))
    bench.claim()
    task, run = bench.running.pop()
    bench.report(result_of(task, "failed", run=run, reason="no", drift=drift))
    assert (bench.apply(balancer(2)).status, bench.log) == ("completed", mended)
