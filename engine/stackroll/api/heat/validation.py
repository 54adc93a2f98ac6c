"""Checks a template, and describes its parameters."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response

from stackroll.api.common import CallerSession, answer
from stackroll.api.heat.bodies import StackBody, read_body
from stackroll.api.heat.wording import NO_DESCRIPTION
from stackroll.service.nested_parameters import Use, survey, top_parameters
from stackroll.template.definition import Definition
from stackroll.template.template import Template

router = APIRouter(tags=["heat"])


@router.post("/validate")
async def validate(session: CallerSession, request: Request, show_nested: bool = False) -> Response:
    source = (await read_body(request, StackBody)).source()
    if show_nested:
        definition, inside = await asyncio.to_thread(survey, session.engine, source)
    else:
        definition, inside = await session.submissions.compile(source, to_run=False), {}
    described = _describe(definition, definition.template, top_parameters(definition, session.caller), inside)
    return answer(described | {"Environment": _environment(definition)})


def _describe(
    definition: Definition, template: Template, parameters: dict[str, Any], inside: dict[str, Use]
) -> dict[str, Any]:
    described: dict[str, Any] = {
        "Description": template.description or NO_DESCRIPTION,
        "Parameters": parameters,
    }
    if template.parameter_groups:
        described["ParameterGroups"] = template.parameter_groups
    if inside:
        described["NestedParameters"] = {
            name: _describe(
                definition, use.template, definition.describe_parameters(use.template, use.given), use.inside
            )
            | {"Type": use.type}
            for name, use in inside.items()
        }
    return described


def _environment(definition: Definition) -> dict[str, Any]:
    """Heat lists a file that is used as a type as a mapping to itself."""
    environment = definition.environment.as_data()
    environment.pop("encrypted_param_names", None)
    used = (resource.type for resource in definition.template.resources.values())
    files = {name: name for name in used if name in definition.source.files}
    return environment | {"resource_registry": files | environment["resource_registry"]}
