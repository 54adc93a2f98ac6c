"""Conditions, and the function `if`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stackroll.errors import suggest
from stackroll.template.document import Place, TemplateError
from stackroll.template.expressions import OMITTED, Constant, Expression, ListOf, MapOf, evaluate
from stackroll.template.functions.registry import Compiler, a_list, describe_functions, function, special_form
from stackroll.template.shapes import kind_of
from stackroll_schemas.values import UNKNOWN, Value, is_unknown, reveal

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

SINCE = "2016-10-14"


class Condition(Expression):
    """Gives true, false or UNKNOWN. Which way a template went is no secret: its resources show it."""

    __slots__ = ("inner", "may_name", "place")

    def __init__(self, data: Any, place: Place, compiler: Compiler, *, may_name: bool = True) -> None:
        self.inner = replace(compiler, usage="condition").compile(data, place)
        self.place, self.may_name = place, may_name

    def evaluate(self, scope: Scope) -> Value:
        value = self.inner.evaluate(scope)
        try:
            if type(value) is str and self.may_name:
                return scope.condition(value, self.place)
            if value is None and self.may_name:  # As in Heat, it is as if there were no condition.
                return True
            if isinstance(value := reveal(value), bool):
                return value
            if is_unknown(value):
                return UNKNOWN
            hint = "compare it with {equals: [a, b]}"
            raise TemplateError(f"a condition must be true or false, not {kind_of(value)}", self.place, hint)
        except TemplateError as error:
            return scope.recover(error)


def define_condition(data: Any, place: Place, compiler: Compiler) -> Condition:
    """An entry of the section `conditions`."""
    condition = Condition(data, place, compiler, may_name=False)
    inner = condition.inner
    if isinstance(inner, ListOf | MapOf) or (
        type(inner) is Constant and inner.value is data and type(data) is not bool
    ):
        names = describe_functions(compiler.version, "condition")
        hint = suggest(next(iter(data), "") if isinstance(data, dict) else "", names)
        compiler.problems.error(place, "a condition is defined as true, false or a function", hint)
        condition.inner = Constant(UNKNOWN)
    return condition


class Junction(Expression):
    """`and` or `or`. An unknown condition matters only if no other decides."""

    __slots__ = ("conditions", "decisive")

    def __init__(self, conditions: list[Condition], decisive: bool) -> None:
        self.conditions, self.decisive = conditions, decisive

    def evaluate(self, scope: Scope) -> Value:
        result: Value = not self.decisive
        for condition in self.conditions:
            value = condition.evaluate(scope)
            if value is self.decisive:
                return value
            if value is UNKNOWN:
                result = UNKNOWN
        return result


class Not(Expression):
    __slots__ = ("condition",)

    def __init__(self, condition: Condition) -> None:
        self.condition = condition

    def evaluate(self, scope: Scope) -> Value:
        value = self.condition.evaluate(scope)
        return UNKNOWN if value is UNKNOWN else not value


class If(Expression):
    __slots__ = ("condition", "otherwise", "per_item", "then")

    def __init__(self, condition: Condition, then: Expression, otherwise: Expression, per_item: bool) -> None:
        self.condition, self.then, self.otherwise = condition, then, otherwise
        self.per_item = per_item
        """The condition reads an item of a `map`, so either branch may be taken."""

    def evaluate(self, scope: Scope) -> Value:
        return self._branch(self.condition.evaluate(scope)).evaluate(scope)

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return (
            (self.then, self.otherwise) if self.per_item else (self._branch(evaluate(self.condition, scope)),)
        )

    def _branch(self, holds: Value) -> Expression:
        return Constant(UNKNOWN) if holds is UNKNOWN else self.then if holds else self.otherwise


@function("equals", since=SINCE, usage="condition", takes=a_list("[a, b]", 2, 2))
def equals(arguments: Value, scope: Scope) -> Value:
    """Whether two values are equal."""
    return arguments[0] == arguments[1]


@special_form("not", since=SINCE, usage="condition")
def not_(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """The opposite of a condition."""
    return Not(Condition(arguments, place / "not", compiler))


@special_form("and", since=SINCE, usage="condition")
def and_(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """Whether all the conditions hold."""
    return Junction(_several("and", arguments, place, compiler), decisive=False)


@special_form("or", since=SINCE, usage="condition")
def or_(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """Whether any of the conditions holds."""
    return Junction(_several("or", arguments, place, compiler), decisive=True)


def _several(name: str, arguments: Any, place: Place, compiler: Compiler) -> list[Condition]:
    if not isinstance(arguments, list) or len(arguments) < 2:
        raise TemplateError(
            f"{name} takes a list of at least two conditions", hint=f"write {{{name}: [a, b]}}"
        )
    return [Condition(item, place / name / index, compiler) for index, item in enumerate(arguments)]


@special_form("if", since=SINCE)
def if_(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """One of two values, by a condition. Only the chosen one makes dependencies."""
    lengths = (2, 3) if compiler.version >= "2021-04-16" else (3,)
    if not isinstance(arguments, list) or len(arguments) not in lengths:
        raise TemplateError("if takes a condition and two values", hint="write {if: [condition, then, else]}")
    inside, branch, placeholders = place / "if", compiler.for_branch(), compiler.placeholders
    before = placeholders and placeholders.uses
    condition = Condition(arguments[0], inside / 0, compiler)
    per_item = placeholders is not None and placeholders.uses != before
    otherwise = branch.compile(arguments[2], inside / 2) if len(arguments) == 3 else Constant(OMITTED)
    return If(condition, branch.compile(arguments[1], inside / 1), otherwise, per_item)
