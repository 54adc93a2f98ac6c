"""Which functions each template version has, and the compiler that looks them up.

A function of its arguments alone is one decorated Python function:

    @function("shout", since="2027-01-01")
    def shout(arguments: Value, scope: Scope) -> Value:
        return expect(arguments, str, "the argument").upper()

One that needs its arguments unevaluated is a `special_form`, which builds its own expression.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from stackroll.template.document import Place, Problems, TemplateError
from stackroll.template.expressions import NULL, Call, Constant, Expression, ListOf, MapOf
from stackroll.template.shapes import kind_of
from stackroll.template.versions import FIRST
from stackroll_schemas.values import UNKNOWN, Value

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

Usage = Literal["value", "condition"]
Builder = Callable[[Any, Place, "Compiler"], Expression]
Apply = Callable[[Value, "Scope"], Value]
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    build: Builder
    description: str
    since: str
    removed: str | None
    usage: Usage


FUNCTIONS: list[Function] = []


def special_form(
    name: str, *, since: str = FIRST, removed: str | None = None, usage: Usage = "value"
) -> Callable[[Builder], Builder]:
    def register(build: Builder) -> Builder:
        FUNCTIONS.append(Function(name, build, build.__doc__ or "", since, removed, usage))
        return build

    return register


def function(
    name: str, *, since: str = FIRST, removed: str | None = None, usage: Usage = "value"
) -> Callable[[Apply], Apply]:
    def register(apply: Apply) -> Apply:
        def build(arguments: Any, place: Place, compiler: Compiler) -> Expression:
            return Call(name, apply, compiler.compile(arguments, place / name), place)

        FUNCTIONS.append(Function(name, build, apply.__doc__ or "", since, removed, usage))
        return apply

    return register


@cache
def functions_of(version: str, usage: Usage) -> dict[str, Function]:
    """Those that are too new are left out, so a map with such a key is plain data. Removed ones stay."""
    known = sorted(FUNCTIONS, key=lambda entry: entry.since)
    return {entry.name: entry for entry in known if entry.since <= version and entry.usage == usage}


def expect(value: Value, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise TemplateError(f"{what} must be {kind_of(kind())}, not {kind_of(value)}")
    return value


class Compiler:
    def __init__(self, version: str, problems: Problems, usage: Usage = "value") -> None:
        self.version, self.problems, self.usage = version, problems, usage
        self._functions = functions_of(version, usage)
        self.files: list[str] = []
        """What `get_file` names, in any branch."""

    def compile(self, data: Any, place: Place) -> Expression:
        if type(data) is dict:
            if len(data) == 1 and (entry := self._functions.get(next(iter(data)))):
                return self._call(entry, data[entry.name], place)
            entries = {key: self._part(item, place, key) for key, item in data.items()}
            return Constant(data) if _unchanged(entries.values(), data.values()) else MapOf(entries)
        if type(data) is list:
            items = [self._part(item, place, index) for index, item in enumerate(data)]
            return Constant(data) if _unchanged(items, data) else ListOf(items)
        return NULL if data is None else Constant(data)

    def _part(self, item: Any, place: Place, step: str | int) -> Expression:
        return (
            self.compile(item, place / step) if type(item) is dict or type(item) is list else Constant(item)
        )

    def _call(self, entry: Function, arguments: Any, place: Place) -> Expression:
        try:
            if entry.removed and self.version >= entry.removed:
                raise TemplateError(f"the function {entry.name} was removed in version {entry.removed}")
            return entry.build(arguments, place, self)
        except TemplateError as error:
            self.problems.record(error, place)
            return Constant(UNKNOWN)  # Nothing that uses it reports a second problem.


def _unchanged(parts: Any, data: Any) -> bool:
    for part, item in zip(parts, data, strict=True):
        if type(part) is not Constant or part.value is not item:
            return False
    return True
