"""Compiled template values. Whatever has no function in it is one `Constant`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from stackroll.template.document import Place, TemplateError
from stackroll_schemas.values import HAS_UNKNOWN, UNKNOWN, Value, derive, marks, reveal

if TYPE_CHECKING:
    from stackroll.template.scope import Scope


class _Omitted:
    pass


OMITTED = _Omitted()
"""The value of an `if` without an else: the map or list around it drops the entry."""


class Expression(ABC):
    __slots__ = ()

    @abstractmethod
    def evaluate(self, scope: Scope) -> Value: ...

    def parts(self, scope: Scope) -> Iterable[Expression]:
        """The expressions inside this one that count in this scope."""
        return ()

    def walk(self, scope: Scope) -> Iterator[Expression]:
        pending: list[Expression] = [self]
        while pending:
            yield (expression := pending.pop())
            pending += expression.parts(scope)


class Constant(Expression):
    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value

    def evaluate(self, scope: Scope) -> Value:
        return self.value


NULL = Constant(None)


class ListOf(Expression):
    __slots__ = ("items",)

    def __init__(self, items: list[Expression]) -> None:
        self.items = items

    def evaluate(self, scope: Scope) -> Value:
        return [value for item in self.items if (value := item.evaluate(scope)) is not OMITTED]

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return self.items


class MapOf(Expression):
    __slots__ = ("items",)

    def __init__(self, items: dict[str, Expression]) -> None:
        self.items = items

    def evaluate(self, scope: Scope) -> Value:
        return {
            key: value for key, item in self.items.items() if (value := item.evaluate(scope)) is not OMITTED
        }

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return self.items.values()


class Call(Expression):
    """A function of its arguments alone. Secrets and unknown values are dealt with here, once for all."""

    __slots__ = ("apply", "arguments", "name", "place")

    def __init__(
        self, name: str, apply: Callable[[Value, Scope], Value], arguments: Expression, place: Place
    ) -> None:
        self.name, self.apply, self.arguments, self.place = name, apply, arguments, place

    def evaluate(self, scope: Scope) -> Value:
        arguments = self.arguments.evaluate(scope)
        found = marks(arguments)
        if found & HAS_UNKNOWN:
            return UNKNOWN
        try:
            if found:
                return derive(self.apply(reveal(arguments), scope), arguments)
            return self.apply(arguments, scope)
        except TemplateError as error:
            if found:  # A message may quote any part of the arguments, changed in any way.
                message = (
                    f"{self.name}: the arguments are wrong; the reason is withheld as they hold a secret"
                )
                raise TemplateError(message, self.place) from None
            raise TemplateError(f"{self.name}: {error.message}", self.place, error.hint) from None

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return (self.arguments,)


def evaluate(expression: Expression, scope: Scope) -> Value:
    """Evaluate where nothing is around the expression to drop an omitted value."""
    value = expression.evaluate(scope)
    return None if value is OMITTED else value
