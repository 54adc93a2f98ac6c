"""Components on servers that no policy rolls."""

import pytest

from tests.support.hosting import component, on_web, once, server
from tests.support.templates import attr, group, hot, outputs, rollout, thing

MEMBER = hot(
    {"server": server(image={"get_param": "image"}), "disk": thing(value={"get_resource": "server"})},
    parameters={"image": {"type": "number", "default": 1}},
)


def queued(bench):
    return sorted(task.path for task in bench.queued)


def run(bench, *paths):
    for path in paths:
        bench.claim(next(task for task in bench.queued if task.path == path))
        bench.finish(path)


def test_an_instance_waits_for_its_own_server_and_for_what_it_needs_and_for_nothing_else(bench):
    components = {"a": component(), "b": component(), "c": component(dsn=attr("schema", "resource.0.out"))}
    bench.start(
        on_web(components | {"schema": component()}, 2, resources={"db": server()}, hosting={"schema": "db"})
    )
    assert queued(bench) == ["db", "web/0", "web/1"]
    run(bench, "web/1")
    assert queued(bench) == ["a/web-1", "b/web-1", "db", "web/0"]
    run(bench, "db", "schema/db")
    assert queued(bench) == ["a/web-1", "b/web-1", "c/web-1", "web/0"]
    bench.settle()
    dsn = f"v1 on {bench.stack.current['db'].physical_id}"
    assert bench.installed("c", "inputs") == {"web-0": {"dsn": dsn}, "web-1": {"dsn": dsn}}


def test_depends_on_waits_for_every_server_and_is_reversed_on_deletion(bench):
    bench.apply(on_web({"base": component(), "app": component(depends_on=["base"])}))
    assert [line.partition("/")[0] for line in bench.log] == [
        f"create {name}" for name in ("web", "base", "app") for _ in range(3)
    ]
    bench.do("delete")
    assert [line.partition("/")[0] for line in bench.log] == [
        f"delete {name}" for name in ("app", "base", "web") for _ in range(3)
    ]


@pytest.mark.parametrize(
    ("hosting", "names"),
    [
        ("solo", ["solo"]),
        ("web", ["web-0", "web-1"]),
        ("nodes", ["nodes-0", "nodes-1"]),
        ("node", ["node"]),
        (["web", "solo", "off"], ["solo", "web-0", "web-1"]),
        (once("web", "solo"), ["web-0"]),
    ],
)
def test_a_component_reads_like_a_group_wherever_the_environment_puts_it(bench, hosting, names):
    resources = {
        "solo": server(),
        "off": server() | {"condition": False},
        "node": {"type": "member.yaml"},
        "nodes": group(2, {"type": "member.yaml"}),
        "user": thing(value=attr("app", "out")),
    }
    read = outputs(
        first=attr("app", "resource.0.out"),
        named=attr("app", f"resource.{names[-1]}", "out"),
        by_name=attr("app", "attributes", "out"),
    )
    template = on_web({"app": component()}, 2, resources=resources, outputs=read)
    bench.apply(template, files={"member.yaml": MEMBER}, environment={"hosting": {"app": hosting}})
    servers = bench.installed("app", "server")
    assert sorted(servers) == names
    assert all(bench.world[key].path.endswith(("solo", "/0", "/1", "server")) for key in servers.values())
    made = [f"v1 on {servers[name]}" for name in names]
    assert bench.objects()["user"] == made
    assert bench.outputs == {
        "first": made[0],
        "named": made[-1],
        "by_name": dict(zip(names, made, strict=True)),
    }


def test_only_a_changed_input_or_config_runs_it_again(bench):
    def app(config="v1", port=80, **settings):
        return {"app": component(config, port=port) | settings, "other": component()}

    bench.apply(on_web(app(), 2))
    for unchanged in (app(), app(delete="bye", ready="true", timeout="1m", description="The app.")):
        assert bench.plan(on_web(unchanged, 2)).changes == []
        bench.apply(on_web(unchanged, 2))
        assert bench.log == []
    for changed in (app(port=81), app("v2", port=81)):
        plan = bench.plan(on_web(changed, 2))
        assert [(c.path, c.action) for c in plan.changes] == [
            (path, "update") for path in ("app", "app/web-0", "app/web-1")
        ]
        bench.apply(on_web(changed, 2))
        assert sorted(bench.log) == ["update app/web-0", "update app/web-1"]


def test_an_input_may_list_the_servers_that_host_the_component(bench):
    bench.apply(on_web({"etcd": component(peers=attr("web", "refs"))}, 2))
    bench.apply(on_web({"etcd": component(peers=attr("web", "refs"))}, 3))
    peers = [bench.stack.current[f"web/{index}"].physical_id for index in range(3)]
    assert list(bench.installed("etcd", "inputs").values()) == [{"peers": peers}] * 3


