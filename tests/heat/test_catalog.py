import json

from tests.heat.templates import FILES, hot, text


async def test_every_type_has_a_schema_and_a_template_that_wraps_it(heat):
    names = (await heat.get("/resource_types"))["resource_types"]
    assert {"OS::Heat::ResourceGroup", "OS::Heat::Value"} <= set(names)
    for name in names:
        properties = (await heat.get(f"/resource_types/{name}"))["properties"]
        assert (await heat.get(f"/resource_types/{name}/template"))["parameters"].keys() == properties.keys()
    length = (await heat.get("/resource_types/OS::Heat::RandomString"))["properties"]["length"]
    assert (length["type"], length["default"], length["update_allowed"]) == ("integer", 32, False)
    assert length["constraints"] == [{"range": {"min": 1, "max": 512}}]
    assert await heat.get("/resource_types?name=RandomS") == {"resource_types": ["OS::Heat::RandomString"]}


async def test_functions_follow_the_version(heat):
    async def functions(version, query=""):
        listed = await heat.get(f"/template_versions/heat_template_version.{version}/functions?{query}")
        return {entry["functions"] for entry in listed["template_functions"]}

    assert "yaql" in await functions("newton") - await functions("2016-04-08")
    assert "equals" in await functions("newton", "with_condition_func=true") - await functions("newton")


async def test_validate_describes_nested_parameters(heat):
    template = hot({"m": {"type": "member.yaml", "properties": {"word": "given"}}})
    described = await heat.call("POST", "/validate?show_nested=true", {"template": template, "files": FILES})
    word = described["NestedParameters"]["m"]["Parameters"]["word"]
    assert (word["Default"], word["Value"]) == ("hello", "given")


async def test_show_nested_tells_which_values_are_still_needed(heat):
    files = {"db.yaml": json.dumps(hot(parameters={"needed": text()}))}
    body = {"template": hot({"db": {"type": "db.yaml"}}), "files": files}
    assert "has no value" in await heat.refusal("POST", "/validate", body)
    described = await heat.call("POST", "/validate?show_nested=true", body)
    assert list(described["NestedParameters"]["db"]["Parameters"]) == ["needed"]
    for change, problem in (
        ({"template": hot({"db": {"type": "db.yaml", "properties": {"neded": 1}}})}, "no parameter 'neded'"),
        ({"template": hot({"db": {"type": "Nope"}})}, "unknown resource type"),
        ({"files": {"db.yaml": "{"}}, "not valid YAML"),
        ({"files": {"db.yaml": json.dumps(hot(resource={}))}}, "unknown section"),
        ({"files": {"db.yaml": json.dumps(body["template"])}}, "max_nesting"),
    ):
        assert problem in await heat.refusal("POST", "/validate?show_nested=true", body | change)


async def test_a_deployment_holds_its_config(heat):
    config = (await heat.call("POST", "/software_configs", {"name": "c", "config": "true"}))[
        "software_config"
    ]
    await heat.refusal("POST", "/software_deployments", {"config_id": "nope", "server_id": "s"}, status=404)
    made = await heat.call(
        "POST", "/software_deployments", {"config_id": config["id"], "server_id": "s", "action": "CREATE"}
    )
    url = f"/software_deployments/{made['software_deployment']['id']}"
    await heat.call("PUT", url, {"output_values": {"a": 1}})
    [listed] = (await heat.get("/software_deployments?server_id=s"))["software_deployments"]
    assert (listed["action"], listed["output_values"]) == ("CREATE", {"a": 1})
    assert await heat.get("/software_deployments/metadata/s") == {"metadata": [config]}
    assert await heat.get("/software_deployments/metadata/t") == {"metadata": []}
    assert "is used by" in await heat.refusal("DELETE", f"/software_configs/{config['id']}")
    for each in (url, f"/software_configs/{config['id']}"):
        await heat.call("DELETE", each, status=204)
        await heat.refusal("GET", each, status=404)
