"""Abort, hold and rollback."""

from tests.rollout.situations import AFTER, BOTH, approve, batches, fail_at, fleet, releases, scaled, tasks
from tests.support.templates import attr, group, hot, rollout, thing


def test_after_an_abort_at_sixty_percent_the_way_back_keeps_the_floor(bench):
    policy = {"steps": [5], "min_in_service": "80%", "gates": AFTER}
    bench.apply(fleet(1, 10, **policy))
    bench.apply(fleet(2, 10, **policy))
    approve(bench, 2)
    assert releases(bench).count(2) == 6
    bench.submit("verdict", gate=bench.open_gates[0].id, verdict="abort")
    assert max(len(bench.queued) + 1 for _ in tasks(bench)) == 2
    assert releases(bench) == [1] * 10


def test_the_way_back_has_the_floor_of_the_way_out_though_the_pool_was_shrinking(bench):
    policy = {"min_in_service": "100%", "gates": AFTER}
    bench.apply(fleet(1, 4, **policy))
    bench.apply(fleet(2, 2, **policy))
    approve(bench, 3)
    bench.answer("abort")
    assert (releases(bench), bench.status) == ([1] * 4, "ROLLBACK_COMPLETE")


def test_an_abort_restores_the_pool_and_its_consumers_and_leaves_the_rest(bench):
    def template(release, **more):
        resources = {
            "same": thing(value=0),
            "schema": thing(value=release),
            "web": group(2, thing(value=release)) | {"depends_on": "schema"},
            "lb": thing(value=[release, attr("web", "value")]),
        }
        return hot(resources | more, policies=rollout("web", gates=AFTER))

    bench.apply(template(1))
    bench.do("check")
    job = bench.apply(template(2, cache=thing(value=2, stateful=True))).id
    bench.answer("abort")
    assert bench.objects() == {"same": 0, "schema": 2, "cache": 2, "web/0": 1, "web/1": 1, "lb": [1, [1, 1]]}
    assert bench.replies[job].reason.endswith("not rolled back: cache, schema")

    bench.do("retire", group="web", members=["1"])
    approve(bench, 1)
    assert bench.log == ["update lb", "delete web/1"]
    assert bench.do("rollback", allow_destroy=True).status == "completed"
    assert bench.log == ["update schema", "delete cache"]


def test_an_abort_reuses_the_original_and_its_generated_secret_for_all_who_share_it(bench):
    def template(length):
        resources = {
            "secret": {"type": "OS::Heat::RandomString", "properties": {"length": length}},
            "db": thing(value=attr("secret", "value")),
            "web": group(2, thing(image=attr("secret", "value"))),
        }
        return hot(resources, policies=rollout("web", gates=AFTER))

    bench.apply(template(8))
    before = {key: item.properties for key, item in bench.world.items()}
    bench.apply(template(9))
    assert len(bench.world) == len(before) + 2
    bench.answer("abort")
    assert {key: item.properties for key, item in bench.world.items()} == before


def test_an_abort_leaves_a_pool_that_had_finished_and_refuses_to_resize_it(bench):
    def template(release):
        resources = {"db": group(2, thing(value=release)), "web": group(1, thing(value=release))}
        resources["web"]["depends_on"] = "db"
        return hot(resources, policies=rollout("web", gates=AFTER) | {"dbs": rollout("db")["roll"]})

    bench.apply(template(1))
    bench.apply(template(2))
    bench.answer("abort")
    assert bench.objects() == {"db/0": 2, "db/1": 2, "web/0": 1}
    assert "rolled back in part" in bench.do("retire", group="db", members=["0"]).reason
    bench.apply(template(2))
    approve(bench, 1)
    assert bench.log == ["update web/0"]


def test_an_abort_also_takes_back_another_rollout_that_it_cuts_short(bench):
    def template(release):
        groups = {name: group(2, thing(value=release)) for name in "ab"}
        return hot(groups, policies={name: rollout(name, gates=AFTER)["roll"] for name in "ab"})

    bench.apply(template(1))
    bench.apply(template(2))
    bench.answer("abort")
    assert releases(bench) == [1] * 4


def test_a_group_that_the_aborted_revision_added_leaves_by_batches_within_floor_and_ceiling(bench):
    def template(**counts):
        groups = {name: group(count, thing()) for name, count in counts.items()}
        lb = thing(value=[attr(name, "refs") for name in counts])
        return hot(groups | {"lb": lb}, policies=rollout(*counts, min_in_service=3, max_surge=1, gates=AFTER))

    bench.apply(template(old=3))
    bench.apply(template(old=0, new=3))
    approve(bench, 1)
    bench.submit("verdict", gate=bench.open_gates[0].id, verdict="abort")
    bench.crash()
    for _ in tasks(bench):
        listed = [key for keys in bench.objects()["lb"] for key in keys]
        assert 3 <= len(listed) <= len(bench.world) - 1 <= 4
        assert set(listed) <= bench.world.keys()
    assert sorted(bench.objects()) == ["lb", "old/0", "old/1", "old/2"]