def test_a_new_member_is_listed_only_once_it_has_its_components(bench):
    def source(size):
        return on_web({"app": component()}, size, resources={"lb": thing(value=attr("web", "refs"))})

    bench.apply(source(1))
    bench.apply(source(2))
    assert bench.log == ["create web/1", "create app/web-1", "update lb"]
    bench.apply(source(1))
    assert bench.log == ["update lb", "delete app/web-1", "delete web/1"]


@pytest.mark.parametrize(
    ("settings", "log"),
    [
        ({}, ["create solo", "create app/solo", "delete app/solo", "delete solo"]),
        ({"value": "one machine"}, ["create solo", "delete app/solo", "create app/solo", "delete solo"]),
        ({"holds": "address"}, ["delete app/solo", "delete solo", "create solo", "create app/solo"]),
    ],
)
def test_a_replaced_server_gets_the_component_and_the_old_one_loses_it_first(bench, settings, log):
    for image in (1, 2):
        resources = {"solo": server(image=image, **settings)}
        bench.apply(hot(resources, components={"app": component()}, hosting={"app": "solo"}))
    assert bench.log == log


def test_once_stays_on_its_member_and_moves_only_when_that_leaves(bench):
    def source(size):
        return on_web({"schema": component()}, size, hosting={"schema": once("web")})

    bench.apply(source(3))
    bench.apply(source(4))
    assert bench.log == ["create web/3"]
    bench.do("retire", group="web", members=["0"])
    assert bench.log == ["create schema/web-1", "delete schema/web-0", "delete web/0"]
    bench.apply(source(5))
    assert list(bench.installed("schema")) == ["web-1"]


def test_changed_hosting_moves_a_component_and_touches_no_server(bench):
    template = on_web({"app": component()}, 1, resources={"solo": server()})
    bench.apply(template)
    moved = {"environment": {"hosting": {"app": "solo"}}}
    assert bench.apply(template, allow_destroy=False, **moved).status == "refused"
    bench.apply(template, **moved)
    assert bench.log == ["create app/solo", "delete app/web-0"]


def test_a_failure_names_the_instance_and_a_retry_runs_only_that(bench):
    bench.apply(on_web({"app": component()}, 2))
    job = bench.start(on_web({"app": component("v2")}, 2))
    bench.claim_all()
    bench.finish("app/web-1", fail=True)
    bench.settle()
    assert bench.replies[job].reason == "app/web-1: it was told to fail"
    bench.apply(on_web({"app": component("v2")}, 2))
    assert bench.log == ["update app/web-1"]


def test_a_template_in_a_group_may_have_components_of_its_own(bench):
    member = MEMBER | {"components": {"app": component()}, "hosting": {"app": "server"}}
    member["outputs"] = outputs(out=attr("app", "resource.0.out"))
    template = hot({"nodes": group(2, {"type": "member.yaml"})}, outputs=outputs(out=attr("nodes", "out")))
    bench.apply(template, files={"member.yaml": member})
    servers = [bench.stack.current[f"nodes/{index}/server"].physical_id for index in range(2)]
    assert bench.outputs == {"out": [f"v1 on {key}" for key in servers]}


def test_of_several_servers_in_a_template_the_one_that_it_names_is_the_host(bench):
    pair = hot({"a": server(), "b": server()}, outputs={"OS::stack_id": {"value": {"get_resource": "b"}}})
    template = hot({"pair": {"type": "pair.yaml"}}, components={"app": component()}, hosting={"app": "pair"})
    bench.apply(template, files={"pair.yaml": pair})
    assert bench.world[bench.installed("app", "server")["pair"]].path == "pair/b"


def fail_the_delete_script(bench):
    while not bench.queued[0].path.startswith("app/") or bench.queued[0].verb != "delete":
        run(bench, bench.queued[0].path)
    bench.claim()
    bench.finish(fail=True)
    bench.settle()


def test_a_failed_delete_script_keeps_its_server_until_the_member_is_forced_out(bench):
    bench.apply(on_web({"app": component()}, 2))
    bench.submit("retire", group="web", members=["1"])
    fail_the_delete_script(bench)
    assert (bench.status, "web/1" in bench.objects()) == ("UPDATE_FAILED", True)
    bench.submit("retire", group="web", members=["1"], force=True)
    bench.claim()
    bench.world.pop(bench.running[0][0].key)  # It is lost with its machine.
    bench.finish(fail=True)
    bench.settle()
    assert (bench.status, sorted(bench.objects())) == ("UPDATE_COMPLETE", ["app/web-0", "web/0"])


