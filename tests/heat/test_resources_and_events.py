from stackroll.converge.state import Resource
from stackroll.service import inspection
from stackroll.store import queries
from stackroll.store.codec import Codec
from tests.heat.templates import FILES, TREE, group, hot, probe
from tests.support.waiting import eventually


def story(events):
    return [(event["resource_name"], event["resource_status"]) for event in events]


async def test_resources_are_listed_by_depth_and_filter(heat):
    stack = await heat.create(TREE, files=FILES)
    assert list(await heat.resources(stack)) == ["first", "my-web"]
    assert (await heat.resources(stack, "nested_depth=1"))["0"]["parent_resource"] == "my-web"
    assert list(await heat.resources(stack, "nested_depth=99999&type=OS::Heat::TestResource")) == [
        "first",
        "inner",
    ]
    assert (await heat.resources(stack, "name=first"))["first"]["required_by"] == ["my-web"]


async def test_one_resource_shows_its_attributes_and_users(heat):
    stack = await heat.create(TREE, files=FILES)
    first = (await heat.get(f"{stack}/resources/first"))["resource"]
    assert (first["attributes"], first["required_by"]) == ({"output": "x"}, ["my-web"])
    web = (await heat.get(f"{stack}/resources/my-web?with_attr=word"))["resource"]["attributes"]
    assert (web["word"], len(web["refs"])) == (["hello", "hello"], 2)


async def test_names_that_a_url_must_escape(heat):
    stack = await heat.create(hot({"a b?#%ü": {"type": "member.yaml"}}), files=FILES)
    links = {link["rel"]: link["href"] for link in (await heat.resources(stack))["a b?#%ü"]["links"]}
    assert (await heat.get(links["self"]))["resource"]["resource_name"] == "a b?#%ü"
    assert await heat.outputs(links["nested"]) == {"word": "hello"}


async def test_a_nested_resource_is_marked_by_its_physical_id_and_then_replaced(heat):
    stack = await heat.create(TREE, files=FILES)
    member = await heat.nested(await heat.nested(stack, "my-web"), "0")
    old = (await heat.resources(member))["inner"]["physical_resource_id"]
    await heat.call(
        "PATCH", f"{member}/resources/{old}", {"mark_unhealthy": True, "resource_status_reason": "ill"}
    )
    marked = (await heat.resources(member))["inner"]
    assert (marked["resource_status"], marked["resource_status_reason"]) == ("CHECK_FAILED", "ill")
    await heat.update(stack, "PATCH")
    assert (await heat.resources(member))["inner"]["physical_resource_id"] != old


async def test_scaling_by_a_signal_is_no_operation_of_the_stack(heat):
    sizes = {"min_size": 1, "max_size": 3, "resource": {"type": "OS::Heat::TestResource"}}
    policy = {"adjustment_type": "change_in_capacity", "scaling_adjustment": 1}
    resources = {
        "pool": {"type": "OS::Heat::AutoScalingGroup", "properties": sizes},
        "more": {
            "type": "OS::Heat::ScalingPolicy",
            "properties": policy | {"auto_scaling_group_id": {"get_resource": "pool"}},
        },
    }
    stack = await heat.create(hot(resources))
    await heat.call("POST", f"{stack}/resources/more/signal")
    assert (await heat.get(stack))["stack"]["stack_status"] == "CREATE_COMPLETE"
    await eventually(lambda: heat.events(stack, "resource_action=SIGNAL"))
    assert story(await heat.events(stack, "resource_action=SIGNAL")) == [("more", "SIGNAL_COMPLETE")]
    assert story(await heat.events(stack, "resource_name=app")) == [
        ("app", "CREATE_COMPLETE"),
        ("app", "CREATE_IN_PROGRESS"),
    ]
    assert len(await heat.resources(await heat.nested(stack, "pool"))) == 2


async def test_a_nested_stack_has_events_of_its_own(heat):
    stack = await heat.create(hot({"m": {"type": "member.yaml"}}), files=FILES)
    names = ["app", "m", "app-m", "inner"]
    whole = [*((n, "CREATE_IN_PROGRESS") for n in names), *((n, "CREATE_COMPLETE") for n in reversed(names))]
    events = await heat.events(stack, "sort_dir=asc&nested_depth=1")
    assert story(events) == whole
    assert story(await heat.events(stack)) == whole[:2] + whole[-2:]
    assert story(await heat.events(await heat.nested(stack, "m"))) == whole[2:-2]
    assert events[0]["resource_status_reason"] == "Stack CREATE started"
    for event in events:
        links = {link["rel"]: link["href"] for link in event["links"]}
        assert links["root_stack"] == stack
        assert (await heat.get(links["self"]))["event"]["id"] == event["id"]
        assert event["id"] in [e["id"] for e in await heat.events(links["resource"])]
        if event["resource_name"].startswith("app"):  # How --wait knows an event of the stack itself.
            assert links["stack"].endswith(event["physical_resource_id"])


async def test_pages_of_events_join_up_in_both_directions(heat):
    stack = await heat.create(TREE, files=FILES)
    for depth, direction, limit in ((2, "asc", 1), (2, "desc", 3), (1, "desc", 1), (0, "asc", 2)):
        query, paged = f"nested_depth={depth}&sort_dir={direction}", []
        while page := await heat.events(
            stack, f"{query}&limit={limit}&marker={paged[-1]['id'] if paged else ''}"
        ):
            assert len(page) <= limit
            paged += page
        assert paged == await heat.events(stack, query)
        assert [e["id"] for e in paged] == sorted({e["id"] for e in paged}, reverse=direction == "desc")


async def test_small_reads_do_not_load_a_large_group(heat, monkeypatch):
    stack = await heat.create(hot({"first": probe(), "web": group(300, {"type": "OS::Heat::None"})}))
    web, loaded = await heat.nested(stack, "web"), []
    unpack, happening = Codec.unpack, queries._happening
    monkeypatch.setattr(inspection, "MAX_NEIGHBOURS", 10)
    monkeypatch.setattr(queries, "_happening", lambda row: loaded.append(row) or happening(row))
    monkeypatch.setattr(
        Codec, "unpack", lambda self, kind, data: loaded.append(kind is Resource) or unpack(self, kind, data)
    )
    paths = (
        "",
        "/resources",
        "/resources/first",
        "/resources/web",
        "/events",
        "/events?nested_depth=1&limit=5",
    )
    for url in (*(stack + path for path in paths), web, f"{web}/resources/7", f"{web}/events?limit=5"):
        loaded.clear()
        await heat.get(url)
        assert 0 < len(loaded) < 30, url
