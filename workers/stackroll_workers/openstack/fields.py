"""How a model's properties become a request's body, and how an object is compared with them."""

from collections.abc import Collection as Names
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic.fields import FieldInfo

from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import Collection
from stackroll_workers.resource_type import ForcesReplacement, PropertyModel, model_in


@dataclass(frozen=True)
class Sent:
    """Marks a property, in `Annotated`, that the service does not take just as it is written."""

    key: str | None = None
    """The service's name for it."""
    id_in: Collection | None = None
    """It is a name or an id, or a list of them, and the service wants ids."""


class NotSent:
    """Marks a property, in `Annotated`, that the type's own code deals with."""


async def body_of(cloud: Cloud, model: PropertyModel, only: Names[str] | None = None) -> Json:
    """Properties that are None are left out."""
    return {
        key: await _sent(cloud, value, sent)
        for name, key, sent, _ in _fields(type(model))
        if (only is None or name in only) and (value := getattr(model, name)) is not None
    }


def cleared(have: PropertyModel, want: PropertyModel) -> Json:
    """What undoes each property that the template no longer sets: an empty value, or null for an id."""
    return {
        key: type(old)()
        if isinstance(old, list | dict) or (isinstance(old, str) and not sent.id_in)
        else None
        for name, key, sent, _ in _fields(type(want))
        if getattr(want, name) is None and (old := getattr(have, name)) is not None
    }


async def differences(cloud: Cloud, model: PropertyModel, found: Json) -> Json:
    """The object's value, as a template would write it, of each property that is set and is not so.

    What cannot be changed cannot drift, and a name that has passed to another object is no reason to
    replace this one. So properties that force replacement are not compared.
    """
    return {
        info.alias or name: _as_written(found[key], info)
        for name, key, sent, info in _fields(type(model))
        if key in found and ForcesReplacement not in info.metadata
        if (value := getattr(model, name)) is not None
        and not agrees(await _sent(cloud, value, sent), found[key])
    }


def ids_held(model: type[PropertyModel], properties: Mapping[str, Any], found: Json) -> set[str]:
    """The properties that cannot change and that give, by its id, just what the object has."""
    return {
        name
        for name, key, sent, info in _fields(model)
        if sent.id_in and ForcesReplacement in info.metadata
        if found.get(key) and found[key] == properties.get(name)
    }


def agrees(wanted: Any, actual: Any) -> bool:
    """Services add keys of their own to a map, reorder lists, and give null for what is empty."""
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return all(agrees(value, actual.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(actual, list):
        return all(any(agrees(item, other) for other in actual) for item in wanted) and all(
            any(agrees(item, other) for item in wanted) for other in actual
        )
    return bool(wanted == actual) or (actual is None and wanted in ("", [], {}))


def _fields(model: type[PropertyModel]) -> Iterator[tuple[str, str, Sent, FieldInfo]]:
    for name, info in model.model_fields.items():
        if NotSent not in info.metadata and not info.exclude:
            sent = next((mark for mark in info.metadata if isinstance(mark, Sent)), Sent())
            yield name, sent.key or info.alias or name, sent, info


async def _sent(cloud: Cloud, value: Any, sent: Sent) -> Any:
    if isinstance(value, list):
        return [await _sent(cloud, item, sent) for item in value]
    if isinstance(value, PropertyModel):
        return await body_of(cloud, value)
    return await sent.id_in.id_of(cloud, value) if sent.id_in else value


def _as_written(actual: Any, info: FieldInfo) -> Any:
    if isinstance(actual, list):
        return [_as_written(item, info) for item in actual]
    if isinstance(actual, dict) and (model := model_in(info.annotation)):
        return {
            inner.alias or name: _as_written(actual[key], inner)
            for name, key, _, inner in _fields(model)
            if key in actual
        }
    return actual
