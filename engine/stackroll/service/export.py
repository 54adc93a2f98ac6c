"""Describes a live stack so that an engine can adopt it, in the format of Heat's `export` and `abandon`.

The values of hidden parameters, and whatever was derived from them, are masked in the data. They travel
sealed beside it, so the installation that wrote the data can adopt it as it is, and no other can read them.
"""

import asyncio
import base64
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from stackroll.converge.reading import identity_of
from stackroll.converge.state import ROOT, Resource, serial_id
from stackroll.errors import Refused, unless_refused
from stackroll.service.hiding import MarkedSource, as_text, marked_source
from stackroll.service.levels import Level, find_level
from stackroll.service.session import Session
from stackroll_schemas.jobs import DeleteJob
from stackroll_schemas.sealing import SealError
from stackroll_schemas.values import MASK, Secret, Value, marks, mask, reveal
from stackroll_workers.resource_type import Catalog, Computed

_SEALED = "sealed_values"

_Hidden = tuple[list[Any], Any, Any]
"""A path into the data, what is shown there, and what it stands for."""


async def export(session: Session, level: Level) -> dict[str, Any]:
    session.caller.require("member", "export a stack")
    source = await session.queries.source(level.root.id, level.revision)
    marked, resources = (
        await marked_source(session.engine, source),
        await session.queries.resources(level.id, with_root=True),
    )
    data = await asyncio.to_thread(_describe, session, level, marked, resources)
    return data | {"template_name": source.template_name}


async def abandon(session: Session, level: Level) -> dict[str, Any]:
    """Export a stack, and then forget it and leave its objects in the world."""
    if level.header.running:  # What it is still making would be missing from the data.
        raise Refused(f"cannot abandon {level.name!r} while it is {level.summary.status}", "conflict")
    data = await export(session, level)
    if (await find_level(session, level.id)).header.operation != level.header.operation:
        raise Refused(f"the stack {level.name!r} changed while it was read; try again", "conflict")
    job = DeleteJob(stack=level.name, abandon=True, if_revision=level.header.revision)
    unless_refused(await session.submit(job))
    return data


def _describe(
    session: Session, level: Level, source: MarkedSource, resources: list[Resource]
) -> dict[str, Any]:
    catalog, inside = session.engine.catalog, defaultdict(list)
    existing = [resource for resource in resources if resource.action != "INIT" and resource.id != ROOT]
    for resource in existing:
        if resource.current:
            inside[resource.parent].append(resource)

    def entries(parent: int) -> dict[str, Value]:
        return {child.name: _entry(child, catalog) | contents(child) for child in inside[parent]}

    def contents(owner: Resource) -> dict[str, Value]:
        if owner.kind == "leaf":
            return {}
        return {
            "id": serial_id(level.id, owner.id),
            "pseudo_parameters": identity_of(level.root.name, owner),
            "resources": entries(owner.id),
        }

    action, _, status = level.summary.status.partition("_")
    data = {
        "name": level.name,
        "action": action,
        "status": status,
        "project_id": level.root.project,
        "stack_user_project_id": level.root.project,
        "tags": level.header.tags,
        "template": source.template,
        "environment": source.environment,
        "files": (files := source.masked_files),
        **contents(next(resource for resource in resources if resource.id == ROOT)),
    }
    # A failed update leaves them in the world. Nothing adopts them, so their owner must be told.
    if replaced := [r for r in existing if not r.current and r.kind == "leaf"]:
        data["replaced_resources"] = [
            _entry(resource, catalog) | {"path": resource.path} for resource in replaced
        ]
    hidden: list[_Hidden] = [
        (["files", name], files[name], source.files[name]) for name in source.marked_files
    ]
    if hidden := [*hidden, *secrets_in(data, [])]:
        sealed = session.engine.keyring.seal(as_text(hidden).encode(), _purpose(session))
        data[_SEALED] = base64.b64encode(sealed).decode()
    masked: dict[str, Any] = mask(data)
    return masked


def _entry(resource: Resource, catalog: Catalog) -> dict[str, Value]:
    kind, data = catalog.get(resource.type), {}
    if resource.kind == "leaf" and not (kind and issubclass(kind, Computed)):
        # What follows from the properties is worked out again. A generated secret is the point of the data.
        foreseen = kind.foresee(reveal(resource.properties)) if kind else {}
        generated = kind.secret_attributes if kind else frozenset()
        data = {
            name: reveal(value) if name in generated else value
            for name, value in (resource.attributes or {}).items()
            if name not in foreseen
        }
    return {
        "name": resource.name,
        "type": resource.type if resource.kind == "leaf" else resource.declared_type,
        "action": resource.action,
        "status": resource.status,
        "resource_id": resource.physical_id,
        "resource_data": data,
        "metadata": resource.metadata or {},
    }


def secrets_in(value: Value, path: list[Any]) -> Iterator[_Hidden]:
    if isinstance(value, Secret):
        yield path, MASK, reveal(value)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if marks(item):
                yield from secrets_in(item, [*path, key])


def _purpose(session: Session) -> bytes:
    """Another project cannot open the values, even if it comes by the data."""
    return f"handover:{session.caller.project}".encode()


def unseal(session: Session, data: dict[str, Any]) -> None:
    """Puts each value back, unless someone has written another in its place."""
    try:
        opened = session.engine.keyring.open(base64.b64decode(data[_SEALED]), _purpose(session))
    except (KeyError, TypeError, ValueError, SealError):
        return  # What stays masked is refused by name.
    for (*steps, last), shown, value in json.loads(opened):
        with suppress(LookupError, TypeError):
            holder = data
            for step in steps:
                holder = holder[step]
            if holder[last] == shown:
                holder[last] = value
