"""Components on the members of a pool."""

import sys
from itertools import count

import pytest

from tests.rollout.situations import AFTER, BEFORE, BOTH, batches, fail_at, scaled, tasks
from tests.support.bench import Bench
from tests.support.hosting import component, on_web, once, server
from tests.support.templates import attr, group, hot, rollout, thing

LB = {"lb": {"type": "Test::Balancer", "properties": {"value": attr("app", "attributes", "out")}}}


def pool(components, size=3, image=1, *, resources=None, hosting=None, **policy):
    policies = rollout("web", **policy)
    return on_web(components, size, image, resources=resources, hosting=hosting, policies=policies)


def tiers(schema="v1", app="v1", **settings):
    components = {"schema": component(schema, outputs=()), "app": component(app, depends_on=["schema"])}
    return pool(components, hosting={"schema": once("web")}, **settings)


def test_a_change_to_a_component_alone_waits_for_the_gates_of_each_batch(bench):
    bench.apply(pool({"app": component()}, gates=BOTH))
    planned = bench.plan(pool({"app": component("v2")}, gates=BOTH)).rollouts[0].batches
    bench.apply(pool({"app": component("v2")}, gates=BOTH))
    for done in range(3):
        assert (len(bench.log), bench.open_gates[0].name) == (done, "drain")
        bench.answer("approve")
        assert (len(bench.log), bench.open_gates[0].name) == (done + 1, "smoke")
        bench.answer("approve")
    assert bench.log == ["update app/web-2", "update app/web-1", "update app/web-0"]
    assert [list(batch.members) for batch in planned] == batches(bench) == [["web/2"], ["web/1"], ["web/0"]]


def test_components_that_need_each_other_roll_together_and_in_order_on_each_member(bench):
    for release in ("v1", "v2"):
        bench.apply(pool({"app": component(release, depends_on=["base"]), "base": component(release)}, 2))
    assert bench.log == [f"update {name}/web-{index}" for index in (1, 0) for name in ("base", "app")]


@pytest.mark.parametrize(
    "change", [{"app": {"app": component("v2")}}, {"image": 2}, {"size": 5}, {"size": 2}]
)
@pytest.mark.parametrize("hosted", [False, True])
def test_a_balancer_lists_only_members_that_have_their_components(bench, change, hosted):
    def source(app=None, **settings):
        components = app or {"app": component()}
        if hosted:
            components = components | {"lb": component(value=attr("app", "attributes", "out"))}
        resources, hosting = ({"front": server()}, {"lb": "front"}) if hosted else (LB, {})
        return pool(components, resources=resources, hosting=hosting, min_in_service=2, **settings)

    def listed():
        found = next(item for item in bench.world.values() if item.path.startswith("lb")).properties
        return found.get("inputs", found)["value"]

    bench.apply(source())
    bench.start(source(**change))
    for task in tasks(bench):
        assert len(listed()) >= 2
        if task.path.startswith("app/") and (task.verb != "delete" or "size" in change):
            assert task.path.removeprefix("app/") not in listed()
        instances = [item.properties for item in bench.world.values() if item.path.startswith("app/")]
        assert set(listed().values()) <= {f"{app['config']} on {app['server']}" for app in instances}
    assert (bench.status, listed().keys()) == ("UPDATE_COMPLETE", bench.installed("app").keys())


def test_a_spare_gets_its_components_before_it_stands_in_and_loses_them_before_it_goes(bench):
    for release in ("v1", "v2"):
        bench.apply(tiers(app=release, size=1, min_in_service=1, max_surge=1))
    assert bench.log == [
        *("create web/1", "create app/web-1", "update app/web-0", "delete app/web-1", "delete web/1")
    ]


def test_a_failed_instance_aborts_and_the_changed_members_go_back(bench):
    bench.apply(pool({"app": component()}, resources=LB, min_in_service=2))
    bench.log.clear()
    job = bench.start(pool({"app": component("v2")}, resources=LB, min_in_service=2))
    fail_at(bench, "app/web-1")
    assert "rolled back: app/web-1: it was told to fail" in bench.replies[job].reason
    assert set(bench.installed("app").values()) == {"v1"}
    assert "update app/web-0" not in bench.log
    assert len(bench.objects()["lb"]) == 3


