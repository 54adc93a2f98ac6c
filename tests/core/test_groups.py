import pytest

from stackroll.errors import Refused
from tests.support.templates import attr, group, hot, outputs, rollout, thing

NODE = hot(
    {"key": {"type": "OS::Heat::RandomString"}, "server": thing(value={"get_param": "name"})},
    parameters={"name": {"type": "string", "default": "plain"}},
    outputs=outputs(
        name=attr("server", "value"),
        key=attr("key", "value"),
        networks={"ctlplane": [{"list_join": [".", ["ip", {"get_param": "name"}]]}]},
    ),
)
FILES = {"node.yaml": NODE}
MEMBER = {"type": "node.yaml", "properties": {"name": "n%index%"}}


def scaled(member, **properties):
    bounds = {"min_size": 1, "max_size": 5}
    return {"type": "OS::Heat::AutoScalingGroup", "properties": {"resource": member} | bounds | properties}


def chain(*types, **properties):
    return {"type": "OS::Heat::ResourceChain", "properties": {"resources": list(types), **properties}}


def removing(count, *entries, **properties):
    policies = [{"resource_list": list(entries)}]
    return hot({"web": group(count, thing(value="%index%"), removal_policies=policies, **properties)})


def grows(**properties):
    settings = {"adjustment_type": "change_in_capacity", "scaling_adjustment": 1}
    settings["auto_scaling_group_id"] = {"get_resource": "web"}
    more = {"type": "OS::Heat::ScalingPolicy", "properties": settings}
    return hot(
        {"web": scaled(thing(), **properties), "more": more}, outputs=outputs(url=attr("more", "signal_url"))
    )


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (["name"], ["n0", "n1"]),
        (["networks", "ctlplane", 0], ["ip.n0", "ip.n1"]),
        (["networks"], [{"ctlplane": ["ip.n0"]}, {"ctlplane": ["ip.n1"]}]),
        (["attributes", "networks", "ctlplane", 0], {"0": "ip.n0", "1": "ip.n1"}),
        (["resource.1.name"], "n1"),
        (["resource.0", "networks", "ctlplane", 0], "ip.n0"),
        (["resource.1.resource.server.value"], "n1"),
    ],
)
def test_attributes_pass_through_a_group(bench, path, expected):
    bench.apply(hot({"web": group(2, MEMBER)}, outputs=outputs(it=attr("web", *path))), files=FILES)
    assert bench.outputs == {"it": expected}


def test_an_autoscaling_group_passes_attributes_on_only_in_our_own_version(bench):
    template = hot({"web": scaled({"type": "node.yaml"}, min_size=2)}, outputs=outputs(it=attr("web", "key")))
    bench.apply(template, files=FILES)
    assert len(set(bench.outputs["it"])) == 2
    with pytest.raises(Refused, match="outputs_list"):
        bench.apply(template | {"heat_template_version": "wallaby"}, files=FILES)


def test_removing_a_middle_member_leaves_the_others_untouched(bench):
    bench.apply(removing(3))
    others = {key: item for key, item in bench.world.items() if item.path != "web/1"}
    bench.apply(removing(2, "1"))
    assert (bench.log, bench.world) == (["delete web/1"], others)


@pytest.mark.parametrize(
    "resized", [lambda n: group(n, MEMBER), lambda n: scaled(MEMBER, desired_capacity=n)]
)
def test_the_same_template_or_another_count_replaces_no_member(bench, resized):
    bench.apply(hot({"web": resized(2)}), files=FILES)
    world = dict(bench.world)
    assert bench.plan(hot({"web": resized(2)}), files=FILES).changes == []
    assert not bench.plan(hot({"web": resized(3)}), files=FILES).needs_consent
    bench.apply(hot({"web": resized(2)}), files=FILES)
    assert bench.log == []
    bench.apply(hot({"web": resized(3)}), files=FILES)
    assert sorted(bench.log) == ["create web/2/key", "create web/2/server"]
    assert world.items() <= bench.world.items()


def test_an_unknown_name_in_removal_policies_gives_a_warning(bench):
    bench.apply(removing(3))
    [warning] = bench.plan(removing(2, "web-1")).warnings
    assert "'web-1'" in warning.message
    bench.apply(removing(2, "web-1"))
    assert bench.log == ["delete web/2"]
    assert bench.stack.current["web"].reason == warning.message


