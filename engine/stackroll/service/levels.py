"""A stack seen one level at a time, as Heat's clients see it: each nested template or group is a stack."""

import uuid
from contextlib import suppress
from dataclasses import dataclass

from stackroll.converge.reading import nested_stack_name
from stackroll.converge.state import ROOT, Header, Resource, serial_id, split_id
from stackroll.errors import Refused
from stackroll.service.session import Session
from stackroll.service.views import status_of
from stackroll.store.records import StackRef, moment, summarise
from stackroll.template.scope import child_path
from stackroll_schemas.views import StackSummary

_MAX_NAME_PARTS = 40


@dataclass(frozen=True, slots=True)
class Level:
    root: StackRef
    header: Header
    container: Resource | None = None
    """None for the stack itself."""

    @property
    def path(self) -> str:
        return self.container.path if self.container else ""

    @property
    def serial(self) -> int:
        return self.container.id if self.container else ROOT

    @property
    def id(self) -> str:
        return serial_id(self.root.id, self.serial)

    @property
    def name(self) -> str:
        return nested_stack_name(self.root.name, self.path)

    @property
    def parent_id(self) -> str | None:
        return serial_id(self.root.id, self.container.parent) if self.container else None

    @property
    def revision(self) -> int:
        """A first create that was rolled back is at no revision, and is shown with the one that it tried."""
        return self.header.revision or self.header.revisions

    @property
    def summary(self) -> StackSummary:
        whole = summarise(self.root, self.header)
        return nested_summary(whole, self.container) if self.container else whole


def holds_stack(resource: Resource) -> bool:
    return resource.kind != "leaf" and resource.physical_id is not None


def nested_summary(root: StackSummary, container: Resource) -> StackSummary:
    return root.model_copy(
        update={
            "id": serial_id(root.id, container.id),
            "name": nested_stack_name(root.name, container.path),
            "status": status_of(container),
            "reason": container.reason,
            "operation": container.operation - (container.established or container.operation) + 1,
            "follows": None,
            "description": "",
            "tags": [],
            "created_at": moment(container.created_at),
            "updated_at": moment(container.updated_at),
        }
    )


async def find_level(session: Session, name_or_id: str) -> Level:
    found = await _with_id(session, name_or_id) or await _with_name(session, name_or_id)
    if found is None:
        raise no_stack(name_or_id)
    return found


def no_stack(name_or_id: str) -> Refused:
    return Refused(f"the stack {name_or_id!r:.200} could not be found", "not_found")


async def require_free_name(session: Session, name: str) -> None:
    stored = await session.queries.stack_named(session.caller.project, name)
    if stored and stored.header.operation:
        raise Refused(f"the stack {name!r} already exists", "conflict")


async def own_resource(session: Session, level: Level) -> Resource | None:
    """The record with the level's parameters and outputs."""
    return level.container or await session.queries.resource(level.root.id, ROOT)


async def child_named(session: Session, level: Level, name: str) -> Resource | None:
    if "/" in name or not name.isprintable():
        return None
    copies = await session.queries.resources(level.root.id, at=child_path(level.path, name))
    return next((copy for copy in copies if copy.current and copy.parent == level.serial), None)


async def contents(session: Session, level: Level, depth: int = 0) -> list[Resource]:
    """The current resources of a level, and of those inside it down to `depth`."""
    depth = min(depth, session.engine.settings.limits.max_nesting * 2)  # A group and its member are two.
    found = await session.queries.resources(level.root.id, inside=level.path, depth=depth)
    owners, kept = {level.serial}, []
    for resource in sorted(found, key=lambda resource: resource.path.count("/")):
        if resource.current and resource.parent in owners:
            kept.append(resource)
            if resource.kind != "leaf":
                owners.add(resource.id)
    return kept


async def _with_id(session: Session, text: str) -> Level | None:
    with suppress(ValueError):
        root_id, serial = split_id(str(uuid.UUID(text)))
        stored = await session.queries.stack(root_id)
        if stored and stored.ref.project == session.caller.project and stored.header.operation:
            if serial == ROOT:
                return Level(*stored)
            if serial <= stored.header.serial:
                container = await session.queries.resource(root_id, serial)
                return Level(*stored, container) if container and holds_stack(container) else None
    return None


async def _with_name(session: Session, name: str) -> Level | None:
    """A nested stack's name is that of its root and its path, joined by dashes, which names may also hold."""
    for first, rest in _splits(name) if name.isprintable() else ():
        stored = await session.queries.stack_named(session.caller.project, first)
        if stored and stored.header.operation and (found := await _descend(session, Level(*stored), rest)):
            return found
    return None


async def _descend(session: Session, level: Level, name: str | None) -> Level | None:
    if name is None:
        return level
    for first, rest in _splits(name):
        child = await child_named(session, level, first)
        if child and holds_stack(child):
            if found := await _descend(session, Level(level.root, level.header, child), rest):
                return found
    return None


def _splits(name: str) -> list[tuple[str, str | None]]:
    """Each way to cut a name at a dash, the longest first part first."""
    parts = name.split("-", _MAX_NAME_PARTS)
    cuts = [("-".join(parts[:count]), "-".join(parts[count:])) for count in range(len(parts) - 1, 0, -1)]
    return [(name, None), *cuts]
