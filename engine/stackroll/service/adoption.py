"""Reads what `abandon` or `export` gave, here or in Heat, as a source and the objects that exist already."""

import asyncio
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll.service.export import secrets_in, unseal
from stackroll.service.hiding import MarkedSource, mark_hidden
from stackroll.service.session import Session
from stackroll.service.sources import define, overlay
from stackroll.template.document import Document, Problems, TemplateError
from stackroll.template.loader import load
from stackroll.template.scope import child_path
from stackroll.template.shapes import section
from stackroll_schemas.sources import Adopted, Source
from stackroll_schemas.values import MASK, leaves
from stackroll_workers.guests.deployments import Deployment
from stackroll_workers.guests.wait_conditions import Handle
from stackroll_workers.resource_type import Catalog, ResourceType


class _Entry(BaseModel):
    """A resource or, if it has `resources`, a nested stack."""

    model_config = ConfigDict(defer_build=True, hide_input_in_errors=True)

    type: str = ""
    action: str = "CREATE"
    status: str = "COMPLETE"
    resource_id: str | None = None
    resource_data: dict[str, Any] = {}
    metadata: Any = None
    resources: "dict[str, _Entry] | None" = None
    id: str | None = None
    name: str | None = None
    pseudo_parameters: dict[Literal["OS::stack_id", "OS::stack_name"], str] | None = None
    """Only in our own data, where `name` is the resource's."""


class _Data(_Entry):
    template: dict[str, Any] = {}
    template_name: str = "template"
    environment: dict[str, Any] = {}
    files: dict[str, str] = {}
    tags: list[str] | None = None


async def adoption(
    session: Session, exported: str | dict[str, Any], given: Source
) -> tuple[Source, dict[str, Adopted], list[str]]:
    """The source, the objects and the tags of an exported stack, with what else was `given` laid over it."""
    return await asyncio.to_thread(_adoption, session, exported, given)


def _adoption(
    session: Session, exported: str | dict[str, Any], given: Source
) -> tuple[Source, dict[str, Adopted], list[str]]:
    limits = session.engine.settings.limits
    raw = _read("adopt_stack_data", exported, limits)
    if not isinstance(raw.get("resources"), dict):
        raise Refused("adopt_stack_data must be what abandon or export gave: a map with 'resources'")
    raw["files"] = section(raw, "files") | given.files
    unseal(session, raw)
    try:
        data = _Data.model_validate({key: item for key, item in raw.items() if item is not None})
    except ValidationError as caught:
        error = caught.errors()[0]
        raise Refused(f"adopt_stack_data at {'.'.join(map(str, error['loc']))}: {error['msg']}") from None
    environment = _read("environment", given.environment, limits)
    if given.environment and not environment:
        raise Refused("the environment is not a map in YAML or JSON")
    source = Source(
        template=given.template or _without_masked_defaults(data.template),
        template_name=data.template_name,
        files=data.files,
        environment=overlay(data.environment, environment),
        environment_files=given.environment_files,
        parameters=given.parameters,
    )
    _refuse_masked(mark_hidden(define(session.engine, source)))
    # The stack itself is adopted, even if it holds nothing.
    objects = {"": _adopted_stack(data), **dict(_objects(data, "", session.engine.catalog))}
    return source, objects, data.tags or []


def _read(name: str, content: str | dict[str, Any], limits: Limits) -> dict[str, Any]:
    document = Document(name, content)
    document.secret_paths = {()}  # Any line may hold a key or a password.
    try:
        data = load(document, limits, Problems())
    except TemplateError as error:
        raise Refused.because([error.diagnostic()]) from None
    return data if isinstance(data, dict) else {}


def _without_masked_defaults(template: dict[str, Any]) -> dict[str, Any]:
    """Such a parameter then needs a value, and says so."""
    declared = section(template, "parameters")
    masked = [name for name in declared if section(declared, name).get("default") == MASK]
    bare = {name: {k: v for k, v in declared[name].items() if k != "default"} for name in masked}
    return template | {"parameters": declared | bare} if bare else template


def _refuse_masked(source: MarkedSource) -> None:
    """A mask must never become a password."""
    nested = {name: data for name, data in source.marked_files.items() if "heat_template_version" in data}
    for name, document in {"template": source.template, "environment": source.environment, **nested}.items():
        for path, _, value in secrets_in(document, []):
            if value == MASK:
                raise _masked(f"{'.'.join(map(str, path))} of {name}")


def _masked(where: str) -> Refused:
    return Refused(
        f"{where} is masked in adopt_stack_data, and only the project and installation that wrote the data "
        "can open it; give its value as a parameter, or write it into the data"
    )


def _objects(owner: _Entry, path: str, catalog: Catalog) -> Iterator[tuple[str, Adopted]]:
    for name, entry in (owner.resources or {}).items():
        inner = child_path(path, name)
        if entry.resources is not None:
            yield inner, _adopted_stack(entry)
            yield from _objects(entry, inner, catalog)
        elif _exists(entry):
            yield inner, _adopted(entry, inner, catalog)


def _adopted_stack(entry: _Entry) -> Adopted:
    if entry.pseudo_parameters is not None or not (entry.id and entry.name):
        return Adopted(pseudo_parameters=entry.pseudo_parameters or {})
    return Adopted(pseudo_parameters={"OS::stack_id": entry.id, "OS::stack_name": entry.name})


def _exists(entry: _Entry) -> bool:
    never_made = entry.action == "INIT" or (entry.status != "COMPLETE" and not entry.resource_id)
    return not never_made and (entry.action, entry.status) != ("DELETE", "COMPLETE")


def _adopted(entry: _Entry, path: str, catalog: Catalog) -> Adopted:
    kind = catalog.get(entry.type)
    attributes = _attributes(entry, kind) if kind else entry.resource_data
    if kind and not kind.read_when_adopted and entry.status == "COMPLETE" and entry.action != "CHECK":
        if missing := sorted(kind.secret_attributes - attributes.keys()):
            raise Refused(f"adopt_stack_data has no {missing[0]!r} in the resource_data of {path!r}")
    if MASK in leaves([entry.resource_id, attributes]):
        raise _masked(f"a value of the resource {path!r}")
    return Adopted(physical_id=entry.resource_id, attributes=attributes)


def _attributes(entry: _Entry, kind: type[ResourceType[Any]]) -> dict[str, Any]:
    """Heat also keeps its own notes in `resource_data`, such as the password with which a guest signals."""
    data = entry.resource_data
    if issubclass(kind, Handle):
        key, *rest = kind.fields
        noted = entry.metadata.items() if isinstance(entry.metadata, dict) else ()
        return {"signals": [{key: n, **s} for n, s in noted if isinstance(s, dict) and s.keys() == set(rest)]}
    if issubclass(kind, Deployment) and "deploy_status_code" not in data:
        return section(data, "output_values")
    if kind.attributes is None:
        return data
    return {name: value for name, value in data.items() if name in kind.attributes}
