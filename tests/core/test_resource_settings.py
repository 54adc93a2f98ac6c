"""Hooks, restricted actions, external ids, adoption, and the order of deletion."""

import pytest

from stackroll.errors import Refused
from tests.support.templates import attr, group, hot, outputs, thing


def rules(**by_name):
    return {"resource_registry": {"resources": by_name}}


def waiting(bench):
    return {r.path: r.waiting_hook for r in bench.stack.resources.values() if r.waiting_hook}


def clear(bench, path):
    bench.crash()
    return bench.do("signal", resource=path, data={"unset_hook": waiting(bench)[path]})


def test_create_hooks_stop_before_and_after(bench):
    bench.apply(
        hot({"a": thing(), "b": thing("a")}), environment=rules(a={"hooks": ["pre-create", "post-create"]})
    )
    assert (waiting(bench), bench.objects()) == ({"a": "pre-create"}, {})
    clear(bench, "a")
    assert (waiting(bench), list(bench.objects())) == ({"a": "post-create"}, ["a"])
    clear(bench, "a")
    assert (bench.status, len(bench.world)) == ("CREATE_COMPLETE", 2)


@pytest.mark.parametrize("resource", [thing(), group(1, thing())])
def test_pre_update_stops_even_where_nothing_changes(bench, resource):
    for _ in range(2):
        bench.apply(hot({"a": resource}), environment=rules(a={"hooks": "pre-update"}))
    assert waiting(bench) == {"a": "pre-update"}
    clear(bench, "a")
    assert (bench.status, bench.log) == ("UPDATE_COMPLETE", [])


def test_a_replacement_stops_once_before_and_not_after(bench):
    for image in (1, 2):
        bench.apply(
            hot({"a": thing(image=image)}), environment=rules(a={"hooks": ["pre-update", "post-update"]})
        )
    assert bench.objects("image") == {"a": 1}
    clear(bench, "a")
    assert (bench.status, bench.objects("image")) == ("UPDATE_COMPLETE", {"a": 2})


def test_delete_hooks_stop_before_and_after(bench):
    bench.apply(
        hot({"a": thing(), "b": thing("a")}), environment=rules(b={"hooks": ["pre-delete", "post-delete"]})
    )
    bench.do("delete")
    assert (waiting(bench), len(bench.world)) == ({"b": "pre-delete"}, 2)
    clear(bench, "b")
    assert (waiting(bench), list(bench.objects())) == ({"b": "post-delete"}, ["a"])
    clear(bench, "b")
    assert (bench.status, bench.world, list(bench.stack.current)) == ("DELETE_COMPLETE", {}, [""])


def test_an_update_adds_and_drops_resources_without_their_hooks(bench):
    for resources in ({}, {"a": thing()}, {}):
        reply = bench.apply(hot(resources), environment=rules(a={"hooks": ["pre-create", "pre-delete"]}))
        assert reply.status == "completed"


def test_a_restriction_on_a_group_covers_what_is_inside_it(bench):
    for value, status in ((1, "completed"), (1, "completed"), (2, "failed")):
        template = hot({"web": group(1, thing(value=value))})
        assert bench.apply(template, environment=rules(web={"restricted_actions": "update"})).status == status
    assert bench.objects() == {"web/0": 1}


def test_an_external_object_never_becomes_the_stacks_own(bench):
    external = hot({"a": thing() | {"external_id": 7}}, outputs=outputs(id={"get_resource": "a"}))
    bench.apply(external)
    assert bench.outputs == {"id": "7"}
    assert "external_id" in bench.apply(hot({"a": thing()})).reason
    assert bench.apply(external).status == "completed"
    assert bench.stack.current["a"].status == "COMPLETE"
    bench.do("delete")
    assert bench.log == []


def test_a_group_cannot_be_external(bench):
    with pytest.raises(Refused, match="cannot have an external_id"):
        bench.apply(hot({"web": group(1, thing()) | {"external_id": "x"}}))


def test_adoption_keeps_the_names_and_the_number_of_members(bench):
    scaled = {"resource": thing(), "min_size": 1, "max_size": 5}
    template = hot(
        {"web": group(2, thing()), "auto": {"type": "OS::Heat::AutoScalingGroup", "properties": scaled}}
    )
    paths = ["web/0", "web/2", "auto/qzx", "auto/abc"]
    bench.apply(template, adopt={path: {"physical_id": f"id-{path}"} for path in paths})
    assert (bench.status, bench.log) == ("ADOPT_COMPLETE", [])
    bench.apply(template)
    assert bench.log == []
    assert [bench.stack.current[path].physical_id for path in paths] == [f"id-{path}" for path in paths]


@pytest.mark.parametrize(("path", "words"), [("kee", "no such resource"), ("key", "attribute 'value'")])
def test_an_adoption_that_would_lose_something_is_refused(bench, path, words):
    reply = bench.apply(hot({"key": {"type": "OS::Heat::RandomString"}}), adopt={path: {"physical_id": "x"}})
    assert (reply.status, bench.log) == ("refused", [])
    assert words in reply.reason


def test_a_failed_check_shows_on_the_containers_around_it(bench):
    bench.apply(hot({"web": group(2, thing())}))
    del bench.world[bench.stack.current["web/1"].physical_id]
    bench.do("check")
    statuses = [bench.stack.current[path].status for path in ("web", "web/0", "web/1")]
    assert (bench.status, statuses) == ("CHECK_FAILED", ["FAILED", "COMPLETE", "FAILED"])
    bench.apply(hot({"web": group(2, thing())}))
    assert bench.log == ["create web/1", "delete web/1"]


def test_an_id_that_came_through_a_value_keeps_its_object_alive(bench):
    def template(image):
        relay = {"type": "OS::Heat::Value", "properties": {"value": {"get_resource": "net"}}}
        return hot({"net": thing(image=image), "relay": relay, "server": thing(image=attr("relay", "value"))})

    bench.apply(template(1))
    bench.apply(template(2))
    assert bench.log == ["create net", "create server", "delete server", "delete net"]


def test_old_copies_go_in_their_own_order_when_a_dependency_turns_round(bench):
    def template(user, used):
        return hot({used: group(1, thing(image=user)), user: group(1, thing(image=attr(used, "id")))})

    bench.apply(template("a", "b"))
    bench.apply(template("b", "a"))
    assert bench.log == ["create a/0", "create b/0", "delete a/0", "delete b/0"]


def test_a_circle_that_a_failure_left_does_not_upset_the_order_of_the_rest(bench):
    bench.apply(hot({"a": thing("b"), "b": thing("base"), "base": thing()}))
    bench.apply(
        hot({"a": thing(), "b": thing(["a", "base"]), "base": thing(image=2), "z": thing("b", fail=True)})
    )
    assert bench.do("delete").status == "completed"
    assert bench.log.index("delete b") < min(bench.log.index("delete a"), bench.log.index("delete base"))
    assert bench.world == {}


def test_an_immutable_parameter_of_a_nested_template_cannot_change(bench):
    inner = hot(
        {"it": thing(value={"get_param": "p"})}, parameters={"p": {"type": "string", "immutable": True}}
    )
    for value in ("old", "new"):
        reply = bench.apply(
            hot({"in": {"type": "in.yaml", "properties": {"p": value}}}), files={"in.yaml": inner}
        )
    assert "immutable" in reply.reason
    assert bench.objects() == {"in/it": "old"}