@pytest.mark.parametrize("changed", [{"app": component("v2")}, {"app": component(), "new": component()}, {}])
def test_an_abort_undoes_a_component_that_was_changed_or_added_or_dropped(bench, changed):
    bench.apply(pool({"app": component()}, gates=AFTER))
    before = bench.objects("config")
    bench.apply(pool(changed, gates=AFTER))
    bench.answer("approve")
    assert bench.objects("config") != before
    bench.answer("abort")
    assert (bench.status, bench.objects("config")) == ("ROLLBACK_COMPLETE", before)
    assert not any("web-0" in line for line in bench.log)
    assert "not rolled back" not in bench.stack.operation.reason


def test_an_abort_leaves_what_runs_once_where_it_was(bench):
    def source(hosting):
        db = {"db": group(1, server(image="db")) | {"depends_on": "web"}}
        return pool({"job": component()}, 1, resources=db, hosting={"job": hosting}, gates=AFTER)

    bench.apply(source(once("db")))
    bench.apply(source(once("db", "web")))
    bench.apply(source(["web"]))
    assert sorted(bench.installed("job")) == ["db-0", "web-0"]
    bench.answer("abort")
    assert (bench.status, list(bench.installed("job"))) == ("ROLLBACK_COMPLETE", ["db-0"])


def test_a_dropped_component_goes_batch_by_batch(bench):
    bench.apply(pool({"app": component()}, gates=AFTER))
    bench.apply(pool({}, gates=AFTER))
    for left in (3, 2, 1):
        assert len(bench.installed("app")) == left
        bench.answer("approve")
    assert (bench.status, bench.installed("app")) == ("UPDATE_COMPLETE", {})


def test_a_dropped_component_stays_until_what_read_it_has_moved_on(bench):
    def source(name):
        return pool({name: component(name)}, 2, resources={"lb": thing(value=attr(name, "out"))})

    bench.apply(source("old"))
    bench.apply(source("new"))
    assert bench.log[:3] == ["create new/web-1", "create new/web-0", "update lb"]


def test_dropped_components_that_were_in_use_go_by_batches_too_and_their_users_first(bench):
    components = {"cache": component(), "app": component(depends_on=["cache"])}
    bench.apply(pool(components, 2, resources={"lb": thing(value=attr("app", "out"))}, gates=AFTER))
    bench.apply(pool({}, 2, resources={"lb": thing(value="elsewhere")}, gates=AFTER))
    assert bench.log == ["update lb"]
    for path in ("app/web-1", "app/web-0", "cache/web-1", "cache/web-0"):
        bench.log.clear()
        bench.crash()
        bench.answer("approve")
        assert bench.log == [f"delete {path}"]
    assert bench.status == "UPDATE_COMPLETE"


@pytest.mark.parametrize("replaced", [False, True])
def test_a_user_that_goes_with_a_dropped_component_goes_before_its_batches_and_nothing_else_does(
    bench, replaced
):
    users = {
        "user": thing(image=attr("app", "out")),
        "next": thing(image=attr("user", "id")),
        "other": thing(),
    }
    bench.apply(pool({"app": component()}, 2, resources=users, gates=BEFORE))
    before = bench.objects("config")
    later = pool({}, 2, resources={"user": thing(image="elsewhere")} if replaced else {}, gates=BEFORE)
    bench.apply(later)
    assert bench.log == [*["create user"] * replaced, "delete next", "delete user"]
    bench.answer("approve")
    assert list(bench.installed("app")) == ["web-0"]
    bench.answer("abort")
    bench.approve_all()
    assert (bench.status, bench.objects("config")) == ("ROLLBACK_COMPLETE", before)

    bench.apply(later)
    bench.log.clear()
    bench.crash()
    bench.approve_all()
    assert bench.log == ["delete app/web-1", "delete app/web-0", "delete other"]
    assert (bench.status, batches(bench, latest=True)) == ("UPDATE_COMPLETE", [["web/1"], ["web/0"]])


