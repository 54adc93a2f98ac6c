"""What reads a pool, while the pool is rolled."""

from functools import partial

from tests.rollout.situations import AFTER, approve, tasks
from tests.support.templates import attr, group, hot, listed_pool, outputs, rollout, thing


def web(release):
    return group(2, thing(value=f"{release}-%index%"))


def shown_to(bench, path):
    return [task.properties["value"] for task in tasks(bench) if task.path == path]


EACH_BATCH = [["old-0"], ["old-0", "new-1"], ["new-1"], ["new-0", "new-1"]]


def test_a_change_reaches_a_consumer_through_outputs_values_and_parameters(bench):
    def start(release):
        tier = hot({"web": web(release)}, outputs=outputs(names=attr("web", "value")))
        front = hot({"lb": thing(value={"get_param": "names"})}, parameters={"names": {"type": "json"}})
        resources = {
            "tier": {"type": "tier.yaml"},
            "names": {"type": "OS::Heat::Value", "properties": {"value": attr("tier", "names")}},
            "front": {"type": "front.yaml", "properties": {"names": attr("names", "value")}},
        }
        files = {"tier.yaml": tier, "front.yaml": front}
        bench.start(hot(resources, policies=rollout("tier/web")), files=files)

    start("old")
    bench.settle()
    start("new")
    assert shown_to(bench, "front/lb") == EACH_BATCH


def test_a_consumer_is_kept_true_when_a_new_group_joins_the_pool(bench):
    bench.apply(hot({"a": web("old"), "lb": thing(value=[attr("a", "value")])}, policies=rollout("a")))
    lb = thing(value=[attr("a", "value"), attr("b", "value")])
    resources = {"a": group(1, thing(value="old-0")), "b": group(1, thing(value="new")), "lb": lb}
    bench.start(hot(resources, policies=rollout("a", "b", max_surge=1, min_in_service=2)))
    assert [(task.verb, task.path, task.properties["value"]) for task in tasks(bench)] == [
        ("create", "b/0", "new"),
        ("update", "lb", [["old-0", "old-1"], ["new"]]),
        ("update", "lb", [["old-0"], ["new"]]),
        ("delete", "a/1", "old-1"),
    ]


def test_a_consumer_of_two_pools_never_lists_a_member_of_either_that_is_down(bench):
    def both(release):
        groups = {name: group(2, thing(value=release)) for name in "ab"}
        policies = {name: rollout(name)["roll"] for name in "ab"}
        return hot(groups | {"lb": thing(value=[attr("a", "refs"), attr("b", "refs")])}, policies=policies)

    bench.apply(both(1))
    bench.start(both(2))
    for task in tasks(bench):
        first, second = bench.objects()["lb"]
        assert task.key not in [*first, *second]
    assert bench.status == "UPDATE_COMPLETE"


def test_consumers_that_would_be_replaced_or_are_pooled_wait_for_the_end_and_the_plan_says_so(bench):
    def template(release):
        resources = {
            "web": web(release),
            "lb": thing(value=attr("web", "value")),
            "baked": thing(image=attr("web", "value")),
            "after_baked": thing(value=[release, attr("baked", "image")]),
            "app": group(1, thing(value=attr("web", "value"))),
        }
        return hot(resources, policies=rollout("web") | {"apps": rollout("app")["roll"]})

    bench.apply(template("old"))
    planned = bench.plan(template("new")).rollouts[0]
    assert (planned.consumers, sorted(planned.deferred_consumers)) == (
        ["lb"],
        ["after_baked", "app", "baked"],
    )
    bench.apply(template("new"))
    end = bench.log[bench.log.index("update web/0") + 2 :]
    assert sorted(end) == ["create baked", "delete baked", "update after_baked", "update app/0"]


def test_a_consumer_that_a_superseded_create_is_still_making_is_waited_for(bench):
    def template(release):
        return hot({"web": web(release), "lb": thing(value=attr("web", "value"))}, policies=rollout("web"))

    bench.start(template("old"))
    for _ in range(2):
        bench.claim()
        bench.finish()
    bench.claim()
    bench.start(template("new"))
    assert bench.queued == []
    bench.finish("lb")
    assert shown_to(bench, "lb") == EACH_BATCH


def test_a_consumer_that_heats_hook_guards_is_not_updated_behind_its_back(bench):
    environment = {"resource_registry": {"resources": {"lb": {"hooks": "pre-update"}}}}
    for release in ("old", "new"):
        resources = {"web": web(release), "lb": thing(value=attr("web", "value"))}
        bench.apply(hot(resources, policies=rollout("web")), environment=environment)
    assert (bench.log, bench.status) == (["update web/1", "update web/0"], "UPDATE_IN_PROGRESS")


def test_the_users_of_a_single_resource_let_go_of_its_old_copy_before_it_is_deleted(bench):
    def template(release, **user):
        return hot({"db": thing(image=release), "user": thing(**user)}, policies=rollout("db", gates=AFTER))

    for user, moves in [("value", ["update user"]), ("image", ["create user", "delete user"])]:
        bench.apply(template(1, **{user: {"get_resource": "db"}}))
        bench.approve_all()
        bench.apply(template(2, **{user: {"get_resource": "db"}}))
        approve(bench, 1)
        assert bench.log == ["create db", *moves, "delete db"]


def test_a_failed_member_is_dropped_before_its_turn_comes(bench):
    template = partial(listed_pool, 3)
    bench.apply(template("old"))
    bench.do("mark", resource="web/0")
    bench.do("mark", resource="web/1")
    bench.start(template("new"))
    assert shown_to(bench, "lb")[0] == ["old-2"]
