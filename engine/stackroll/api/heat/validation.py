"""Checks a template, and describes its parameters."""

from typing import Any

from fastapi import APIRouter, Request, Response

from stackroll.api.common import CallerSession, answer
from stackroll.api.heat.bodies import StackBody, read_body
from stackroll.api.heat.wording import NO_DESCRIPTION

router = APIRouter(tags=["heat"])


@router.post("/validate")
async def validate(session: CallerSession, request: Request) -> Response:
    source = (await read_body(request, StackBody)).source()
    definition = await session.submissions.compile(source, to_run=False)
    template = definition.template
    described: dict[str, Any] = {
        "Description": template.description or NO_DESCRIPTION,
        "Parameters": definition.describe_parameters() if template.parameters else {},
    }
    if groups := template.data.get("parameter_groups"):
        described["ParameterGroups"] = groups
    return answer(described)
