"""Checks of the outline of loaded data, shared by everything that reads a section of a file."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from stackroll.errors import suggest
from stackroll.template.document import Place, Problems, TemplateError
from stackroll_schemas.values import Secret
from stackroll_workers.resource_type import model_in

_KINDS = {dict: "a map", list: "a list", str: "text", bool: "a boolean", int: "a number", float: "a number"}
_EMPTY: tuple[Any, ...] = (None, "", [], {})


def kind_of(value: Any) -> str:
    """Describes a value without showing it."""
    return kind_of(value.value) if isinstance(value, Secret) else _KINDS.get(type(value), "null")


def section(data: Any, name: str) -> dict[str, Any]:
    """The map under a key, or an empty one if anything else is there."""
    found = data.get(name) if isinstance(data, dict) else None
    return found if isinstance(found, dict) else {}


def as_map(value: Any, place: Place, what: str, problems: Problems) -> dict[str, Any]:
    """An empty section is an empty map, and so is a wrong one, once it has been reported."""
    if isinstance(value, dict):
        return value
    if value not in _EMPTY:
        problems.error(place, f"{what} must be a map, not {kind_of(value)}")
    return {}


def as_list(value: Any, place: Place, what: str, problems: Problems) -> list[Any]:
    if isinstance(value, list):
        return value
    if value not in _EMPTY:
        problems.error(place, f"{what} must be a list, not {kind_of(value)}")
    return []


def check_versioned_keys(
    data: dict[str, Any], known: dict[str, str], version: str, place: Place, what: str, problems: Problems
) -> None:
    """`known` gives the version in which each key arrived."""
    for key in data:
        if key not in known:
            problems.error(place.key(key), f"unknown {what} {key!r}", suggest(key, known))
        elif known[key] > version:
            message = f"the {what} {key!r} needs heat_template_version {known[key]} or later"
            problems.error(place.key(key), message)


def check_keys(
    data: dict[str, Any], known: Collection[str], place: Place, what: str, problems: Problems
) -> None:
    for key in data:
        if key not in known:
            problems.error(place.key(key), f"unknown {what} {key!r}", suggest(key, known))


def explain(
    error: ErrorDetails, model: type[BaseModel], place: Place, noun: str, owner: str
) -> TemplateError:
    """One of pydantic's errors in our words. `noun` is what the model's fields are called."""
    path = [step for step in error["loc"] if not _is_union_branch(step)]
    name = ".".join(map(str, path))
    for step in path[:-1]:
        place /= step
    if error["type"] == "extra_forbidden":
        key, inner = str(path[-1]), _model_at(model, path[:-1])
        if reason := getattr(inner, "unsupported", {}).get(key):
            return TemplateError(f"the {noun} {name!r} of {owner} is not supported", place.key(key), reason)
        if new := getattr(inner, "old_names", {}).get(key):
            message = f"{owner} has both {new!r} and its old name {key!r}"
            return TemplateError(message, place.key(key), "remove one of them")
        hint = suggest(key, fields_by_key(inner)) if inner else ""
        return TemplateError(f"{owner} has no {noun} {name!r}", place.key(key), hint)
    if error["type"] == "missing":
        return TemplateError(f"{owner} needs the {noun} {name!r}", place)
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not path:
        return TemplateError(f"{owner}: {message}", place)
    return TemplateError(f"{noun} {name!r} of {owner}: {message}", place / path[-1])


def fields_by_key(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """By the names that a template writes."""
    return {info.alias or name: info for name, info in model.model_fields.items()}


def _model_at(model: type[BaseModel] | None, path: list[str | int]) -> type[BaseModel] | None:
    for step in path:
        if model and isinstance(step, str):
            field = fields_by_key(model).get(step)
            model = model_in(field.annotation) if field else None
    return model


def distinct_errors(caught: ValidationError) -> list[ErrorDetails]:
    """A value that fits no branch of a union is one problem, not one for each branch."""
    errors = caught.errors(include_url=False)
    by_place = {tuple(s for s in e["loc"] if not _is_union_branch(s)): e for e in reversed(errors)}
    return list(reversed(by_place.values()))


def _is_union_branch(step: str | int) -> bool:
    return isinstance(step, str) and (step in ("str", "int", "float", "bool") or "[" in step)