def test_dropped_components_and_the_resources_between_them_go_in_turn(bench):
    components = {"db": component(), "app": component(dsn=attr("dsn", "id"))}
    resources = {"dsn": thing(value=attr("db", "out")), "user": thing(value=attr("app", "out"))}
    bench.apply(pool(components, 1, resources=resources))
    bench.apply(pool({}, 1))
    assert bench.log == ["delete user", "delete app/web-0", "delete dsn", "delete db/web-0"]
    assert batches(bench) == [["web/0"]] * 2


def test_a_retained_server_keeps_its_software_when_that_used_a_dropped_component(bench):
    components = {"app": component(), "client": component(depends_on=["app"])}
    resources = {"solo": server() | {"deletion_policy": "Retain"}}
    bench.apply(pool(components, 1, resources=resources, hosting={"client": "solo"}))
    bench.apply(pool({}, 1))
    assert (bench.log, batches(bench)) == (["delete app/web-0"], [["web/0"]])


def test_a_dropped_component_passes_its_gates_in_a_member_that_heats_policy_rolls(bench):
    for components in ({"app": component()}, {}):
        cells = group(2, {"type": "cell.yaml"}) | {"update_policy": {"rolling_update": {}}}
        bench.apply(hot({"cells": cells}), files={"cell.yaml": pool(components, 2, gates=BEFORE)})
    for path in (f"cells/{cell}/app/web-{member}" for cell in (1, 0) for member in (1, 0)):
        bench.log.clear()
        bench.answer("approve")
        assert bench.log == [f"delete {path}"]
    assert bench.status == "UPDATE_COMPLETE"


def test_a_dropped_component_goes_by_the_batches_of_heats_policy(bench):
    web = group(2, server()) | {"update_policy": {"rolling_update": {"max_batch_size": 1}}}
    bench.apply(on_web({"app": component()}, resources={"web": web}))
    bench.apply(on_web({}, resources={"web": web}))
    assert (batches(bench), bench.log) == ([["web/1"], ["web/0"]], ["delete app/web-1", "delete app/web-0"])


@pytest.mark.parametrize("settings", [{}, {"image": 2}, {"size": 5}, {"steps": ["100%"]}])
def test_what_runs_once_goes_before_the_members_that_need_it(bench, settings):
    bench.apply(tiers())
    bench.apply(tiers("v2", "v2", **settings))
    scripts = [line for line in bench.log if "/web-" in line and not line.startswith("delete")]
    assert scripts[0].endswith("schema/web-0")
    assert len(scripts) == 1 + settings.get("size", 3)
    assert sum(map(len, batches(bench))) == settings.get("size", 3)


def test_an_input_that_changes_as_the_pool_rolls_is_rolled_in_further_batches(bench):
    def source(release):
        components = {"db": component(release), "app": component(dsn=attr("db", "resource.0.out"))}
        return pool(components, hosting={"db": once("web")}, gates=AFTER)

    bench.apply(source("v1"))
    assert bench.plan(source("v2")).rollouts[0].deferred_consumers == ["app"]
    bench.apply(source("v2"))
    bench.approve_all()
    assert bench.log == ["update db/web-0", "update app/web-0", "update app/web-2", "update app/web-1"]
    assert batches(bench) == [["web/0"], ["web/2"], ["web/1"]]
    assert {inputs["dsn"][:2] for inputs in bench.installed("app", "inputs").values()} == {"v2"}


@pytest.mark.parametrize("through_a_value", [False, True])
def test_a_member_that_is_out_of_service_is_still_a_peer(bench, through_a_value):
    def source(release, size):
        peers = attr("peers", "value") if through_a_value else attr("web", "refs")
        value = {"peers": {"type": "OS::Heat::Value", "properties": {"value": attr("web", "refs")}}}
        return pool({"etcd": component(release, peers=peers)}, size, resources=value, min_in_service=2)

    bench.apply(source("v1", 3))
    bench.apply(source("v2", 3))
    assert bench.log == [f"update etcd/web-{index}" for index in (2, 1, 0)]
    for size in (4, 3):
        bench.apply(source("v2", size))
        peers = [bench.stack.current[f"web/{index}"].physical_id for index in range(size)]
        assert list(bench.installed("etcd", "inputs").values()) == [{"peers": peers}] * size


