"""Which functions each template version has, and the compiler that looks them up.

A function of its arguments alone is one decorated Python function:

    @function("shout", since="2027-01-01")
    def shout(arguments: Value, scope: Scope) -> Value:
        return expect(arguments, str, "the argument").upper()

One that needs its arguments unevaluated is a `special_form`, which builds its own expression.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from stackroll.errors import suggest
from stackroll.template.document import Discreet, Place, Problems, TemplateError
from stackroll.template.expressions import NULL, Call, Constant, Expression, Failure, ListOf, MapOf, Operation
from stackroll.template.functions.placeholders import Placeholders
from stackroll.template.shapes import kind_of
from stackroll.template.versions import FIRST
from stackroll_schemas.values import UNKNOWN, Value

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

Usage = Literal["value", "condition"]
Builder = Callable[[Any, Place, "Compiler"], Expression]
Apply = Callable[[Value, "Scope"], Value]
Takes = Callable[[Value, "Scope"], None]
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
    name: str,
    *,
    since: str = FIRST,
    removed: str | None = None,
    usage: Usage = "value",
    takes: Takes | None = None,
    rearranges: bool = False,
) -> Callable[[Apply], Apply]:
    def register(apply: Apply) -> Apply:
        operation = Operation(name, apply, takes, rearranges)

        def build(arguments: Any, place: Place, compiler: Compiler) -> Expression:
            return Call(operation, compiler.compile(arguments, place / name), place)

        FUNCTIONS.append(Function(name, build, apply.__doc__ or "", since, removed, usage))
        return apply

    return register


@cache
def functions_of(version: str, usage: Usage) -> dict[str, Function]:
    """Those that are too new are left out, so a map with such a key is plain data. Removed ones stay."""
    known = sorted(FUNCTIONS, key=lambda entry: entry.since)
    return {entry.name: entry for entry in known if entry.since <= version and entry.usage == usage}


def describe_functions(version: str, usage: Usage = "value") -> dict[str, str]:
    return {
        name: entry.description.partition("\n")[0]
        for name, entry in sorted(functions_of(version, usage).items())
        if not entry.removed or version < entry.removed
    }


def expect(value: Value, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise Discreet(f"{what} must be {kind_of(kind())}, not {kind_of(value)}")
    return value


def a_list(example: str, fewest: int = 0, most: int | None = None) -> Takes:
    def check(arguments: Value, scope: Scope) -> None:
        count = len(arguments) if isinstance(arguments, list) else None
        if count is None or count < fewest or (most and count > most):
            given = kind_of(arguments) if count is None else f"a list of {count}"
            raise Discreet(f"the arguments cannot be {given}", hint=f"write them as {example}")

    return check


def a_map(*required: str, optional: Collection[str] | None = None) -> Takes:
    """Without `optional`, other keys are ignored."""

    def check(arguments: Value, scope: Scope) -> None:
        given = expect(arguments, dict, "the arguments")
        for key in given if optional is not None else ():
            if key not in (known := (*required, *(optional or ()))):
                raise TemplateError(f"there is no argument {key!r}", hint=suggest(key, known))
        for key in required:
            if key not in given:
                raise Discreet(f"{key!r} is missing", hint=f"it needs {' and '.join(map(repr, required))}")

    return check


@dataclass(slots=True)
class Compiler:
    version: str
    problems: Problems
    usage: Usage = "value"
    resources: Collection[str] = ()
    files: list[str] = field(default_factory=list)
    """What `get_file` names, in any branch."""
    in_branch: bool = False
    placeholders: Placeholders | None = None
    """Inside the first argument of a `map`."""

    def for_branch(self) -> Compiler:
        """For what counts only under a condition. Heat does not read a branch that is not taken."""
        return replace(self, in_branch=True)

    def compile(self, data: Any, place: Place) -> Expression:
        if type(data) is dict:
            if len(data) == 1 and (entry := self._function(next(iter(data)))):
                return self._call(entry, data[entry.name], place)
            entries = {key: self._part(item, place, key) for key, item in data.items()}
            if self.placeholders and (keyed := self.placeholders.in_keys(entries, place)):
                return keyed
            return Constant(data) if _unchanged(entries.values(), data.values()) else MapOf(entries)
        if type(data) is list:
            items = [self._part(item, place, index) for index, item in enumerate(data)]
            return Constant(data) if _unchanged(items, data) else ListOf(items)
        if self.placeholders and type(data) is str:
            return self.placeholders.in_text(data, place)
        return NULL if data is None else Constant(data)

    def _part(self, item: Any, place: Place, step: str | int) -> Expression:
        if type(item) is dict or type(item) is list or self.placeholders:
            return self.compile(item, place / step)
        return Constant(item)

    def _function(self, name: str) -> Function | None:
        entry = functions_of(self.version, self.usage).get(name)
        return entry or (functions_of(self.version, "value").get(name) if self.usage == "condition" else None)

    def _call(self, entry: Function, arguments: Any, place: Place) -> Expression:
        try:
            if entry.removed and self.version >= entry.removed:
                message = f"the function {entry.name} was removed in version {entry.removed}"
                raise TemplateError(message, hint=entry.description.partition("\n")[2].strip() or None)
            if entry.usage != self.usage:
                hint = f"it can use: {', '.join(describe_functions(self.version, self.usage))}"
                raise TemplateError(f"a condition cannot use {entry.name}", hint=hint)
            return entry.build(arguments, place, self)
        except TemplateError as error:
            if self.in_branch:
                return Failure(error, place)
            self.problems.record(error, place)
            return Constant(UNKNOWN)  # Nothing that uses it reports a second problem.


def _unchanged(parts: Any, data: Any) -> bool:
    for part, item in zip(parts, data, strict=True):
        if type(part) is not Constant or part.value is not item:
            return False
    return True
