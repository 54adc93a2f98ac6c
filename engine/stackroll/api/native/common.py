"""What the native routes share: their caller, and what the OpenAPI document says of them."""

from collections.abc import Collection
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request
from fastapi.security import HTTPBearer

from stackroll.api.common import gateway_of, project_of, token_of
from stackroll.service.session import Session
from stackroll_schemas.base import OWN_PROJECT
from stackroll_schemas.json_schemas import schema_for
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


def json_body(kind: Any, implied: Collection[str] = ()) -> dict[str, Any]:
    """Routes read their own bodies, to bound them and to explain mistakes, so FastAPI has to be told."""
    schema = schema_for(kind)
    schema = _expand(schema, schema.pop("$defs", {}))
    if implied:
        schema["required"] = [name for name in schema["required"] if name not in implied]
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _expand(part: Any, definitions: dict[str, Any]) -> Any:
    """References are written out, since in the document they would point at its root."""
    if isinstance(part, list):
        return [_expand(item, definitions) for item in part]
    if not isinstance(part, dict):
        return part
    target = definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else {}
    return {key: _expand(item, definitions) for key, item in (target | part).items() if key != "$ref"}
