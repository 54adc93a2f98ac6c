from tests.support.templates import attr, group, hot, thing


def summary(plan):
    return {change.path: f"{'' if change.certain else 'may '}{change.action}" for change in plan.changes}


def test_a_plan_names_the_property_that_forces_a_replacement_with_both_values(bench):
    bench.apply(hot({"a": thing(value=1, image="old")}))
    [change] = bench.plan(hot({"a": thing(value=2, image="new")})).changes
    assert [(p.name, p.old, p.new, p.forces_replacement) for p in change.properties] == [
        ("image", "old", "new", True),
        ("value", 1, 2, False),
    ]


def test_a_change_in_a_grandchild_template_of_a_group_is_listed(bench):
    def files(image):
        return {
            "child.yaml": hot({"in": {"type": "last.yaml"}}),
            "last.yaml": hot({"it": thing(image=image)}),
        }

    template = hot({"web": group(1, {"type": "child.yaml"}), "other": thing()})
    bench.apply(template, files=files("old"))
    plan = bench.plan(template, files=files("new"))
    assert summary(plan) == {
        "web": "update",
        "web/0": "update",
        "web/0/in": "update",
        "web/0/in/it": "replace",
    }
    assert plan.unchanged == ["other"]


def test_only_what_rests_on_an_unknown_value_may_be_replaced(bench):
    def template(value):
        readers = {"foreseen": thing(image=attr("a", "value")), "unknown": thing(image=attr("a", "id"))}
        return hot({"a": thing(value=value), "same": thing(image=attr("a", "image"))} | readers)

    bench.apply(template(1))
    assert summary(bench.plan(template(2))) == {
        "a": "update",
        "foreseen": "replace",
        "unknown": "may replace",
    }


def test_a_group_shows_its_own_changes(bench):
    bench.apply(hot({"web": group(2, thing())}))
    outer, inner = bench.plan(hot({"web": group(1, thing())})).changes
    assert [(p.name, p.old, p.new) for p in outer.properties] == [("count", 2, 1)]
    assert (inner.path, inner.action) == ("web/1", "delete")


def test_a_plan_tells_of_what_a_failed_operation_left(bench):
    bench.apply(hot({"a": thing(image=1)}))
    bench.apply(hot({"a": thing(image=2), "b": thing("a", fail=True)}))
    plan = bench.plan(hot({"a": thing(image=2)}))
    assert (plan.changes, plan.leftovers) == ([], ["a", "b"])
    bench.apply(hot({"a": thing(image=2)}))
    assert sorted(bench.log) == ["delete a", "delete b"]


def test_a_plan_says_that_a_retained_object_stays(bench):
    bench.apply(hot({"web": group(1, thing()) | {"deletion_policy": "Retain"}}))
    assert [change.reason for change in bench.plan(hot()).changes] == ["its object is left in place"] * 2


def test_the_id_of_a_stack_that_does_not_exist_is_not_known(bench):
    [change] = bench.plan(hot({"a": thing(value={"get_param": "OS::stack_id"})})).changes
    assert {p.name: p.new for p in change.properties}["value"] == "(known later)"
