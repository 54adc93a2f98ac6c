import json
from pathlib import Path

import pytest

from tests.heat.test_adoption import adopt, leaves


@pytest.fixture
def heat(site):
    return site.api


@pytest.fixture
def recorded():
    """Recorded from Heat 27: an export, what it leaves out, and the stack's outputs there."""
    return json.loads((Path(__file__).parent / "exported_by_heat.json").read_text())


def completed(recorded):
    entries = recorded["exported"]["resources"]
    entries["inline"] = recorded["inline"]
    entries["deploy"]["resource_data"]["output_values"] = recorded["output_values"]
    return recorded["exported"]


async def test_ids_names_and_signals_read_as_in_heat_and_after_a_second_move(heat, recorded):
    stack = await adopt(heat, completed(recorded))
    assert await heat.outputs(stack) == recorded["outputs"]
    stack = await adopt(heat, await heat.call("DELETE", f"{stack}/abandon"))
    adopted = await leaves(heat, stack)
    await heat.update(stack, "PATCH")
    assert (await heat.outputs(stack), await leaves(heat, stack)) == (recorded["outputs"], adopted)


async def test_an_inline_stack_without_its_own_export_is_refused_and_not_made_again(heat, recorded):
    bare, data = recorded["exported"]["resources"]["inline"], completed(recorded)
    data["resources"]["inline"] = bare
    refusal = await heat.refusal("POST", "/stacks", {"stack_name": "app", "adopt_stack_data": data})
    assert "'inline' is to be adopted, but not its resources" in refusal


async def test_a_deployments_missing_output_is_neither_null_nor_heats_own_password(heat, recorded):
    data = completed(recorded)
    del data["resources"]["deploy"]["resource_data"]["output_values"]
    refusal = await heat.refusal("POST", "/stacks", {"stack_name": "app", "adopt_stack_data": data})
    assert "'deploy' was adopted without its outputs" in refusal

    data["template"]["resources"]["reader"]["properties"]["value"] = "reads none"
    assert "heats-own" not in json.dumps(await heat.get(f"{await adopt(heat, data)}/export"))