@pytest.mark.parametrize("mode", ["append", "update"])
def test_a_member_that_was_removed_by_its_id_stays_removed(bench, mode):
    bench.apply(removing(3))
    template = removing(2, bench.stack.current["web/0"].physical_id, removal_policies_mode=mode)
    bench.apply(template)
    bench.crash()
    assert bench.plan(template).warnings == []
    bench.apply(template)
    assert (bench.log, sorted(bench.objects())) == ([], ["web/1", "web/2"])


def test_a_name_that_is_listed_for_removal_is_never_made(bench):
    bench.apply(removing(1))
    bench.apply(removing(3, "1"))
    assert sorted(bench.objects()) == ["web/0", "web/2", "web/3"]


def test_an_autoscaling_group_drops_failed_members_first_and_then_the_oldest(bench):
    bench.apply(hot({"web": scaled(MEMBER, desired_capacity=4)}), files=FILES)
    bench.do("mark", resource="web/2/server")
    bench.apply(hot({"web": scaled(MEMBER, desired_capacity=2)}), files=FILES)
    assert {path.split("/")[1] for path in bench.objects()} == {"1", "3"}
    bench.apply(hot({"web": scaled(MEMBER, desired_capacity=3)}), files=FILES)
    assert sorted(bench.log) == ["create web/4/key", "create web/4/server"]


def test_an_autoscaling_group_changes_one_member_at_a_time(bench):
    bench.apply(hot({"web": scaled(thing(value=1), min_size=3)}))
    bench.start(hot({"web": scaled(thing(value=2), min_size=3)}))
    assert len(bench.queued) == 1
    bench.settle()
    assert set(bench.objects().values()) == {2}


def test_a_signal_scales_once_the_cooldown_of_the_create_is_over(bench):
    bench.apply(grows(cooldown=60))
    assert bench.outputs["url"] == f"/v1/default/stacks/app/{bench.stack.id}/resources/more/signal"
    bench.do("signal", resource="more")
    assert len(bench.world) == 1
    bench.wait(61)
    bench.do("signal", resource="more")
    assert len(bench.world) == 2


def test_an_unchanged_template_keeps_the_size_that_a_signal_set(bench):
    bench.apply(grows(desired_capacity=2))
    bench.do("signal", resource="more")
    bench.apply(grows(desired_capacity=2))
    assert (bench.log, len(bench.world)) == ([], 3)


@pytest.mark.parametrize(("concurrent", "at_once"), [(False, 1), (True, 3)])
def test_a_chain_makes_its_members_in_turn(bench, concurrent, at_once):
    steps = chain(*["Test::Thing"] * 3, resource_properties={"value": "v"}, concurrent=concurrent)
    bench.start(hot({"steps": steps}))
    assert len(bench.queued) == at_once
    bench.settle()
    assert bench.objects() == {"steps/0": "v", "steps/1": "v", "steps/2": "v"}


def test_a_chain_whose_members_wait_for_each_other_cannot_be_a_pool(bench):
    with pytest.raises(Refused, match="concurrent"):
        bench.apply(hot({"steps": chain("Test::Thing", "Test::Thing")}, policies=rollout("steps")))


def test_an_attribute_that_the_members_lack_is_refused_beforehand(bench):
    with pytest.raises(Refused, match="no attribute 'colour'"):
        bench.apply(hot({"web": group(1, thing())}, outputs=outputs(it=attr("web", "attributes", "colour"))))


def test_members_are_checked_while_their_number_is_not_known(bench):
    with pytest.raises(Refused, match="no property 'colour'"):
        bench.apply(hot({"n": thing(value=2), "web": group(attr("n", "value"), thing(colour="red"))}))


def test_a_large_value_that_all_members_get_is_stored_once(bench):
    picks = hot(
        {"it": thing(value={"get_param": ["all", {"get_param": "index"}]})},
        parameters={"all": {"type": "comma_delimited_list"}, "index": {"type": "number"}},
    )

    def template(prefix):
        names = [f"{prefix}-{number}" for number in range(500)]
        return hot(
            {"web": group(3, {"type": "picks.yaml", "properties": {"all": names, "index": "%index%"}})}
        )

    for prefix in ("old", "new"):
        bench.apply(template(prefix), files={"picks.yaml": picks})
        assert bench.objects() == {f"web/{number}/it": f"{prefix}-{number}" for number in range(3)}
    assert [r.path for r in bench.stack.resources.values() if "new-499" in str(r.properties)] == ["web"]
