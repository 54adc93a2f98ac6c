"""Lists and shows stacks and their outputs."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from stackroll.api.common import CallerSession, answer
from stackroll.api.heat.addresses import STACK, Addresses, NamedLevel, Urls, link
from stackroll.api.heat.wording import (
    NO_DESCRIPTION,
    NO_OUTPUT_DESCRIPTION,
    commas,
    parameter_texts,
    stack_reason,
)
from stackroll.converge.state import Resource, serial_id
from stackroll.errors import Refused
from stackroll.service.levels import Level, find_level, holds_stack, nested_summary, own_resource
from stackroll.service.outlines import outline_of
from stackroll.service.session import Session
from stackroll.store.records import timestamp
from stackroll_schemas.views import StackSummary

router = APIRouter(tags=["heat"])

HIDDEN_TAG = "hidden"

Listed = tuple[StackSummary, str | None]
"""A stack, and the id of its parent."""

_SORT_KEYS: dict[str, Callable[[StackSummary], Any]] = {
    "stack_name": lambda stack: stack.name,
    "stack_status": lambda stack: _state(stack)[1],
    "creation_time": lambda stack: stack.created_at,
    "updated_time": lambda stack: stack.updated_at,
}


class Listing(BaseModel):
    id: list[str] = []
    name: list[str] = []
    status: list[str] = []
    action: list[str] = []
    owner_id: list[str] = []
    tags: str = ""
    tags_any: str = ""
    not_tags: str = ""
    not_tags_any: str = ""
    show_deleted: bool = False
    show_nested: bool = False
    show_hidden: bool = False
    with_count: bool = False
    sort_keys: list[str] = []
    sort_dir: Literal["asc", "desc"] | None = None
    marker: str | None = None
    limit: int | None = Field(default=None, ge=0)

    def matching(self, stacks: list[Listed]) -> list[Listed]:
        every, some = set(commas(self.tags)), set(commas(self.tags_any))
        not_every, none = set(commas(self.not_tags)), set(commas(self.not_tags_any))
        if not self.show_hidden:
            none.add(HIDDEN_TAG)
        statuses, actions = {word.upper() for word in self.status}, {word.upper() for word in self.action}

        def matches(stack: StackSummary, parent: str | None) -> bool:
            tags, (action, status) = set(stack.tags), _state(stack)
            return (
                every <= tags
                and not none & tags
                and (not some or bool(some & tags))
                and not (not_every and not_every <= tags)
                and (not self.id or stack.id in self.id)
                and (not self.name or stack.name in self.name)
                and (not self.owner_id or parent in self.owner_id)
                and (not actions or action in actions)
                and (not statuses or bool(statuses & {status, f"{action}_{status}"}))
            )

        return [listed for listed in stacks if matches(*listed)]

    def order(self, stack: StackSummary) -> list[Any]:
        keys = (_SORT_KEYS[key](stack) for key in self.sort_keys if key in _SORT_KEYS)
        return [*keys, stack.created_at, stack.id]

    @property
    def descending(self) -> bool:
        return self.sort_dir == "desc" if self.sort_dir else not self.sort_keys


StackQuery = Annotated[Listing, Query()]


@router.get("/stacks")
async def list_stacks(session: CallerSession, urls: Urls, query: StackQuery) -> Response:
    page, count = await _page(session, query)
    body: dict[str, Any] = {"stacks": [_brief(urls, session, *listed) for listed in page]}
    return answer(body | {"count": count} if query.with_count else body)


@router.get("/stacks/detail")
async def list_in_detail(session: CallerSession, urls: Urls, query: StackQuery) -> Response:
    page, _ = await _page(session, query)
    levels = [await find_level(session, stack.id) for stack, _ in page]
    return answer({"stacks": [await _detail(session, urls, level, with_outputs=False) for level in levels]})


@router.get(STACK)
async def show_stack(
    session: CallerSession, urls: Urls, level: NamedLevel, resolve_outputs: bool = True
) -> Response:
    return answer({"stack": await _detail(session, urls, level, with_outputs=resolve_outputs)})


@router.get(STACK + "/outputs")
async def list_outputs(session: CallerSession, level: NamedLevel) -> Response:
    outputs = await _outputs(session, level, await own_resource(session, level))
    return answer({"outputs": [{key: o[key] for key in ("output_key", "description")} for o in outputs]})


@router.get(STACK + "/outputs/{key:path}")
async def show_output(session: CallerSession, level: NamedLevel, key: str) -> Response:
    for output in await _outputs(session, level, await own_resource(session, level)):
        if output["output_key"] == key:
            return answer({"output": output})
    raise Refused(f"the output {key!r:.200} could not be found", "not_found")


async def _page(session: Session, query: Listing) -> tuple[list[Listed], int]:
    """The stacks of one page, and how many there are on all pages."""
    roots = await session.queries.summaries(session.caller.project, deleted=query.show_deleted)
    stacks: list[Listed] = [(root, None) for root in roots]
    for root in roots if query.show_nested else ():
        if query.show_hidden or HIDDEN_TAG not in root.tags:
            stacks += [
                (nested_summary(root, resource), serial_id(root.id, resource.parent))
                for resource in await session.queries.resources(root.id)
                if resource.current and holds_stack(resource)
            ]
    stacks = query.matching(stacks)
    stacks.sort(key=lambda listed: query.order(listed[0]), reverse=query.descending)
    count = len(stacks)
    if query.marker:  # It may have been deleted since the last page.
        mark = query.order((await find_level(session, query.marker)).summary)
        is_after = operator.lt if query.descending else operator.gt
        stacks = [listed for listed in stacks if is_after(query.order(listed[0]), mark)]
    return stacks[: query.limit], count


def _state(stack: StackSummary) -> tuple[str, str]:
    """To Heat's clients, scaling by a signal is no operation of the stack."""
    action, _, status = stack.status.partition("_")
    return (stack.follows, "COMPLETE") if stack.follows else (action, status)