def test_a_dead_server_is_replaced_though_its_delete_script_fails(bench):
    bench.apply(on_web({"app": component()}, 1))
    bench.do("mark", resource="web/0", unhealthy=True)
    bench.start(on_web({"app": component()}, 1, image=2))
    run(bench, "web/0", "app/web-0")
    bench.claim()
    bench.world.pop(bench.running[0][0].key)
    bench.finish(fail=True)
    bench.settle()
    assert (bench.status, bench.objects("image")["web/0"]) == ("UPDATE_COMPLETE", 2)


@pytest.mark.parametrize("host", [server(), group(2, server()), {"type": "member.yaml"}])
def test_a_server_that_is_retained_keeps_its_software(bench, host):
    resources = {"db": host | {"deletion_policy": "Retain"}}
    template = hot(resources, components={"app": component()}, hosting={"app": "db"})
    bench.apply(template, files={"member.yaml": MEMBER})
    assert (bench.do("delete").status, bench.log) == ("completed", [])


def test_an_instance_that_is_marked_unhealthy_is_taken_off_before_it_is_put_on_again(bench):
    bench.apply(on_web({"app": component()}, 2))
    bench.do("mark", resource="app/web-1", unhealthy=True)
    bench.apply(on_web({"app": component()}, 2))
    assert bench.log == ["delete app/web-1", "create app/web-1"]


def test_an_instance_gives_the_attributes_of_its_server(bench):
    read = outputs(all=attr("app", "server", "image"), first=attr("app", "resource.0.server", "image"))
    bench.apply(on_web({"app": component()}, 2, "jammy", outputs=read))
    assert bench.outputs == {"all": ["jammy", "jammy"], "first": "jammy"}


def test_a_plan_says_when_the_servers_are_not_known_yet(bench):
    resources = {"count": {"type": "OS::Heat::RandomString", "properties": {"length": 1}}}
    changes = bench.plan(on_web({"app": component()}, attr("count", "value"), resources=resources)).changes
    assert "not known yet" in next(change for change in changes if change.path == "app").reason


def test_a_component_is_no_group_to_retire_from(bench):
    bench.apply(on_web({"app": component()}))
    assert "is a component" in bench.do("retire", group="app", members=["web-0"]).reason


@pytest.mark.parametrize("successor", [server(image="new"), group(1, server(image="new"))])
@pytest.mark.parametrize("name", ["old", "new"])
def test_a_balancer_is_told_of_a_new_server_only_once_that_has_its_components(bench, name, successor):
    for host, resource in (("old", server(image="old")), (name, successor)):
        resources = {host: resource, "lb": thing(value=attr(host, "id"))}
        components = {"base": component(), "app": component(depends_on=["base"])}
        bench.apply(hot(resources, components=components, hosting=dict.fromkeys(components, host)))
    assert [line.partition("/")[0] for line in bench.log[1:4]] == ["create base", "create app", "update lb"]


def test_a_reader_of_a_server_does_not_wait_for_a_component_that_needs_it(bench):
    for image in ("old", "new"):
        resources = {"solo": server(image=image), "rule": thing(value=attr("solo", "id"))}
        bench.apply(
            hot(resources, components={"app": component(depends_on=["rule"])}, hosting={"app": "solo"})
        )
    assert bench.log[:3] == ["create solo", "update rule", "create app/solo"]


def test_what_runs_once_may_be_given_to_a_host_that_was_through_before_another_began(bench):
    db = {"db": group(1, server(image="db")) | {"depends_on": "web"}}
    bench.apply(on_web({}, 1, resources=db))
    reply = bench.apply(on_web({"job": component()}, 1, resources=db, hosting={"job": once("web", "db")}))
    assert (reply.status, bench.log) == ("completed", ["create job/web-0"])


def test_what_runs_once_moves_before_its_member_leaves_a_pool_that_another_host_waits_for(bench):
    db = {"db": group(1, server(image="db")) | {"depends_on": "web"}}
    for hosts in (["web"], ["db", "web"]):
        hosting = {"job": once(*hosts)}
        bench.apply(on_web({"job": component()}, 2, resources=db, hosting=hosting, policies=rollout("web")))
    bench.do("retire", group="web", members=["0"])
    assert bench.log == ["create job/web-1", "delete job/web-0", "delete web/0"]

    emptied = on_web({"job": component()}, 0, resources=db, hosting=hosting, policies=rollout("web"))
    assert (bench.apply(emptied).status, list(bench.installed("job"))) == ("completed", ["db-0"])
