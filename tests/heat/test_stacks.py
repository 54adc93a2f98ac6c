import asyncio
import json

import pytest

from tests.heat.templates import FILES, TREE, hot, probe, text
from tests.support.waiting import eventually

ECHO = hot(outputs={name: {"get_param": name} for name in "ab"}, parameters={"a": text("A"), "b": text("B")})
HOOKED = {"resource_registry": {"resources": {"held": {"hooks": "pre-create"}}}}


async def names(heat, query=""):
    return [stack["stack_name"] for stack in (await heat.get(f"/stacks?{query}"))["stacks"]]


async def test_a_stack_shows_its_settings_and_its_parameters_as_text(heat):
    lists = {"c": {"type": "comma_delimited_list"}, "j": {"type": "json"}, "n": {"type": "number"}}
    values = {"c": ["a", "b"], "j": ["a", "b"], "n": 3}
    options = {"tags": "x,y", "timeout_mins": 5, "disable_rollback": False}
    stack = await heat.create(hot(parameters=lists), parameters=values, **options)
    await heat.call("POST", f"{stack}/actions", {"check": None})
    shown = await heat.settle(stack, "CHECK_COMPLETE")
    assert (shown["tags"], shown["timeout_mins"], shown["disable_rollback"]) == (["x", "y"], 5, False)
    assert (
        shown["parameters"].items()
        >= {"c": "a,b", "j": '["a", "b"]', "n": "3", "OS::stack_name": "app"}.items()
    )


async def test_put_forgets_and_patch_keeps(heat):
    stack = await heat.create(ECHO, environment={"parameters": {"a": "1"}}, parameters={"b": "2"}, tags=["t"])
    shown = await heat.update(stack, "PATCH", environment="parameters: {b: '3'}")
    assert (await heat.outputs(stack), shown["tags"]) == ({"a": "1", "b": "3"}, ["t"])
    await heat.update(stack, "PATCH", clear_parameters=["a"])
    assert await heat.outputs(stack) == {"a": "A", "b": "3"}
    shown = await heat.update(stack, template=ECHO)
    assert (await heat.outputs(stack), shown["tags"]) == ({"a": "A", "b": "B"}, [])


async def test_patches_at_the_same_time_lose_nothing(heat):
    stack = await heat.create(ECHO)
    await asyncio.gather(*(heat.call("PATCH", stack, {"parameters": {n: "new"}}, status=202) for n in "ab"))
    await heat.settle(stack, "UPDATE_COMPLETE")
    assert await heat.outputs(stack) == {"a": "new", "b": "new"}


async def test_patch_keeps_the_registry_and_drops_parameters_that_the_template_lost(heat):
    registry = {"resource_registry": {"My::Member": "../member.yaml"}}
    resources = {"m": {"type": "My::Member"}}
    first = hot(resources, parameters={"gone": text()})
    files = FILES | {"envs/a.yaml": json.dumps(registry)}
    stack = await heat.create(first, files=files, environment_files=["envs/a.yaml"], parameters={"gone": "x"})
    await heat.update(stack, "PATCH", template=hot(resources, {"word": {"get_attr": ["m", "word"]}}))
    assert await heat.outputs(stack) == {"word": "hello"}


async def test_a_name_is_taken_also_by_a_create_that_was_rolled_back(heat):
    await heat.create(hot({"r": probe(fail=True)}), disable_rollback=False, until="ROLLBACK_COMPLETE")
    assert "already exists" in await heat.refusal(
        "POST", "/stacks", {"stack_name": "app", "template": ECHO}, status=409
    )


async def test_the_address_of_a_deleted_stack_does_not_reach_its_successor(heat):
    old = await heat.create(hot({"r": probe()}))
    await heat.call("DELETE", old, status=204)
    assert (await heat.settle(old, "DELETE_COMPLETE"))["deletion_time"]
    new = await heat.create(hot({"r": probe()}))
    await heat.call("DELETE", old, status=204)
    await heat.refusal("PUT", old, {"template": ECHO}, status=404)
    await heat.refusal("PATCH", f"{old}/resources/r", {"mark_unhealthy": True}, status=404)
    await heat.settle(new, "CREATE_COMPLETE")
    assert (await names(heat), await names(heat, "show_deleted=True")) == (["app"], ["app", "app"])


