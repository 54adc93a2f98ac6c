"""Stored events as Heat's. An event of a nested stack's owner is also one of that stack itself."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from stackroll.api.common import CallerSession, answer
from stackroll.api.heat.addresses import RESOURCE, STACK, Addresses, NamedLevel, Urls, escape, link
from stackroll.api.heat.wording import STATE_CHANGED, stack_reason
from stackroll.aside import aside_if
from stackroll.converge.reading import nested_stack_name
from stackroll.converge.state import ROOT, Happening, split_id
from stackroll.errors import Refused
from stackroll.service.inspection import find_resource
from stackroll.service.levels import Level
from stackroll.service.session import Session
from stackroll.store.queries import level_inside
from stackroll.store.records import StackRef, timestamp
from stackroll.template.scope import child_path

router = APIRouter(tags=["heat"])

_STACK_TYPE = "OS::Heat::Stack"
_STATUS_CHANGES = ("resource.started", "resource.completed", "resource.failed")
_POSITION_DIGITS = 12
_ROWS_PER_READ = 2000


class Event(NamedTuple):
    position: int
    """Its place in the order: twice the stored event's number, or one more."""
    time: float
    stack_path: str
    stack_serial: int
    name: str
    physical_id: str | None
    type: str
    action: str
    status: str
    reason: str


class Listing(BaseModel):
    nested_depth: int = Field(default=0, ge=0, le=1 << 20)
    resource_name: list[str] = []
    resource_type: list[str] = []
    resource_action: list[str] = []
    resource_status: list[str] = []
    sort_keys: list[str] = []
    sort_dir: Literal["asc", "desc"] | None = None
    marker: str | None = None
    limit: int | None = Field(default=None, ge=0)

    def matches(self, event: Event) -> bool:
        return (
            (not self.resource_name or event.name in self.resource_name)
            and (not self.resource_type or event.type in self.resource_type)
            and (not self.resource_action or event.action in map(str.upper, self.resource_action))
            and (not self.resource_status or event.status in map(str.upper, self.resource_status))
        )

    @property
    def newest_first(self) -> bool:
        return self.sort_dir == "desc" if self.sort_dir else not self.sort_keys


@router.get(STACK + "/events")
async def list_events(
    session: CallerSession, urls: Urls, level: NamedLevel, query: Annotated[Listing, Query()]
) -> Response:
    found = await _page(session, level, query)
    shown = (_show(urls, level.root, event, query.nested_depth > 0) for event in found)
    return await aside_if(len(found) > _ROWS_PER_READ, lambda: answer({"events": list(shown)}))


@router.get(STACK + "/resources/{name}/events")
async def list_resource_events(
    session: CallerSession, urls: Urls, level: NamedLevel, name: str, query: Annotated[Listing, Query()]
) -> Response:
    """A stack's own events are listed under its name."""
    query = query.model_copy(update={"resource_name": [name], "nested_depth": 0})
    at = None if name == level.name else child_path(level.path, name)
    found = await _page(session, level, query, at) if name.isprintable() else []
    if not found and at and not query.marker:
        await find_resource(session, level, name)
    return answer({"events": [_show(urls, level.root, event, False) for event in found]})