def _brief(urls: Addresses, session: Session, stack: StackSummary, parent: str | None) -> dict[str, Any]:
    action, status = _state(stack)
    return {
        "id": stack.id,
        "links": [link(urls.stack(stack.name, stack.id), "self")],
        "stack_name": stack.name,
        "description": stack.description,
        "stack_status": f"{action}_{status}",
        "stack_status_reason": stack_reason(action, status, stack.reason),
        "creation_time": timestamp(stack.created_at),
        "updated_time": timestamp(stack.updated_at) if stack.operation > 1 else None,
        "deletion_time": timestamp(stack.updated_at) if stack.status == "DELETE_COMPLETE" else None,
        "stack_owner": stack.owner or None,
        "parent": parent,
        "project": session.caller.project,
        "stack_user_project_id": session.caller.project,
        "tags": stack.tags,
    }


async def _detail(session: Session, urls: Addresses, level: Level, *, with_outputs: bool) -> dict[str, Any]:
    own, summary, header = await own_resource(session, level), level.summary, level.header
    values, description = own.properties if own else {}, summary.description
    types: dict[str, Any] = {}
    # Only a list's text depends on its declared type, so most stacks are shown without their template.
    if level.container or any(isinstance(value, list) for value in values.values()):
        outline = await outline_of(session, level)
        description, types = outline.description, outline.parameter_types
    project = header.authority.project_id if header.authority else level.root.project
    detail: dict[str, Any] = _brief(urls, session, summary, level.parent_id) | {
        "description": description or NO_DESCRIPTION,
        "template_description": description or NO_DESCRIPTION,
        "parameters": parameter_texts(values, types, project, level.name, level.id),
        "disable_rollback": bool(level.container) or not header.rollback_on_failure,
        "timeout_mins": header.timeout and max(1, round(header.timeout / 60)),
        "capabilities": [],
        "notification_topics": [],
    }
    return detail | {"outputs": await _outputs(session, level, own)} if with_outputs else detail


async def _outputs(session: Session, level: Level, own: Resource | None) -> list[dict[str, Any]]:
    if own is None or own.attributes is None:
        return []
    descriptions = own.remembered("descriptions")
    if descriptions is None:
        descriptions = (await outline_of(session, level)).output_descriptions
    values, errors = session.disclose(own.attributes), own.remembered("errors", {})
    return [
        {
            "output_key": key,
            "description": descriptions.get(key) or NO_OUTPUT_DESCRIPTION,
            "output_value": values.get(key),
            **({"output_error": errors[key]} if key in errors else {}),
        }
        for key in descriptions | values
    ]
