"""Resource types, with their property models as Heat's schemas."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal

from fastapi import APIRouter, Response

from stackroll.api.common import CallerSession, answer
from stackroll.errors import Refused, suggest
from stackroll.service.session import Session
from stackroll.template.nameable import nameable_types
from stackroll_workers.resource_type import Change, ResourceType

router = APIRouter(tags=["heat"])

_SUPPORTED = "SUPPORTED"
_TEMPLATE_VERSION = "2021-04-16"
_HEAT_TYPES = {"object": "map", "array": "list"}
_PARAMETER_TYPES = {"integer": "number", "map": "json", "list": "json", "any": "json"}
_BOUNDS = {
    "range": (("minimum", "min"), ("maximum", "max")),
    "length": (("minLength", "min"), ("minItems", "min"), ("maxLength", "max"), ("maxItems", "max")),
}


@router.get("/resource_types")
async def list_types(
    session: CallerSession, name: str = "", support_status: str = _SUPPORTED, with_description: bool = False
) -> Response:
    """`name` is any part of a name. In Heat it is a regular expression, which could run for hours."""
    kinds = _types(session) if support_status == _SUPPORTED else {}
    names = sorted(key for key in kinds if name in key)
    described = [{"resource_type": key, "description": _description(kinds[key])} for key in names]
    return answer({"resource_types": described if with_description else names})


@router.get("/resource_types/{name}")
async def show_type(session: CallerSession, name: str, with_description: bool = False) -> Response:
    kind = _find(session, name)
    shown = {
        "resource_type": name,
        "properties": _properties(kind),
        "attributes": {key: {"description": text} for key, text in (kind.attributes or {}).items()},
        "support_status": {"status": _SUPPORTED, "message": None, "version": None, "previous_status": None},
    }
    return answer(shown | {"description": _description(kind)} if with_description else shown)


@router.get("/resource_types/{name}/template")
async def show_type_as_template(
    session: CallerSession, name: str, template_type: Literal["hot", "cfn"] = "hot"
) -> Response:
    """A template that wraps the type. It is HOT whatever was asked for, since nothing else runs here."""
    kind, short = _find(session, name), name.rpartition(":")[2]
    properties = _properties(kind)
    parameters = {
        key: {"type": _PARAMETER_TYPES.get(schema["type"], schema["type"])}
        | {part: schema[part] for part in ("description", "default") if part in schema}
        for key, schema in properties.items()
    }
    template = {
        "heat_template_version": _TEMPLATE_VERSION,
        "description": _description(kind),
        "parameters": parameters,
        "resources": {short: {"type": name, "properties": {key: {"get_param": key} for key in properties}}},
        "outputs": {
            key: {"description": text, "value": {"get_attr": [short, key]}}
            for key, text in (kind.attributes or {}).items()
        },
    }
    return answer(template)


def _types(session: Session) -> Mapping[str, Any]:
    return nameable_types(session.engine.catalog)


def _find(session: Session, name: str) -> Any:
    if name not in (kinds := _types(session)):
        hint = suggest(name, kinds)
        raise Refused(
            f"the resource type {name!r:.200} could not be found{f'; {hint}' if hint else ''}", "not_found"
        )
    return kinds[name]


def _description(kind: Any) -> str:
    return inspect.getdoc(kind) or ""


def _properties(kind: Any) -> dict[str, Any]:
    model = kind.Properties.model_json_schema()
    properties = _fields(model, model.get("$defs", {}))
    defaults = {key: schema.get("default") for key, schema in properties.items()}
    for key, schema in properties.items():
        replaces = issubclass(kind, ResourceType) and kind.change(defaults, {key}) is Change.REPLACE
        schema |= {"update_allowed": not replaces, "immutable": False}
    return properties


def _fields(model: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _schema(field, named) | {"required": key in model.get("required", ())}
        for key, field in model.get("properties", {}).items()
    }


def _schema(field: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    """From JSON Schema. `named` holds its definitions; each is used once on a path, so that cycles end."""
    choices = [choice for choice in field.get("anyOf", ()) if choice.get("type") != "null"]
    field = (choices[0] if len(choices) == 1 else {}) | field
    if reference := field.get("$ref", "").rpartition("/")[2]:
        field, named = named.get(reference, {}) | field, {k: v for k, v in named.items() if k != reference}
    kind = field.get("type", "any")
    schema = {"type": _HEAT_TYPES.get(kind, kind)}
    schema |= {part: field[part] for part in ("description", "default") if field.get(part) is not None}
    constraints = [{"allowed_values": field["enum"]}] if "enum" in field else []
    for constraint, keys in _BOUNDS.items():
        if bounds := {ours: field[theirs] for theirs, ours in keys if theirs in field}:
            constraints.append({constraint: bounds})
    if constraints:
        schema["constraints"] = constraints
    if inner := {"*": _schema(field["items"], named)} if field.get("items") else _fields(field, named):
        schema["schema"] = inner
    return schema
