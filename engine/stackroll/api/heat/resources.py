"""A stack's resources: listing, showing, signalling and marking them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from stackroll.api.common import CallerSession, answer, read_object
from stackroll.api.heat.addresses import (
    RESOURCE,
    STACK,
    Addresses,
    NamedLevel,
    Urls,
    escape,
    link,
    require_live,
)
from stackroll.api.heat.bodies import Body, job_for, read_body, submit
from stackroll.api.heat.wording import STATE_CHANGED
from stackroll.aside import LARGE_STACK, aside_if
from stackroll.converge.secrecy import shown_properties
from stackroll.converge.state import Resource
from stackroll.service.guests import Guests
from stackroll.service.inspection import attributes_of, find_resource, resources_of, users_of
from stackroll.service.levels import Level, holds_stack
from stackroll.service.session import Session
from stackroll.service.views import status_of
from stackroll.store.records import timestamp
from stackroll.store.software import OfStack
from stackroll_schemas.values import mask

router = APIRouter(tags=["heat"])


class Listing(BaseModel):
    nested_depth: int = Field(default=0, ge=0)
    with_detail: bool = False
    name: list[str] = []
    type: list[str] = []
    action: list[str] = []
    status: list[str] = []
    physical_resource_id: list[str] = []

    def matches(self, resource: Resource) -> bool:
        return (
            (not self.name or resource.name in self.name)
            and (not self.type or resource.declared_type in self.type or resource.type in self.type)
            and (not self.action or resource.action in map(str.upper, self.action))
            and (not self.status or resource.status in map(str.upper, self.status))
            and (not self.physical_resource_id or mask(resource.physical_id) in self.physical_resource_id)
        )


class Mark(Body):
    model_config = ConfigDict(extra="forbid")

    mark_unhealthy: bool
    resource_status_reason: str = ""


@router.get(STACK + "/resources")
async def list_resources(
    session: CallerSession, urls: Urls, level: NamedLevel, query: Annotated[Listing, Query()]
) -> Response:
    found = await resources_of(session, level, query.nested_depth)

    def present() -> Response:
        users, shown = _users(found), _Presenter(urls, level)
        listed = [
            shown.brief(resource, users.get(resource.id, []))
            | (_detail(session, resource) if query.with_detail else {})
            for resource in found
            if query.matches(resource)
        ]
        return answer({"resources": listed})

    return await aside_if(len(found) > LARGE_STACK, present)


@router.get(RESOURCE)
async def show_resource(
    session: CallerSession,
    urls: Urls,
    level: NamedLevel,
    resource_name: str,
    with_attr: Annotated[list[str] | None, Query()] = None,
) -> Response:
    resource = await find_resource(session, level, resource_name)
    attributes = await attributes_of(session, level, resource, with_attr or ())
    brief = _Presenter(urls, level).brief(resource, await users_of(session, level, resource))
    return answer({"resource": brief | {"description": "", "attributes": session.disclose(attributes)}})


@router.get(RESOURCE + "/metadata")
async def show_metadata(session: CallerSession, level: NamedLevel, resource_name: str) -> Response:
    resource = await find_resource(session, level, resource_name)
    metadata = await Guests(session.engine).metadata(OfStack(level.root, resource))
    return answer({"metadata": session.disclose(metadata)})


@router.post(RESOURCE + "/signal")
async def signal_resource(
    session: CallerSession, level: NamedLevel, resource_name: str, request: Request
) -> Response:
    path = await _path_to_change(session, level, resource_name)
    data = await read_object(request, is_signal=True)
    await submit(session, job_for("signal", level.root.name, resource=path, data=data))
    return answer(None)


@router.patch(RESOURCE)
async def mark_resource(
    session: CallerSession, level: NamedLevel, resource_name: str, request: Request
) -> Response:
    path, mark = await _path_to_change(session, level, resource_name), await read_body(request, Mark)
    fields = {"resource": path, "unhealthy": mark.mark_unhealthy, "reason": mark.resource_status_reason}
    await submit(session, job_for("mark", level.root.name, None, **fields))
    return answer(None)


async def _path_to_change(session: Session, level: Level, name: str) -> str:
    session.caller.require("member", "signal or mark a resource")
    require_live(level)
    return (await find_resource(session, level, name, or_physical_id=True)).path


class _Presenter:
    def __init__(self, urls: Addresses, level: Level) -> None:
        self._urls, self._root = urls, level.root
        self._stack_urls: dict[int, str] = {}

    def brief(self, resource: Resource, users: list[str] | None) -> dict[str, Any]:
        parent, _, name = resource.path.rpartition("/")
        if (stack := self._stack_urls.get(resource.parent)) is None:
            stack = self._stack_urls[resource.parent] = self._urls.level(self._root, parent, resource.parent)
        links = [link(f"{stack}/resources/{escape(name)}", "self"), link(stack, "stack")]
        if holds_stack(resource):
            links.append(link(self._urls.level(self._root, resource.path, resource.id), "nested"))
        brief = {
            "resource_name": name,
            "logical_resource_id": name,
            "physical_resource_id": mask(resource.physical_id) or "",
            "resource_type": resource.declared_type,
            "resource_status": status_of(resource),
            "resource_status_reason": resource.reason or ("" if resource.action == "INIT" else STATE_CHANGED),
            "creation_time": timestamp(resource.created_at),
            "updated_time": timestamp(resource.updated_at),
            "required_by": users,
            "links": links,
        }
        if parent:
            brief["parent_resource"] = parent.rpartition("/")[2]
        return brief


def _users(resources: Iterable[Resource]) -> dict[int, list[str]]:
    users = defaultdict(list)
    for resource in resources:
        for needed in resource.needs:
            users[needed].append(resource.name)
    return users


def _detail(session: Session, resource: Resource) -> dict[str, Any]:
    return {
        "description": "",
        "attributes": session.disclose(resource.attributes or {}),
        "properties": shown_properties(resource),
    }
