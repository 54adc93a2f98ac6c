import json
from pathlib import Path

import pytest

from tests.heat.templates import hot


@pytest.fixture
def recorded():
    """Recorded from Heat 27: a stack's export, and its outputs there."""
    return json.loads((Path(__file__).parent / "exported_by_heat.json").read_text())


async def adopt(heat, data, **body):
    return await heat.create(None, adopt_stack_data=json.dumps(data), until="ADOPT_COMPLETE", **body)


async def leaves(heat, stack):
    listed = (await heat.get(f"{stack}/resources?nested_depth=3"))["resources"]
    return {r["physical_resource_id"]: r["resource_status"] for r in listed if len(r["links"]) == 2}


async def test_a_stack_from_heat_keeps_its_objects_and_secrets(heat, recorded):
    stack = await adopt(heat, recorded["exported"])
    assert await heat.outputs(stack) == recorded["outputs"]
    adopted = await leaves(heat, stack)
    assert list(adopted.values()) == ["ADOPT_COMPLETE"] * 8
    assert all(physical_id in json.dumps(recorded) for physical_id in adopted)

    await heat.update(stack, "PATCH", parameters={"size": 3})
    grown = await heat.outputs(stack)
    assert grown == recorded["outputs"] | {"tokens": [*recorded["outputs"]["tokens"], grown["tokens"][2]]}
    assert (await leaves(heat, stack)).items() > adopted.items()


async def test_our_own_data_is_adopted_elsewhere_once_the_hidden_parameter_is_given(heat, recorded):
    stack = await adopt(heat, recorded["exported"])
    before, data = await leaves(heat, stack), await heat.call("DELETE", f"{stack}/abandon")
    other = await heat.caller("member", "other")
    refusal = await other.refusal("POST", "/stacks", {"stack_name": "app", "adopt_stack_data": data})
    assert "parameters.password" in refusal
    moved = await adopt(other, data, parameters={"password": "correct-horse"})
    assert (await other.outputs(moved), await leaves(other, moved)) == (recorded["outputs"], before)


async def test_data_that_would_lose_something_is_refused(heat, recorded):
    data = recorded["exported"]
    body = {"stack_name": "app", "adopt_stack_data": data}
    assert "no such resource" in await heat.refusal(
        "POST", "/stacks", body | {"template": hot(parameters=data["template"]["parameters"])}
    )
    assert "web/1" in await heat.refusal("POST", "/stacks", body | {"parameters": {"size": 1}})
    data["resources"]["secret"]["resource_data"] = {}
    assert "no 'value'" in await heat.refusal("POST", "/stacks", body)
    assert await heat.get("/stacks") == {"stacks": []}


async def test_data_that_does_not_parse_is_refused_at_its_line_which_is_not_quoted(heat):
    body = {"stack_name": "app", "adopt_stack_data": '{"resources": {},\n "key": "hunter2" "more": 1}'}
    refusal = await heat.refusal("POST", "/stacks", body)
    assert ("adopt_stack_data:2:" in refusal, "comma" in refusal, "hunter2" in refusal) == (True, True, False)
