"""Reads the resources of one level of a stack, and no more rows than the question needs."""

from collections.abc import Collection
from contextlib import suppress

from stackroll.converge.reading import Reader, own_attributes
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.errors import Refused
from stackroll.service.levels import Level, child_named, contents, holds_stack
from stackroll.service.outlines import outline_of
from stackroll.service.session import Session
from stackroll.template.document import TemplateError
from stackroll.template.scope import child_path
from stackroll_schemas.values import UNKNOWN, Value, map_leaves

MAX_NEIGHBOURS = 1000
"""Showing one resource reads at most this many others. Heat allows no more in a stack by default."""

_NO_ROW = -1


async def resources_of(session: Session, level: Level, depth: int) -> list[Resource]:
    """The stored resources down to `depth`, and those that are declared and still wait for their turn."""
    found = await contents(session, level, depth)
    paths, deepest = {resource.path for resource in found}, level.path.count("/") + bool(level.path) + depth
    nested = (r for r in found if holds_stack(r) and r.status != "COMPLETE" and r.path.count("/") < deepest)
    for owner in [level, *(Level(level.root, level.header, container) for container in nested)]:
        waiting = (await _declared(session, owner)).items()
        found += [
            _unstarted(owner, *entry) for entry in waiting if child_path(owner.path, entry[0]) not in paths
        ]
    return found


async def find_resource(
    session: Session, level: Level, name: str, *, or_physical_id: bool = False
) -> Resource:
    if found := await child_named(session, level, name):
        return found
    if kind := (await _declared(session, level)).get(name):
        return _unstarted(level, name, kind)
    for resource in await contents(session, level) if or_physical_id else ():
        if resource.physical_id == name:
            return resource
    raise Refused(f"the resource {name!r:.200} could not be found in stack {level.name!r}", "not_found")


async def users_of(session: Session, level: Level, resource: Resource) -> list[str] | None:
    """The names of the siblings that depend on a resource. None if there are too many to look through."""
    siblings = await session.queries.resources(
        level.root.id, inside=level.path, depth=0, limit=MAX_NEIGHBOURS + 1
    )
    if len(siblings) > MAX_NEIGHBOURS:
        return None
    return [sibling.name for sibling in siblings if sibling.current and resource.id in sibling.needs]


async def attributes_of(
    session: Session, level: Level, resource: Resource, also: Collection[str]
) -> dict[str, Value]:
    """A group's are gathered from its members, so a large group gives only those that `also` names."""
    kind, queries = session.engine.catalog.get(resource.type), session.queries
    if resource.kind != "group" or not holds_stack(resource):
        declared = kind.attributes or () if kind else ()
        return dict.fromkeys([*declared, *also]) | (resource.attributes or {})
    attributes = dict.fromkeys([*own_attributes(resource), *also])
    depth, limit = (None, None) if also else (0, MAX_NEIGHBOURS + 1)
    members = await queries.resources(level.root.id, inside=resource.path, depth=depth, limit=limit)
    if len(members) == limit:
        return attributes
    reader = Reader(Stack(*level.root, level.header, [resource, *members]), session.engine.catalog)
    for name in attributes:
        with suppress(TemplateError):
            value = reader.attribute(resource.path, [name])
            attributes[name] = map_leaves(value, lambda leaf: None if leaf is UNKNOWN else leaf)
    return attributes


async def _declared(session: Session, level: Level) -> dict[str, str]:
    """The types of a level's resources, unless each is sure to have a row or to be gone."""
    state = level.container or level.header.operation
    if state is None or state.status == "COMPLETE" or state.action not in ("CREATE", "UPDATE", "ADOPT"):
        return {}
    return (await outline_of(session, level)).resource_types


def _unstarted(level: Level, name: str, kind: str) -> Resource:
    since = level.header.operation.started_at if level.header.operation else level.header.created_at
    return Resource(_NO_ROW, child_path(level.path, name), level.serial, "leaf", kind, kind, since, since)