def test_a_pool_takes_no_member_out_until_what_it_needs_in_another_pool_is_through(bench):
    def source(release):
        components = {
            "allowed": component(release, clients=attr("web", "refs")),
            "app": component(release, depends_on=["allowed"]),
        }
        policies = rollout("web") | {"db": rollout("db", gates=AFTER)["roll"]}
        resources = {"db": group(2, server())}
        return on_web(
            components, 2, release, resources=resources, hosting={"allowed": "db"}, policies=policies
        )

    bench.apply(source("v1"))
    bench.apply(source("v2"))
    assert bench.log == ["update allowed/db-1"]
    bench.approve_all()
    assert bench.log[:3] == ["update allowed/db-1", "update allowed/db-0", "create web/1"]
    clients = [bench.stack.current[f"web/{index}"].physical_id for index in range(2)]
    assert list(bench.installed("allowed", "inputs").values()) == [{"clients": clients}] * 2


def test_retiring_the_member_that_has_what_runs_once_moves_its_users_first(bench):
    components = {"db": component(), "app": component(dsn=attr("db", "resource.0.out"))}
    bench.apply(pool(components, hosting={"db": once("web")}))
    bench.do("retire", group="web", members=["0"])
    assert bench.log == [
        *("create db/web-1", "update app/web-1", "update app/web-2"),
        *("delete app/web-0", "delete db/web-0", "delete web/0"),
    ]


def test_a_new_server_never_serves_without_a_component_whose_inputs_cannot_be_known(bench):
    bench.apply(pool({}, 1))
    value = {"peers": {"type": "OS::Heat::Value", "properties": {"value": attr("web", "refs")}}}
    reply = bench.apply(pool({"etcd": component(peers=attr("peers", "value"))}, 2, resources=value))
    assert "its inputs from 'peers' cannot be known until the pool has rolled" in reply.reason
    assert sorted(bench.objects()) == ["web/0"]


def test_a_single_server_rolls_with_its_components(bench):
    for release in ("v1", "v2"):
        components = {"base": component(release), "app": component(value=attr("base", "out"))}
        sections = {"hosting": dict.fromkeys(components, "solo"), "policies": rollout("solo", gates=BOTH)}
        bench.apply(hot({"solo": server()}, components=components, **sections))
    assert bench.log == []
    bench.approve_all()
    assert (bench.log, batches(bench)) == (["update base/solo", "update app/solo"], [["solo"]])


def test_heats_own_policy_rolls_components_too(bench):
    for release in ("v1", "v2"):
        template = on_web({"app": component(release)}, 4)
        template["resources"]["web"]["update_policy"] = {"rolling_update": {"max_batch_size": 2}}
        bench.apply(template)
    assert batches(bench) == [["web/3", "web/2"], ["web/1", "web/0"]]


def test_a_consumer_may_be_a_component_in_a_nested_template(bench):
    front = hot(
        {"server": server()},
        parameters={"backends": {"type": "json"}},
        components={"lb": component(backends={"get_param": "backends"})},
        hosting={"lb": "server"},
    )
    resources = {"front": {"type": "front.yaml", "properties": {"backends": attr("app", "out")}}}
    for release in ("v1", "v2"):
        bench.apply(pool({"app": component(release)}, 2, resources=resources), files={"front.yaml": front})
    around = "update front/lb/server"
    assert bench.log == [around, "update app/web-1", around, around, "update app/web-0", around]


def test_a_gate_is_told_the_outputs_of_a_members_components(bench):
    for release in ("v1", "v2"):
        bench.apply(pool({"app": component(release)}, 1, gates=AFTER))
    told, key = bench.open_gates[0].members[0]["attributes"], bench.stack.current["web/0"].physical_id
    assert [told[when]["components"] for when in ("old", "new")] == [
        {"app": {"out": f"{release} on {key}"}} for release in ("v1", "v2")
    ]


def test_delete_scripts_run_before_a_server_gives_up_what_is_attached_to_it(bench):
    member = hot(
        {
            "server": server(image={"get_param": "image"}),
            "attachment": thing(holds="address", image={"get_resource": "server"}),
        },
        parameters={"image": {"type": "number"}},
    )
    for image in (1, 2):
        resources = {"web": group(1, {"type": "member.yaml", "properties": {"image": image}})}
        bench.apply(pool({"app": component()}, resources=resources), files={"member.yaml": member})
    assert bench.log == [
        *("delete app/web-0", "delete web/0/attachment"),
        *("create web/0/server", "create web/0/attachment", "create app/web-0", "delete web/0/server"),
    ]