def test_a_replaced_port_has_its_fixed_address_again_after_a_later_failure(bench):
    def template(image):
        port = thing(image=image, holds="10.0.0.5")
        return hot({"port": port, "app": thing(value={"get_resource": "port"})})

    bench.apply(template(1))
    bench.start(template(2), rollback_on_failure=True)
    fail_at(bench, "app")
    assert bench.status == "ROLLBACK_COMPLETE"
    assert (bench.objects("holds")["port"], bench.objects("image")["port"]) == ("10.0.0.5", 1)
    assert bench.world[bench.objects()["app"]].path == "port"


def test_a_rollback_target_that_was_deleted_out_of_band_is_found_out_and_made_again(bench):
    def template(image):
        return hot({"web": group(1, thing(image=image))}, policies=rollout("web", gates=AFTER))

    bench.apply(template(1))
    (original,) = bench.world
    bench.apply(template(2))
    del bench.world[original]
    bench.answer("abort")
    assert (bench.objects("image"), bench.status) == ({"web/0": 1}, "ROLLBACK_COMPLETE")
    bench.apply(template(3))
    approve(bench, 1)
    assert bench.objects("image") == {"web/0": 3}


def test_an_update_completes_after_a_cancel_that_came_just_as_a_replacement_started(bench):
    def template(image):
        return hot({"web": group(2, thing(image=image))}, policies=rollout("web"))

    bench.apply(template(1))
    bench.start(template(2))
    bench.claim()
    bench.submit("cancel", rollback=True)
    assert bench.apply(template(3)).status == "completed"
    assert bench.objects("image") == {"web/0": 3, "web/1": 3}


def test_hold_leaves_all_in_place_and_resume_gates_the_unapproved_first_even_after_a_check(bench):
    bench.apply(fleet(1, 2, on_abort="hold", gates=AFTER))
    job = bench.apply(fleet(2, 2, on_abort="hold", gates=AFTER)).id
    bench.answer("abort")
    assert (releases(bench), bench.replies[job].reason[:5]) == ([1, 2], "held:")
    bench.do("check")
    job = bench.do("resume").id
    assert (bench.log, [member["action"] for member in bench.open_gates[0].members]) == ([], ["verify"])
    bench.approve_all()
    assert (releases(bench), bench.replies[job].status) == ([2, 2], "completed")


def test_an_abort_during_a_rollback_holds_it(bench):
    bench.apply(fleet(1, 2, gates=BOTH))
    bench.apply(fleet(2, 2, gates=BOTH))
    approve(bench, 1)
    bench.answer("abort")
    bench.answer("abort")
    assert (bench.status, releases(bench)) == ("ROLLBACK_FAILED", [1, 2])
    bench.do("resume")
    approve(bench, 1)
    assert (bench.status, releases(bench)) == ("ROLLBACK_COMPLETE", [1, 1])


def test_a_rollback_holds_rather_than_delete_state_and_consent_does_not_widen_it(bench):
    def template(count):
        resources = {"db": group(count, thing(stateful=True)), "other": thing(value=count)}
        return hot(resources, policies=rollout("db", gates=AFTER))

    bench.apply(template(1))
    job = bench.apply(template(2)).id
    bench.answer("abort")
    assert "db/1 is stateful" in bench.replies[job].reason
    assert "db/1" in bench.objects()
    assert bench.do("rollback", allow_destroy=True).status == "completed"
    assert bench.objects() == {"db/0": None, "other": 2}


def test_a_member_that_outlasts_the_stacks_timeout_aborts(bench):
    bench.apply(fleet(1, 2), timeout=5)
    job = bench.start(fleet(2, 2))
    bench.claim()
    bench.wait(5)
    bench.settle()
    assert releases(bench) == [1, 1]
    assert "rolled back: the stack's timeout" in bench.replies[job].reason


def test_rollback_goes_to_the_last_or_a_named_revision_but_only_one_that_completed(bench):
    for release, verdict in [(1, None), (2, "approve"), (3, "abort"), (4, "approve")]:
        bench.apply(fleet(release, 1, gates=AFTER))
        assert not verdict or bench.answer(verdict)
    assert "no revision 3 that completed" in bench.do("rollback", revision=3).reason
    assert (bench.do("rollback").status, releases(bench)) == ("completed", [2])
    assert (bench.do("rollback", revision=1).status, releases(bench)) == ("completed", [1])
    assert batches(bench, latest=True) == [["web/0"]]


def test_aborted_growth_of_an_autoscaling_group_removes_the_newcomers_and_not_the_oldest(bench):
    bench.apply(hot(scaled(1), policies=rollout("web", gates=AFTER)))
    before = set(bench.world)
    bench.do("signal", resource="grow")
    bench.answer("abort")
    assert set(bench.world) == before


def test_a_rollback_to_nothing_leaves_what_was_adopted(bench):
    bench.world["theirs"] = None
    first = hot({"kept": thing(), "broken": thing(fail=True)})
    bench.apply(first, adopt={"kept": {"physical_id": "theirs"}})
    bench.apply(first, rollback_on_failure=True)
    assert bench.status == "ROLLBACK_COMPLETE"
    assert "delete kept" not in bench.log
