"""A template's parameters: how they are declared, and how given values become typed ones."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stackroll.errors import suggest
from stackroll.template.document import Place, Problems, TemplateError
from stackroll.template.loader import unfit_for_json
from stackroll.template.shapes import as_map, check_keys, kind_of
from stackroll_schemas.values import HAS_UNKNOWN, UNKNOWN, Secret, Value, derive, marks, reveal

_KEYS = ("type", "default", "description", "label", "hidden", "immutable", "constraints", "tags")
_TRUE, _FALSE = ("t", "true", "on", "y", "yes", "1"), ("f", "false", "off", "n", "no", "0")
_MAX_JSON_DEPTH = 100


def _string(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError
    return str(value)


def _number(value: Any) -> int | float:
    if isinstance(value, str):
        try:
            return int(value)
        except ValueError:
            value = float(value)
    if not isinstance(value, int | float) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError
    return value


def _boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in _TRUE + _FALSE:
        raise ValueError
    return word in _TRUE


def _list(value: Any) -> list[str]:
    if isinstance(value, list):
        return [str(item) for item in value]
    if not isinstance(value, str):
        raise ValueError
    return value.split(",") if value else []


def _json(value: Any) -> Any:
    if isinstance(value, str) and value:
        value = json.loads(value)
        if unfit_for_json(value, _MAX_JSON_DEPTH):
            raise ValueError
    return value


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "number": _number,
    "boolean": _boolean,
    "comma_delimited_list": _list,
    "json": _json,
}
_EMPTY: dict[str, Any] = {"string": "", "number": 0, "boolean": False, "comma_delimited_list": [], "json": {}}


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    type: str
    place: Place
    default: Any = None
    hidden: bool = False
    immutable: bool = False
    description: str = ""
    label: str | None = None

    def accept(self, given: Value) -> Value:
        """The typed value. Null, which only a parent template can give, is the type's empty value."""
        found = marks(given)
        if self.type == "json" and isinstance(given, dict | list) and not self.hidden:
            return given  # Its parts stay secret or unknown one by one.
        if found & HAS_UNKNOWN:
            return UNKNOWN
        plain = reveal(given) if found else given
        try:
            value = _EMPTY[self.type] if plain is None else _CONVERTERS[self.type](plain)
        except (ValueError, RecursionError):
            shown = kind_of(plain) if found or self.hidden else f"{plain!r:.80}"
            raise TemplateError(
                f"parameter {self.name!r} must be of type {self.type}; it is {shown}"
            ) from None
        return derive(value, given) if found else Secret(value) if self.hidden else value


def compile_parameter(name: str, data: Any, place: Place, version: str, problems: Problems) -> Parameter:
    data = as_map(data, place, f"parameter {name!r}", problems)
    check_keys(data, _KEYS, place, "parameter key", problems)
    kind = data.get("type")
    if not isinstance(kind, str) or kind not in _CONVERTERS:
        problem = "no type" if kind is None else f"the unknown type {kind!r}"
        problems.error(place / "type", f"parameter {name!r} has {problem}", suggest(kind, _CONVERTERS))
        return Parameter(name, "json", place, UNKNOWN)
    parameter = Parameter(
        name,
        kind,
        place,
        data.get("default"),
        hidden=str(data.get("hidden")).lower() in _TRUE,
        immutable=str(data.get("immutable")).lower() in _TRUE,
        description=str(data.get("description") or ""),
        label=data.get("label"),
    )
    if parameter.default is not None:
        with problems.collecting(place / "default"):
            parameter.accept(parameter.default)
    return parameter