async def test_listing_filters_sorts_and_pages(heat):
    for name, tags in {"b": "red,big", "a": "red", "c": "blue", "d": "hidden"}.items():
        await heat.create(ECHO, name, tags=tags)
    await heat.create(hot({"r": probe(fail=True)}), "e", until="CREATE_FAILED")
    expected = {
        "": "ecab",
        "show_hidden=true": "edcab",
        "tags=red,big": "b",
        "tags_any=big,blue": "cb",
        "not_tags=red,big": "eca",
        "not_tags_any=red,blue": "e",
        "status=FAILED": "e",
        "status=create_complete&name=a&name=e": "a",
        "action=UPDATE": "",
        "sort_keys=stack_name": "abce",
        "sort_keys=stack_name&sort_dir=desc&limit=2": "ec",
    }
    assert {query: "".join(await names(heat, query)) for query in expected} == expected
    first = await heat.get("/stacks?limit=2&with_count=true")
    assert first["count"] == 4
    assert await names(heat, f"marker={first['stacks'][-1]['id']}") == ["a", "b"]


async def test_a_bare_name_redirects_with_its_query(heat):
    stack = await heat.create(TREE, files=FILES)
    member = await heat.nested(await heat.nested(stack, "my-web"), "1")
    for method, path, location in (
        ("GET", "app", stack),
        ("DELETE", stack.rpartition("/")[2], stack),
        ("GET", "app/events?limit=1", f"{stack}/events?limit=1"),
        ("POST", "app/resources/first/signal", f"{stack}/resources/first/signal"),
        ("GET", "app-my-web-1", member),
        ("GET", member.rpartition("/")[2], member),
    ):
        response = await heat.send(method, f"/stacks/{path}")
        assert (response.status_code, response.headers["location"]) == (302, location)


async def test_a_nested_stack_can_be_read_and_not_changed(heat):
    stack = await heat.create(TREE, files=FILES)
    web = await heat.nested(stack, "my-web")
    member = await heat.nested(web, "0")
    shown = (await heat.get(member))["stack"]
    assert (shown["parent"], shown["description"]) == (web.rpartition("/")[2], "A member")
    assert (shown["stack_status"], shown["parameters"]["word"]) == ("CREATE_COMPLETE", "hello")
    assert await heat.outputs(member) == {"word": "hello"}
    assert await heat.get(f"{member}/template") == json.loads(FILES["member.yaml"])
    assert list((await heat.get(f"{web}/template"))["resources"]) == ["0", "1"]
    assert sorted(await names(heat, "show_nested=true")) == [
        "app",
        "app-my-web",
        "app-my-web-0",
        "app-my-web-1",
    ]
    for method in ("PUT", "DELETE"):
        assert "nested stack" in await heat.refusal(method, member, {"template": ECHO})


async def test_resources_that_wait_their_turn_are_listed_and_a_create_can_be_cancelled(heat):
    stack = await heat.start(hot({"held": probe(), "after": probe(depends_on=["held"])}), environment=HOOKED)

    async def paused():
        return [
            e
            for e in await heat.events(stack)
            if "paused until Hook pre-create" in e["resource_status_reason"]
        ]

    await eventually(paused)
    assert (await heat.resources(stack))["after"]["resource_status"] == "INIT_COMPLETE"
    assert "CREATE_IN_PROGRESS" in await heat.refusal("DELETE", f"{stack}/abandon", status=409)
    await heat.call("POST", f"{stack}/actions", {"cancel_without_rollback": None})
    await heat.settle(stack, "CREATE_FAILED")


async def test_previews_change_nothing(heat):
    body = {"stack_name": "app", "template": TREE, "files": FILES}
    first, members = (await heat.call("POST", "/stacks/preview", body))["stack"]["resources"]
    assert (first["required_by"], first["properties"]["value"]) == (["my-web"], "x")
    assert [inner["stack_name"] for [inner] in members] == ["app-my-web-0", "app-my-web-1"]
    assert await names(heat) == []
    stack = await heat.create(TREE, files=FILES)
    change = {"environment": {"parameter_defaults": {"word": "bye"}}}
    for query, updated in (("", ["my-web"]), ("?show_nested=true", ["my-web", "0", "inner", "1", "inner"])):
        changes = (await heat.call("PATCH", f"{stack}/preview{query}", change))["resource_changes"]
        listed = {kind: [r["resource_name"] for r in found] for kind, found in changes.items() if found}
        assert listed == {"unchanged": ["first"], "updated": updated}
    await heat.settle(stack, "CREATE_COMPLETE")


@pytest.mark.parametrize("action", ["suspend", "check"])
async def test_actions(heat, action):
    stack = await heat.create(hot({"r": probe()}))
    await heat.call("POST", f"{stack}/actions", {action: None})
    await heat.settle(stack, f"{action.upper()}_COMPLETE")
    resumed = await heat.send("POST", f"{stack}/actions", {"resume": None})
    assert resumed.status_code == (200 if action == "suspend" else 400)
