"""Conditions, and the function `if`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from stackroll.template.document import Place, TemplateError
from stackroll.template.expressions import OMITTED, Constant, Expression
from stackroll.template.functions.registry import Compiler, special_form
from stackroll.template.shapes import kind_of
from stackroll_schemas.values import UNKNOWN, Value, reveal

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

SINCE = "2016-10-14"


class Condition(Expression):
    """Gives true, false or UNKNOWN. Which way a template went is no secret: its resources show it."""

    __slots__ = ("inner", "place")

    def __init__(self, data: Any, place: Place, compiler: Compiler) -> None:
        self.inner = Compiler(compiler.version, compiler.problems, "condition").compile(data, place)
        self.place = place

    def evaluate(self, scope: Scope) -> Value:
        if type(self.inner) is Constant and isinstance(self.inner.value, str):
            return scope.condition(self.inner.value, self.place)
        value = reveal(self.inner.evaluate(scope))
        if value is not UNKNOWN and not isinstance(value, bool):
            raise TemplateError(f"a condition must be true or false, not {kind_of(value)}", self.place)
        return value


class If(Expression):
    __slots__ = ("condition", "otherwise", "then")

    def __init__(self, condition: Condition, then: Expression, otherwise: Expression) -> None:
        self.condition, self.then, self.otherwise = condition, then, otherwise

    def evaluate(self, scope: Scope) -> Value:
        return self._branch(scope).evaluate(scope)

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return (self._branch(scope),)

    def _branch(self, scope: Scope) -> Expression:
        holds = self.condition.evaluate(scope)
        return Constant(UNKNOWN) if holds is UNKNOWN else self.then if holds else self.otherwise


@special_form("if", since=SINCE)
def if_(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """One of two values, by a condition. Only the chosen one makes dependencies."""
    lengths = (2, 3) if compiler.version >= "2021-04-16" else (3,)
    if not isinstance(arguments, list) or len(arguments) not in lengths:
        raise TemplateError("if takes a condition and two values", hint="write {if: [condition, then, else]}")
    inside = place / "if"
    otherwise = compiler.compile(arguments[2], inside / 2) if len(arguments) == 3 else Constant(OMITTED)
    return If(
        Condition(arguments[0], inside / 0, compiler), compiler.compile(arguments[1], inside / 1), otherwise
    )
