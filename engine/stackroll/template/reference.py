"""Describes resource types from their models, for the `types` command and the manual."""

import inspect
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from stackroll.errors import Refused, suggest
from stackroll.template.groups import GROUP_TYPES
from stackroll.template.nameable import nameable_types
from stackroll.template.shapes import fields_by_key
from stackroll_workers.resource_type import Catalog, Change, ResourceType, model_in

Schema = dict[str, Any]
_NAMES = {"object": "map", "array": "list", "string": "text"}


@dataclass(slots=True)
class Setting:
    name: str
    """With dots, for one that is inside another."""
    type: str
    default: str
    """As JSON, "required", or empty."""
    description: str
    forces_replacement: bool = False
    old_names: Sequence[str] = ()

    @property
    def meaning(self) -> str:
        return " ".join([self.description, *(f"Formerly `{old}`." for old in self.old_names)]).strip()


@dataclass(slots=True)
class TypeReference:
    name: str
    description: str
    properties: list[Setting]
    update_policy: list[Setting]
    attributes: dict[str, str]
    unsupported: dict[str, str]
    """Heat's properties that are refused, with the reasons."""


def describe_types(catalog: Catalog) -> list[TypeReference]:
    return [describe_type(name, catalog) for name in sorted(nameable_types(catalog))]


def describe_type(name: str, catalog: Catalog) -> TypeReference:
    known = nameable_types(catalog)
    kind: Any = known.get(name)
    if kind is None:
        hint = suggest(name, known) or "`stackroll types` lists them"
        raise Refused(f"there is no resource type {name!r}; {hint}", "not_found")
    properties = list(_settings(kind.Properties.model_json_schema()))
    models = dict(_models(kind.Properties))
    for setting in properties:
        setting.forces_replacement = _replaces(kind, setting.name)
        outer, dot, own = setting.name.replace("[]", "").rpartition(".")
        renamed = getattr(models.get(outer + dot), "old_names", {})
        setting.old_names = [old for old, new in renamed.items() if new == own]
    unsupported = {
        prefix + key: why
        for prefix, model in models.items()
        for key, why in getattr(model, "unsupported", {}).items()
    }
    policy = list(_settings(kind.UpdatePolicy.model_json_schema())) if name in GROUP_TYPES else []
    description = _line(inspect.getdoc(kind) or "")
    return TypeReference(name, description, properties, policy, dict(kind.attributes or {}), unsupported)


def _models(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    """A model and those inside it, each with the start of its properties' names."""
    yield prefix, model
    for key, info in fields_by_key(model).items():
        if inner := model_in(info.annotation):
            yield from _models(inner, f"{prefix}{key}.")


def _replaces(kind: Any, name: str) -> bool:
    fields = fields_by_key(kind.Properties)
    if not issubclass(kind, ResourceType) or name not in fields:
        return False
    # With every property set, since a type may need one of them in order to update in place.
    stated = {key: info.default if info.default is not None else "set" for key, info in fields.items()}
    return bool(kind.change(stated, {name}) is Change.REPLACE)


def _settings(schema: Schema, root: Schema | None = None, prefix: str = "") -> Iterator[Setting]:
    root = root or schema
    for name, field in schema.get("properties", {}).items():
        default = "" if field.get("default") in (None, "", [], {}) else json.dumps(field["default"])
        default = "required" if name in schema.get("required", ()) else default
        yield Setting(prefix + name, _type(field, root), default, _line(field.get("description", "")))
        for choice in _choices(field, root):
            inner = _choices(choice["items"], root)[0] if choice.get("items") else choice
            yield from _settings(inner, root, f"{prefix}{name}{'' if inner is choice else '[]'}.")


def _choices(field: Schema, root: Schema) -> list[Schema]:
    choices = [choice for choice in field.get("anyOf", [field]) if choice.get("type") != "null"]
    return [root["$defs"][c["$ref"].rpartition("/")[2]] if "$ref" in c else c for c in choices]


def _type(field: Schema, root: Schema) -> str:
    def name(choice: Schema) -> str:
        if "enum" in choice:
            return ", ".join(f"`{value}`" for value in choice["enum"])
        if "const" in choice:
            return f"`{choice['const']}`"
        if choice.get("items"):
            return f"list of {_type(choice['items'], root)}"
        kind: str = choice.get("type", "any")
        return _NAMES.get(kind, kind)

    return " or ".join(map(name, _choices(field, root)))


def _line(text: str) -> str:
    return " ".join(text.split())
