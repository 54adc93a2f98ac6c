"""Requests that come while another is being carried out."""

from tests.rollout.situations import AFTER, BEFORE, approve, batches, fleet, releases, scaled
from tests.support.templates import attr, group, hot, rollout, thing


def test_two_updates_that_race_to_replace_a_resource_make_one_replacement_and_the_newer_wins(bench):
    bench.apply(hot({"server": thing(image=1)}))
    older = bench.start(hot({"server": thing(image=2)}))
    assert bench.apply(hot({"server": thing(image=3)})).status == "completed"
    assert bench.log == ["create server", "delete server"]
    assert (bench.objects("image"), bench.replies[older].status) == ({"server": 3}, "superseded")


def test_after_a_cancel_nested_templates_start_nothing_new_and_running_steps_finish(bench):
    inner = hot({"first": thing(), "second": thing(depends_on="first")})
    bench.start(hot({"inner": {"type": "inner.yaml"}}), files={"inner.yaml": inner})
    bench.claim()
    cancel = bench.submit("cancel")
    bench.crash()
    assert bench.status == "CREATE_IN_PROGRESS"
    bench.settle()
    assert (list(bench.objects()), bench.status) == (["inner/first"], "CREATE_FAILED")
    assert bench.replies[cancel].status == "completed"


def test_v3_sent_while_v2_is_paused_half_way_keeps_the_pause_and_reaches_all_at_the_new_size(bench):
    bench.apply(fleet(1, 4, gates=AFTER))
    bench.apply(fleet(2, 4, gates=AFTER))
    approve(bench, 1)
    bench.do("pause")
    voided = bench.open_gates[0]
    job = bench.apply(fleet(3, 5, gates=AFTER)).id
    assert bench.answer("approve", voided).code == "conflict"
    bench.wait(86400)
    assert (bench.queued, releases(bench)) == ([], [1, 1, 2, 2])
    bench.do("resume")
    bench.approve_all()
    assert (releases(bench), bench.replies[job].status) == ([3] * 5, "completed")
    assert batches(bench, latest=True)[:2] == [["web/2"], ["web/4"]]  # The unapproved one, and then growth.


def test_a_newer_request_cannot_slip_an_unapproved_member_past_its_gates(bench):
    gates = {"sign_off": {"when": "after_batch", "batches": [2]}}
    bench.apply(fleet(1, 2, gates=gates))
    bench.apply(fleet(2, 2, gates=gates))
    bench.apply(fleet(2, 2, gates=gates) | {"description": "the same members"})
    assert [(member["name"], member["action"]) for member in bench.open_gates[0].members] == [("0", "verify")]


def test_a_retried_delete_shows_as_in_progress_at_once(bench):
    bench.apply(hot({"server": thing()}))
    bench.submit("delete")
    bench.claim()
    bench.finish(fail=True)
    assert bench.status == "DELETE_FAILED"
    bench.submit("delete")
    assert bench.status == "DELETE_IN_PROGRESS"


def test_a_scaling_signal_resizes_without_superseding(bench):
    bench.apply(hot(scaled(1), policies=rollout("web", gates=AFTER)))
    job = bench.apply(hot(scaled(2), policies=rollout("web", gates=AFTER))).id
    gate = bench.open_gates[0].id
    bench.do("signal", resource="grow")
    assert [gate.id for gate in bench.open_gates] == [gate]
    bench.approve_all()
    assert (releases(bench), bench.replies[job].status) == ([2] * 4, "completed")


def test_a_member_that_a_signal_has_sent_away_is_not_updated_by_its_open_batch(bench):
    bench.apply(hot(scaled(1, 2), policies=rollout("web", gates=BEFORE)))
    bench.apply(hot(scaled(2, 2), policies=rollout("web", gates=BEFORE)))
    approve(bench, 1)
    bench.do("signal", resource="shrink")
    bench.approve_all()
    assert (bench.log, bench.status) == (["delete web/0"], "UPDATE_COMPLETE")


def test_retiring_a_member_that_does_not_exist_is_refused_and_deletes_nothing(bench):
    bench.apply(fleet(1, 3))
    reply = bench.do("retire", group="web", members=["1", "7"])
    assert (reply.status, bench.log) == ("refused", [])
    assert "no member '7'" in reply.reason


def test_a_retired_member_is_gone_for_good_and_a_repeat_does_nothing_more(bench):
    bench.apply(fleet(1, 3))
    bench.do("retire", group="web", members=["1"])
    assert bench.log == ["delete web/1"]
    assert (bench.do("retire", group="web", members=["1"]).status, bench.log) == ("completed", [])
    bench.apply(fleet(1, 3))
    assert bench.log == []
    bench.do("retire", group="web", members=["0"], replace=True)
    assert sorted(bench.objects()) == ["web/2", "web/3"]


def test_a_repeated_retire_waits_with_the_first_and_leaves_its_gate_open(bench):
    resources = {"web": group(3, thing()), "lb": thing(value=attr("web", "refs"))}
    bench.apply(hot(resources, policies=rollout("web", gates=BEFORE)))
    jobs = [bench.do("retire", group="web", members=["1"]).id for _ in range(2)]
    approve(bench, 1)
    assert ([bench.replies[job].status for job in jobs], len(bench.gates)) == (["completed"] * 2, 1)


def test_retire_keeps_the_floor_unless_forced(bench):
    bench.apply(fleet(1, 3, min_in_service=3))
    assert (
        "min_in_service is 3 in a pool of 3 going to 2"
        in bench.do("retire", group="web", members=["1"]).reason
    )
    assert bench.do("retire", group="web", members=["1"], force=True).status == "completed"
    assert bench.log == ["delete web/1"]


def test_force_does_not_lift_the_floor_from_a_rollout_that_is_under_way(bench):
    policy = {"steps": [9], "min_in_service": 3, "gates": BEFORE}
    bench.apply(fleet(1, **policy))
    bench.apply(fleet(2, **policy))
    bench.do("retire", group="web", members=["0"], force=True)
    bench.approve_all()
    assert batches(bench, latest=True) == [["web/4", "web/0"], ["web/3"], ["web/2"], ["web/1"]]


def test_a_retirement_that_its_gate_aborts_is_called_off(bench):
    bench.apply(fleet(1, 3, gates=BEFORE))
    job = bench.do("retire", group="web", members=["1"]).id
    bench.answer("abort")
    assert (bench.replies[job].status, bench.open_gates) == ("failed", [])
    bench.apply(fleet(1, 3, gates=BEFORE))
    assert (bench.status, len(bench.world)) == ("UPDATE_COMPLETE", 3)


def test_dropping_the_policy_puts_withdrawn_members_back(bench):
    def template(release, **sections):
        return hot(
            {"web": group(2, thing(value=release)), "lb": thing(value=attr("web", "value"))},
            **sections,
        )

    bench.apply(template(1, policies=rollout("web")))
    bench.start(template(2, policies=rollout("web")))
    bench.claim()
    bench.finish()
    bench.apply(template(2))
    assert bench.objects()["lb"] == [2, 2]
