import json

from tests.heat.templates import FILES, TREE, hot, probe, text

MARKER = "hunter2-marker"
CHILD = hot(
    {"user": probe({"get_param": "token"}) | {"metadata": {"k": {"get_param": "token"}}}},
    parameters={
        name: text(f"{MARKER}-{name}", hidden=True) for name in ("token", "literal", "inherited", "own")
    },
)
PARENT = hot(
    {
        "inline": {
            "type": "OS::Heat::Stack",
            "properties": {"template": json.dumps(CHILD), "parameters": {"token": f"{MARKER}-6"}},
        },
        "direct": probe({"get_param": "given"}),
        "outside": {"type": "OS::Heat::TestResource", "external_id": {"get_param": "given"}},
        "child": {
            "type": "child.yaml",
            "properties": {"token": {"get_param": "filed"}, "literal": f"{MARKER}-4"},
        },
    },
    {name: {"get_param": name} for name in ("given", "filed", "preset")},
    parameters={
        "given": text(hidden=True),
        "filed": text(hidden=True),
        "preset": text(f"{MARKER}-3", hidden=True),
    },
)
ENVIRONMENT = (
    f"# was {MARKER}\nparameters: {{filed: {MARKER}-2}}\nparameter_defaults: {{inherited: {MARKER}-5}}\n"
)
SECRETIVE = {
    "files": {"child.yaml": json.dumps(CHILD), "env.yaml": ENVIRONMENT},
    "environment_files": ["env.yaml"],
    "parameters": {"given": f"{MARKER}-1"},
}
READS = (
    "",
    "/template",
    "/environment",
    "/outputs",
    "/resources?nested_depth=2&with_detail=true",
    "/events?nested_depth=2",
)


async def test_a_reader_sees_no_hidden_value(heat):
    stack, reader = await heat.create(PARENT, **SECRETIVE), await heat.caller("reader")
    child = await heat.nested(stack, "child")
    urls = [level + path for level in (stack, child, await heat.nested(stack, "inline")) for path in READS]
    urls += [
        f"{stack}/outputs/given",
        f"{stack}/resources/direct",
        f"{child}/resources/user/metadata",
        "/stacks/detail",
    ]
    for url in urls:
        assert MARKER not in json.dumps(await reader.get(url)), url
    assert MARKER not in json.dumps(
        await reader.call("POST", "/validate?show_nested=true", SECRETIVE | {"template": PARENT})
    )
    assert (await heat.outputs(stack))["given"] == f"{MARKER}-1"


async def test_a_reader_sees_no_hidden_value_that_is_passed_in_a_roundabout_way(heat):
    inline = hot(parameters={"only_inline": text(hidden=True)})
    resources = {
        "merged": {"type": "child.yaml", "properties": {"map_merge": [{"literal": MARKER}, {}]}},
        "inline": {"type": "OS::Heat::Stack", "properties": {"template": json.dumps(inline)}},
    }
    environment = {"parameter_defaults": {"only_inline": MARKER}}
    stack = await heat.create(hot(resources), files=SECRETIVE["files"], environment=environment)
    reader = await heat.caller("reader")
    assert [path for path in READS if MARKER in json.dumps(await reader.get(stack + path))] == []
    assert (await heat.get(f"{stack}/template"))["resources"] == resources


async def test_a_member_sees_none_in_environments_files_previews_errors_or_exports(heat):
    body = SECRETIVE | {"template": PARENT, "stack_name": "app"}
    answers = [await heat.call("POST", "/stacks/preview", body)]
    stack = await heat.create(PARENT, **SECRETIVE)
    child = await heat.nested(stack, "child")
    for url in (
        f"{stack}/environment",
        f"{child}/environment",
        f"{stack}/files",
        f"{stack}/export",
        f"{stack}/events",
    ):
        answers.append(await heat.get(url))
    numeric = PARENT | {"parameters": PARENT["parameters"] | {"filed": {"type": "number", "hidden": True}}}
    for change, status in (({"parameters": {"filed": f"{MARKER}-new"}}, 200), ({"template": numeric}, 400)):
        answers.append(await heat.call("PATCH", f"{stack}/preview?show_nested=true", change, status=status))
    answers.append(await heat.call("DELETE", f"{stack}/abandon"))
    assert [answer for answer in answers if MARKER in json.dumps(answer)] == []


async def test_hidden_values_survive_abandon_and_adopt_in_their_own_project_only(heat):
    stack = await heat.create(PARENT, **SECRETIVE)
    before, data = await heat.outputs(stack), await heat.call("DELETE", f"{stack}/abandon")
    await heat.settle(stack, "DELETE_COMPLETE")
    stranger = await heat.caller("admin", "other")
    refusal = await stranger.refusal("POST", "/stacks", {"stack_name": "app", "adopt_stack_data": data})
    assert "is masked" in refusal
    again = await heat.create(
        None, adopt_stack_data=json.dumps(data), files=data["files"], until="ADOPT_COMPLETE"
    )
    assert await heat.outputs(again) == before
    user = await heat.get(f"{await heat.nested(again, 'child')}/resources/user")
    assert user["resource"]["attributes"] == {"output": f"{MARKER}-2"}


async def test_only_a_member_changes_anything(heat):
    stack, body = await heat.create(TREE, files=FILES), {"stack_name": "new", "template": hot()}
    requests = [
        *((method, url, body) for url in (stack, f"{stack}/preview") for method in ("PUT", "PATCH")),
        *(("POST", url, body) for url in ("/stacks", "/stacks/preview", "/software_configs")),
        *(("DELETE", url, None) for url in (stack, f"{stack}/abandon")),
        *(
            ("GET", url, None)
            for url in (f"{stack}/export", f"{stack}/files", "/software_deployments", "/services")
        ),
        ("POST", f"{stack}/actions", {"suspend": None}),
        ("POST", f"{stack}/resources/first/signal", None),
        ("PATCH", f"{stack}/resources/first", {"mark_unhealthy": True}),
    ]
    approver = await heat.caller("approver")
    for request in requests:
        await approver.refusal(*request, status=403)
    await heat.settle(stack, "CREATE_COMPLETE")


async def test_another_project_finds_nothing(heat):
    stack, stranger = await heat.create(TREE, files=FILES), await heat.caller("admin", "other")
    config = (await heat.call("POST", "/software_configs", {}))["software_config"]["id"]
    for url in (stack, await heat.nested(stack, "my-web")):
        await stranger.refusal("GET", url, status=403)
        for path in READS:
            await stranger.refusal("GET", url.replace("/v1/demo/", "/v1/other/") + path, status=404)
        await stranger.refusal("GET", f"/stacks/{url.rpartition('/')[2]}", status=404)
    await stranger.refusal("GET", f"/software_configs/{config}", status=404)
    assert await stranger.get("/stacks?show_nested=true&show_deleted=true&global_tenant=true") == {
        "stacks": []
    }


async def test_every_route_needs_a_token(heat):
    heat.token = ""
    routes = (await heat.http.get("http://heat.test/openapi.json")).json()["paths"]
    ours = [
        (m, path)
        for path, methods in routes.items()
        for m, about in methods.items()
        if about.get("tags") == ["heat"]
    ]
    assert len(ours) > 40
    for method, path in ours:
        url = path.replace("{project}", "demo").replace("{stack_id}", "00000000-0000-0000-0000-000000000000")
        await heat.refusal(method, f"http://heat.test{url}", status=401)