def test_a_scaling_signal_brings_a_member_with_its_components(bench):
    resources = scaled("v1", 1, resource=server()) | LB
    bench.apply(hot(resources, components={"app": component()}, hosting={"app": "web"}))
    bench.do("signal", resource="grow")
    assert bench.log == ["create web/1", "create app/web-1", "update lb"]
    bench.do("signal", resource="shrink")
    assert bench.log == ["update lb", "delete app/web-0", "delete web/0"]


def test_the_work_grows_in_step_with_the_members():
    def calls(size):
        bench, counted = Bench(), count()
        sys.setprofile(lambda *_: next(counted))
        try:
            for release, image in (("v1", 1), ("v2", 1), ("v2", 2)):
                components = {name: component(release, depends_on=["base"]) for name in "abc"}
                components |= {"base": component(release), "db": component(release)}
                components["a"]["inputs"] = {"dsn": attr("db", "resource.0.out")}
                bench.apply(pool(components, size, image, hosting={"db": once("web")}, steps=[1, "50%"]))
            assert bench.do("delete").status == "completed"
        finally:
            sys.setprofile(None)
        return next(counted)

    assert calls(40) < 4.1 * calls(10)


def test_a_spare_uses_what_runs_once_where_it_is_until_that_has_moved(bench):
    components = {"db": component(), "app": component(dsn=attr("db", "resource.0.out"))}
    bench.apply(pool(components, hosting={"db": once("web")}, steps=[2], min_in_service="100%", max_surge=1))
    assert bench.do("retire", group="web", members=["0"]).status == "completed"
    assert bench.log.index("create app/web-3") < bench.log.index("create db/web-1")


def test_a_consumer_waits_for_an_instance_that_went_with_its_server(bench):
    for release in ("v1", "v2"):
        resources = {"solo": server(image=release, holds="address")}
        resources["lb"] = thing(value=[attr("app", "out"), attr("late", "resource.0.out")])
        components = {"app": component(release), "late": component(depends_on=["app"])}
        assert (
            bench.apply(pool(components, resources=resources, hosting={"late": "solo"})).status == "completed"
        )


def test_further_batches_are_not_begun_without_end(bench, monkeypatch):
    monkeypatch.setattr("stackroll.converge.instance._MAX_WALKS", 0)
    for release in ("v1", "v2"):
        components = {"db": component(release), "app": component(dsn=attr("db", "resource.0.out"))}
        reply = bench.apply(pool(components, hosting={"db": once("web")}, on_abort="hold"))
    assert "its inputs are different each time" in reply.reason


def test_a_server_that_is_rebuilt_gets_its_components_anew_and_again_on_the_way_back(bench):
    def source(disk):
        return pool({"app": component()}, resources={"web": group(1, server(value=disk))})

    bench.apply(source("old"))
    assert {change.path: change.action for change in bench.plan(source("new")).changes}[
        "app/web-0"
    ] == "replace"
    bench.apply(source("new"))
    assert bench.log == ["delete app/web-0", "update web/0", "create app/web-0"]
    bench.start(source("newer"))
    for task in tasks(bench):
        if task.path == "web/0" and task.properties["value"] == "newer":
            bench.submit("cancel", rollback=True)
    assert bench.log[-4:] == ["delete app/web-0", "update web/0", "update web/0", "create app/web-0"]


def test_a_rollback_holds_rather_than_rebuild_a_server_under_a_stateful_component(bench):
    components = {"app": component() | {"stateful": True}}
    for disk in ("old", "new"):
        bench.apply(pool(components, resources={"web": group(1, server(value=disk))}))
    assert "app/web-0 is stateful" in bench.do("rollback").reason
    assert bench.log == []
    assert bench.do("rollback", allow_destroy=True).status == "completed"
    assert bench.log == ["delete app/web-0", "update web/0", "create app/web-0"]
