"""Heat's URLs: the stack that a request names, and the links in an answer."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote
from uuid import UUID

from fastapi import Depends, Request

from stackroll.api.common import CallerSession, project_of
from stackroll.converge.reading import nested_stack_name
from stackroll.converge.state import serial_id
from stackroll.errors import Refused
from stackroll.service.levels import Level, find_level, no_stack
from stackroll.store.records import StackRef

STACK = "/stacks/{stack_name}/{stack_id:uuid}"
RESOURCE = STACK + "/resources/{resource_name}"

Link = dict[str, str]


def link(href: str, rel: str) -> Link:
    return {"href": href, "rel": rel}


def escape(name: str) -> str:
    return quote(name, safe="")


@dataclass(frozen=True, slots=True)
class Addresses:
    base: str

    def stack(self, name: str, stack_id: str) -> str:
        return f"{self.base}/stacks/{escape(name)}/{stack_id}"

    def level(self, root: StackRef, path: str, serial: int) -> str:
        return self.stack(nested_stack_name(root.name, path), serial_id(root.id, serial))


async def _addresses(request: Request) -> Addresses:
    return Addresses(f"{str(request.base_url).rstrip('/')}/v1/{project_of(request)}")


async def _level(session: CallerSession, stack_name: str, stack_id: UUID) -> Level:
    level = await find_level(session, str(stack_id))
    if level.name != stack_name:
        raise no_stack(f"{stack_name}/{stack_id}")
    return level


Urls = Annotated[Addresses, Depends(_addresses)]
NamedLevel = Annotated[Level, Depends(_level)]


async def _root_to_change(session: CallerSession, level: NamedLevel) -> Level:
    session.caller.require("member", "change or export a stack")
    if level.container:
        raise Refused(f"{level.name!r} is a nested stack; act on its root, {level.root.name!r}")
    require_live(level)
    return level


def require_live(level: Level) -> None:
    """A job names its stack, and a deleted stack's name may be another's by now."""
    if level.header.gone:
        raise Refused(f"the stack {level.root.name!r} was deleted", "not_found")


RootToChange = Annotated[Level, Depends(_root_to_change)]