@router.get(RESOURCE + "/events/{event_id}")
async def show_event(
    session: CallerSession, urls: Urls, level: NamedLevel, resource_name: str, event_id: str
) -> Response:
    position = _position_of(level.root, event_id)
    for stored in await session.queries.events(level.root.id, after=position // 2 - 1, limit=1):
        for event in _translate(level.root, stored):
            if (event.position, event.stack_serial, event.name) == (position, level.serial, resource_name):
                details = {"resource_type": event.type, "resource_properties": {}}
                return answer({"event": _show(urls, level.root, event, False) | details})
    raise _no_event(event_id)


async def _page(session: Session, level: Level, query: Listing, at: str | None = None) -> list[Event]:
    found: list[Event] = []
    marker = _position_of(level.root, query.marker) if query.marker else None
    deepest, backwards = level_inside(level.path) + query.nested_depth, query.newest_first
    async for stored in _stored(session, level, query, at, marker):
        for event in _translate(level.root, stored)[:: -1 if backwards else 1]:
            is_new = marker is None or (event.position < marker if backwards else event.position > marker)
            if is_new and _belongs(event, level, deepest) and query.matches(event):
                found.append(event)
        if query.limit is not None and len(found) >= query.limit:
            break
    return found[: query.limit]


async def _stored(
    session: Session, level: Level, query: Listing, at: str | None, marker: int | None
) -> AsyncIterator[Happening]:
    """From the marker's own row on, since a row can stand for two events."""
    backwards = query.newest_first
    last = None if marker is None else marker // 2 + (1 if backwards else -1)
    rows = min(_ROWS_PER_READ, (query.limit or _ROWS_PER_READ) + 1)
    while True:
        found = await session.queries.events(
            level.root.id,
            after=0 if backwards else last or 0,
            before=last if backwards else None,
            limit=rows,
            newest_first=backwards,
            at=at,
            inside=level.path,
            depth=query.nested_depth,
        )
        for stored in found:
            yield stored
        if len(found) < rows:
            return
        last, rows = found[-1].sequence, _ROWS_PER_READ


def _belongs(event: Event, level: Level, deepest: int) -> bool:
    if event.stack_path == level.path:
        return event.stack_serial == level.serial
    return level_inside(level.path) < level_inside(event.stack_path) <= deepest


def _translate(root: StackRef, stored: Happening) -> list[Event]:
    sequence, time, kind, path, data = stored
    if kind.startswith("operation."):
        # Scaling by a signal shows only in the events of the policy and the group's members.
        return [] if data.get("follows") else [_of_stack(root, stored, 2 * sequence, root.id, ROOT)]
    if not kind.startswith("resource."):
        return []
    if kind == "resource.signalled":
        action, status = "SIGNAL", data["signal"]
    else:
        action, status = data["action"], data["status"]
    parent, _, name = path.rpartition("/")
    physical_id, reason = data["physical_id"], data["reason"] or STATE_CHANGED
    event = Event(
        2 * sequence, time, parent, data["parent"], name, physical_id, data["type"], action, status, reason
    )
    if data["kind"] == "leaf" or not physical_id or kind not in _STATUS_CHANGES:
        return [event]
    # The nested stack begins after its owner does, and ends before it.
    serial = split_id(physical_id)[1]
    if status == "IN_PROGRESS":
        return [event, _of_stack(root, stored, 2 * sequence + 1, physical_id, serial)]
    return [
        _of_stack(root, stored, 2 * sequence, physical_id, serial),
        event._replace(position=2 * sequence + 1),
    ]


def _of_stack(root: StackRef, stored: Happening, position: int, stack_id: str, serial: int) -> Event:
    action, status, path = stored.data["action"], stored.data["status"], stored.path
    name, reason = nested_stack_name(root.name, path), stack_reason(action, status, stored.data["reason"])
    return Event(position, stored.time, path, serial, name, stack_id, _STACK_TYPE, action, status, reason)


def _id_of(root: StackRef, position: int) -> str:
    """A UUID, as clients expect, which tells its own position."""
    return f"{root.id[:-_POSITION_DIGITS]}{position:0{_POSITION_DIGITS}x}"


def _position_of(root: StackRef, event_id: str) -> int:
    digits = event_id.removeprefix(root.id[:-_POSITION_DIGITS])
    if digits == event_id or len(digits) != _POSITION_DIGITS or digits.strip("0123456789abcdef"):
        raise _no_event(event_id)
    return int(digits, 16)


def _no_event(event_id: str) -> Refused:
    return Refused(f"the event {event_id!r:.80} could not be found", "not_found")


def _show(urls: Addresses, root: StackRef, event: Event, with_root: bool) -> dict[str, Any]:
    stack, event_id = urls.level(root, event.stack_path, event.stack_serial), _id_of(root, event.position)
    resource = f"{stack}/resources/{escape(event.name)}"
    links = [link(f"{resource}/events/{event_id}", "self"), link(resource, "resource"), link(stack, "stack")]
    if with_root:  # Without this link, Heat's client walks the nested stacks itself.
        links.append(link(urls.stack(root.name, root.id), "root_stack"))
    return {
        "id": event_id,
        "links": links,
        "event_time": timestamp(event.time),
        "resource_name": event.name,
        "logical_resource_id": event.name,
        "physical_resource_id": event.physical_id,
        "resource_status": f"{event.action}_{event.status}",
        "resource_status_reason": event.reason,
    }
