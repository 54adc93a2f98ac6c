"""The constraints of a parameter: how each is declared, described and checked."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from stackroll.errors import suggest
from stackroll.template.confined import Confined
from stackroll.template.document import Place, TemplateError
from stackroll.template.formats import CLOUD_FORMATS, FORMATS
from stackroll.template.parameter_types import CONVERTERS, as_number
from stackroll.template.shapes import kind_of
from stackroll.template.versions import FIRST


class Constraint(ABC):
    """A constructor raises TemplateError if the declaration is wrong."""

    types: ClassVar[tuple[str, ...]]
    """The types of parameter that can have it."""
    since: ClassVar[str] = FIRST
    description: str | None = None
    rule: str
    """Ends the sentence "The parameter must ..."."""
    summary: dict[str, Any]
    """In the words of Heat's validate call."""

    @abstractmethod
    def admits(self, value: Any, confined: Confined) -> bool: ...


class Range(Constraint):
    types: ClassVar[tuple[str, ...]] = ("number",)
    _noun, _verb = "Value", "be"

    def __init__(self, data: Any, parameter_type: str) -> None:
        self.low, self.high = _numbers(data, "min", "max")
        bounds = {"Min": ("at least", self.low), "Max": ("at most", self.high)}
        bounds = {end: (words, bound) for end, (words, bound) in bounds.items() if bound is not None}
        if not bounds:
            raise TemplateError("it needs 'min', 'max' or both")
        self.rule = f"{self._verb} " + " and ".join(f"{words} {bound}" for words, bound in bounds.values())
        self.summary = {end + self._noun: bound for end, (_, bound) in bounds.items()}

    def admits(self, value: Any, confined: Confined) -> bool:
        low, high = -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        return bool(low <= value <= high)


class Length(Range):
    types = ("string", "comma_delimited_list", "json")
    _noun, _verb = "Length", "have a length of"

    def __init__(self, data: Any, parameter_type: str) -> None:
        super().__init__(data, parameter_type)
        if isinstance(self.low, float) or isinstance(self.high, float):
            raise TemplateError("'min' and 'max' must be whole numbers")

    def admits(self, value: Any, confined: Confined) -> bool:
        return isinstance(value, str | list | dict) and super().admits(len(value), confined)


class Modulo(Constraint):
    types = ("number",)
    since = "2017-02-24"

    def __init__(self, data: Any, parameter_type: str) -> None:
        step, offset = _numbers(data, "step", "offset")
        if step is None or offset is None or step % 1 or offset % 1:
            raise TemplateError("it needs the whole numbers 'step' and 'offset'")
        self.step, self.offset = int(step), int(offset)
        if not self.step or self.offset % self.step != self.offset:
            raise TemplateError("'step' cannot be 0, and 'offset' must lie from 0 to just short of 'step'")
        self.rule = f"leave {offset} when it is divided by {step}"
        self.summary = {"Step": step, "Offset": offset}

    def admits(self, value: Any, confined: Confined) -> bool:
        return not value % 1 and int(value) % self.step == self.offset


class AllowedValues(Constraint):
    types = ("string", "number", "boolean", "comma_delimited_list")

    def __init__(self, data: Any, parameter_type: str) -> None:
        if not isinstance(data, list):
            raise TemplateError(f"it takes a list, not {kind_of(data)}")
        is_list = parameter_type == "comma_delimited_list"
        try:
            self.allowed = set(map(CONVERTERS["string" if is_list else parameter_type], data))
        except ValueError:
            raise TemplateError(f"each value must be of type {parameter_type}") from None
        self.rule = f"{'have only items' if is_list else 'be one'} of {json.dumps(data, ensure_ascii=False)}"
        self.summary = {"AllowedValues": data}

    def admits(self, value: Any, confined: Confined) -> bool:
        return self.allowed.issuperset(value if isinstance(value, list) else [value])


class AllowedPattern(Constraint):
    types = ("string",)

    def __init__(self, data: Any, parameter_type: str) -> None:
        if not isinstance(data, str):
            raise TemplateError(f"it takes text, not {kind_of(data)}")
        self.pattern, self.rule, self.summary = data, f"match the pattern {data}", {"AllowedPattern": data}

    def admits(self, value: Any, confined: Confined) -> bool:
        return bool(confined.run("match", self.pattern, value))


class Custom(Constraint):
    """One that names something in a cloud admits any value here: the service asks the cloud."""

    types = ("string", "number", "boolean", "comma_delimited_list")

    def __init__(self, data: Any, parameter_type: str) -> None:
        if not isinstance(data, str) or (data not in FORMATS and data not in CLOUD_FORMATS):
            raise TemplateError(
                f"there is none named {data!r}", hint=suggest(data, [*FORMATS, *CLOUD_FORMATS])
            )
        self.name, self.rule, self.summary = data, f"be a valid {data}", {"CustomConstraint": data}

    def admits(self, value: Any, confined: Confined) -> bool:
        fits = FORMATS.get(self.name)
        items = value if isinstance(value, list) else [value]
        return fits is None or all(isinstance(item, str) and fits(item, confined) for item in items)


_KINDS: dict[str, type[Constraint]] = {
    "modulo": Modulo,
    "range": Range,
    "length": Length,
    "allowed_values": AllowedValues,
    "allowed_pattern": AllowedPattern,
    "custom_constraint": Custom,
}
"""Of several in one entry, Heat takes the first in this order."""


def compile_constraint(data: Any, parameter_type: str, version: str, place: Place) -> Constraint:
    if not isinstance(data, dict):
        raise TemplateError(f"a constraint must be a map, not {kind_of(data)}", place)
    for key in data:
        if key not in _KINDS and key != "description":
            hint = suggest(key, [*_KINDS, "description"])
            raise TemplateError(f"unknown constraint {key!r}", place.key(key), hint)
    name = next((name for name in _KINDS if name in data), None)
    if name is None:
        raise TemplateError("this entry states no constraint", place, suggest("", _KINDS))
    kind = _KINDS[name]
    if version < kind.since:
        message = f"the constraint {name!r} needs heat_template_version {kind.since} or later"
        raise TemplateError(message, place.key(name))
    if parameter_type not in kind.types:
        message = f"a parameter of type {parameter_type} cannot have the constraint {name!r}"
        raise TemplateError(message, place.key(name), f"it is for: {', '.join(kind.types)}")
    build: Callable[..., Constraint] = kind
    try:
        constraint = build(data[name], parameter_type)
    except TemplateError as error:
        raise TemplateError(f"{name}: {error.message}", place / name, error.hint) from None
    constraint.description = str(data["description"]).strip() if data.get("description") else None
    return constraint


def _numbers(data: Any, *names: str) -> list[int | float | None]:
    if not isinstance(data, dict) or not data.keys() <= set(names):
        raise TemplateError(f"it takes a map of {' and '.join(map(repr, names))}")
    try:
        return [None if data.get(name) is None else as_number(data[name]) for name in names]
    except ValueError:
        raise TemplateError(f"{' and '.join(map(repr, names))} must be numbers") from None
