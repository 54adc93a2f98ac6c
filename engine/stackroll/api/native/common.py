"""What the native routes share: their caller, and what the OpenAPI document says of them."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request
from fastapi.security import HTTPBearer
from pydantic import TypeAdapter

from stackroll.api.common import gateway_of, project_of, token_of
from stackroll.service.session import Session
from stackroll_schemas.base import OWN_PROJECT
from stackroll_schemas.views import Problem


async def named_project(
    request: Request,
    project: Annotated[str, Path(description=f"A project's name, or `{OWN_PROJECT}` for the token's own.")],
) -> str | None:
    return None if project == OWN_PROJECT else project_of(request)


Project = Annotated[str | None, Depends(named_project)]


async def _session(request: Request, project: Project) -> Session:
    return await gateway_of(request).session(token_of(request), project)


NativeSession = Annotated[Session, Depends(_session)]


def native_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag],
        dependencies=[Depends(HTTPBearer(scheme_name="token", auto_error=False))],
        responses={
            "4XX": {"model": Problem, "description": "Refused, and nothing changed"},
            503: {"model": Problem, "description": "The store cannot be reached; try again"},
        },
        generate_unique_id_function=lambda route: route.name,
    )


def json_body(schema: dict[str, Any]) -> dict[str, Any]:
    """Routes read their own bodies, to bound them and to explain mistakes, so FastAPI has to be told."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def schema_of(kind: Any) -> dict[str, Any]:
    """With references written out, since in the document they would point at its root."""
    schema = TypeAdapter(kind).json_schema()
    definitions = schema.pop("$defs", {})

    def expand(part: Any) -> Any:
        if isinstance(part, dict):
            rest = {key: expand(item) for key, item in part.items() if key != "$ref"}
            return expand(definitions[part["$ref"].rpartition("/")[2]]) | rest if "$ref" in part else rest
        return [expand(item) for item in part] if isinstance(part, list) else part

    return dict(expand(schema))
