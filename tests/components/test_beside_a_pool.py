"""Servers in no pool, as the consumers of a pool see them between its batches."""

import pytest

from tests.components.test_rolling import pool
from tests.rollout.situations import AFTER, tasks
from tests.support.hosting import component, server
from tests.support.templates import attr, group, hot, outputs, thing

MEMBER = hot(
    {"server": server(), "note": thing(image={"get_param": "note"})}, parameters={"note": {"type": "string"}}
)


def test_a_consumer_of_a_pool_waits_for_the_components_of_another_group_that_it_lists(bench):
    for release, size in (("v1", 1), ("v2", 2)):
        resources = {
            "more": group(size, server()),
            "lb": thing(value=[attr("web", "refs"), attr("more", "refs")]),
        }
        components = {"app": component(release), "base": component(), "other": component(depends_on=["base"])}
        bench.apply(pool(components, 1, resources=resources, hosting={"base": "more", "other": "more"}))
    assert bench.log[:4] == ["create more/1", "create base/more-1", "create other/more-1", "update lb"]


@pytest.mark.parametrize("change", [{"size": 3}, {"image": "new"}, {"size": 3, "image": "new"}])
@pytest.mark.parametrize("shape", ["plain", "through outputs", "hosted", "needed by the pool"])
def test_a_server_in_no_pool_is_not_listed_while_its_component_waits_for_the_pool(bench, change, shape):
    def source(release, size=2, image="old"):
        resources = {"more": group(size, server(image=image)), "solo": server(image=image)}
        read = [attr("web", "refs"), attr("more", "refs"), [{"get_resource": "solo"}]]
        peers = {"peers": attr("more", "refs")} if shape == "needed by the pool" else {}
        components = {"app": component(release, **peers), "other": component(depends_on=["app"])}
        hosting = {"other": ["more", "solo"]}
        if shape == "hosted":
            resources["front"], components["lb"], hosting["lb"] = server(), component(value=read), "front"
        elif shape != "through outputs":
            resources["lb"] = thing(value=read)
        template = pool(components, 2, resources=resources, hosting=hosting, gates=AFTER)
        if shape != "through outputs":
            return {"template": template}
        outer = hot({"tier": {"type": "tier.yaml"}, "lb": thing(value=attr("tier", "read"))})
        return {"template": outer, "files": {"tier.yaml": template | {"outputs": outputs(read=read)}}}

    def listed():
        found = next(item for item in bench.world.values() if item.path.startswith("lb")).properties
        _, more, solo = found.get("inputs", found)["value"]
        return {*more, *solo}

    bench.apply(**source("v1"))
    bench.start(**source("v2", **change))
    while bench.queued:
        for _ in tasks(bench):
            equipped = {item.properties["server"] for item in bench.world.values() if "other/" in item.path}
            assert len(listed()) >= 3
            assert listed() <= equipped
        if bench.open_gates:
            bench.crash()
            bench.submit("verdict", gate=bench.open_gates[0].id, verdict="approve")
    assert (bench.status, len(listed())) == ("UPDATE_COMPLETE", 1 + change.get("size", 2))


def beside(release, member, read, *, follows=True):
    """If `follows`, the group `more` hosts a component that waits for the pool."""
    hosting = {"other": "more"} if follows else {}
    components = {"app": component(release)} | dict.fromkeys(hosting, component(depends_on=["app"]))
    resources = {"more": group(2, member), "lb": thing(value=[attr("web", "refs"), attr("more", *read)])}
    template = pool(components, 2, resources=resources, hosting=hosting, gates=AFTER)
    return {"template": template, "files": {"member.yaml": MEMBER}}


def shown(bench):
    return next(item for item in bench.world.values() if item.path == "lb").properties["value"][1]


@pytest.mark.parametrize(
    "members",
    [
        [server(), server(stateful=True)],
        [server(), server() | {"metadata": {"owner": "ops"}}],
        [{"type": "member.yaml", "properties": {"note": note}} for note in "ab"],
    ],
)
def test_a_server_that_is_only_updated_stays_listed_while_it_waits_for_a_new_component(bench, members):
    bench.apply(**beside("v1", members[0], ["refs"], follows=False))
    before = shown(bench)
    bench.apply(**beside("v2", members[1], ["refs"]))
    assert (bench.status, shown(bench)) == ("UPDATE_IN_PROGRESS", before)


@pytest.mark.parametrize("read", [["refs"], ["refs", 1], ["refs_map", "1"], ["resource.1"]])
def test_a_rebuilt_server_is_left_out_of_a_list_but_can_be_asked_for_alone(bench, read):
    bench.apply(**beside("v1", server(value="old"), read))
    before = shown(bench)
    bench.apply(**beside("v2", server(value="new"), read))
    assert shown(bench) == ([] if read == ["refs"] else before)
    bench.crash()
    bench.answer("approve")
    assert shown(bench) == ([] if read == ["refs"] else before)
    bench.approve_all()
    assert (bench.status, shown(bench)) == ("UPDATE_COMPLETE", before)


@pytest.mark.parametrize("shape", ["hosted on a server", "hosted on a group", "through outputs"])
def test_a_pool_rolls_while_something_that_its_consumer_does_not_read_is_slow(bench, shape):
    def source(release):
        components, resources = {"app": component(release)}, {"slow": group(1, thing(value=release))}
        if shape == "through outputs":
            tier = pool(components, 2, resources=resources) | {"outputs": outputs(read=attr("web", "refs"))}
            outer = hot({"tier": {"type": "tier.yaml"}, "lb": thing(value=attr("tier", "read"))})
            return {"template": outer, "files": {"tier.yaml": tier}}
        components["lb"] = component(value=attr("web", "refs"))
        resources["front"] = server() if shape == "hosted on a server" else group(1, server())
        return {"template": pool(components, 2, resources=resources, hosting={"lb": "front"})}

    bench.apply(**source("v1"))
    bench.log.clear()
    bench.start(**source("v2"))
    while bench.queued:
        bench.claim_all()
        for path in [task.path for task, _ in bench.running if "slow" not in task.path]:
            bench.finish(path)
    assert sum("app/web" in line for line in bench.log) == 2
