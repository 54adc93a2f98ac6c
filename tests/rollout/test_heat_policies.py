"""`update_policy` and `rolling_updates`, on the same mechanism and with Heat's behaviour."""

from tests.rollout.situations import batches, fail_at, releases, scaled
from tests.support.templates import attr, group, hot, thing


def rolling(member, count=3, **settings):
    return {"web": group(count, member) | {"update_policy": {"rolling_update": settings}}}


def test_members_change_from_the_highest_down_and_consumers_at_the_end(bench):
    for release in (1, 2):
        bench.apply(
            hot(rolling(thing(value=release), max_batch_size=2) | {"lb": thing(value=attr("web", "value"))})
        )
    assert batches(bench) == [["web/2", "web/1"], ["web/0"]]
    assert bench.log == ["update web/2", "update web/1", "update web/0", "update lb"]


def test_the_floor_is_clamped_to_the_group_and_kept_by_a_surge(bench):
    for release in (1, 2):
        bench.apply(hot(rolling(thing(value=release), 2, min_in_service=9)))
    assert bench.log == ["create web/2", "update web/1", "update web/0", "delete web/2"]


def test_a_failure_rolls_back_only_if_asked(bench):
    bench.apply(hot(rolling(thing(value=1))))
    bench.start(hot(rolling(thing(value=2))))
    fail_at(bench, "web/1")
    assert (bench.status, releases(bench)) == ("UPDATE_FAILED", [1, 1, 2])
    bench.start(hot(rolling(thing(value=2))), rollback_on_failure=True)
    fail_at(bench, "web/0")
    assert (bench.status, releases(bench)) == ("ROLLBACK_COMPLETE", [1, 1, 1])


def test_a_change_through_the_members_file_rolls_too(bench):
    for release in (1, 2):
        files = {"member.yaml": hot({"server": thing(value=release)})}
        bench.apply(hot(rolling({"type": "member.yaml"}, 2)), files=files)
    assert batches(bench) == [["web/1"], ["web/0"]]


def test_a_group_that_only_changes_size_does_so_at_once_even_from_nothing(bench):
    for size in (0, 4, 1):
        bench.apply(hot(scaled(1, size)))
        assert (len(bench.world), batches(bench)) == (size, [])


def test_removing_members_by_name_while_the_rest_change_keeps_the_size(bench):
    bench.apply(hot(rolling(thing(value=1))))
    resources = rolling(thing(value=2))
    resources["web"]["properties"]["removal_policies"] = [{"resource_list": ["0", "1"]}]
    assert bench.apply(hot(resources)).status == "completed"
    assert bench.objects() == {"web/2": 2, "web/3": 2, "web/4": 2}


def test_batch_create_makes_the_first_members_in_batches(bench):
    bench.apply(hot({"web": group(3, thing()) | {"update_policy": {"batch_create": {"max_batch_size": 2}}}}))
    assert batches(bench) == [["web/0", "web/1"], ["web/2"]]


def test_pauses_that_outlast_the_stacks_timeout_are_found_before_any_change(bench):
    for release in (1, 2):
        reply = bench.apply(hot(rolling(thing(value=release), pause_time=30)), timeout=50)
    assert bench.log == []
    assert "add up to more than the stack's timeout" in reply.reason
