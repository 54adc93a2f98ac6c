"""Compiled template values. Whatever has no function in it is one `Constant`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stackroll.template.document import Discreet, Place, TemplateError
from stackroll_schemas.values import HAS_UNKNOWN, UNKNOWN, Secret, Value, derive, marks, reveal

if TYPE_CHECKING:
    from stackroll.template.scope import Scope


class _Omitted:
    pass


OMITTED = _Omitted()
"""The value of an `if` without an else: the map or list around it drops the entry."""


ITEM_BYTES = 8
"""What each part of a value counts for, besides its text."""


class Exhausted(Discreet):
    """A value is past a limit, so nothing more of it is evaluated."""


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


class Positional(ListOf):
    """A function's arguments. An omitted one is null, so that the others keep their meaning."""

    __slots__ = ()

    def evaluate(self, scope: Scope) -> Value:
        return [None if (value := item.evaluate(scope)) is OMITTED else value for item in self.items]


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


class Failure(Expression):
    """A wrong function in a branch, which is a problem only if the branch is taken."""

    __slots__ = ("error", "place")

    def __init__(self, error: TemplateError, place: Place) -> None:
        self.error, self.place = error, place

    def evaluate(self, scope: Scope) -> Value:
        return scope.recover(
            TemplateError(self.error.message, self.error.place or self.place, self.error.hint)
        )


@dataclass(frozen=True, slots=True)
class Operation:
    """A function of its arguments alone."""

    name: str
    apply: Callable[[Value, Scope], Value]
    takes: Callable[[Value, Scope], None] | None = None
    """Checks the outline of the arguments, whose parts may still be secret or unknown."""
    rearranges: bool = False
    """It only moves the items of the lists or maps that it is given, so each keeps its own marks."""


class Call(Expression):
    """Secrets, unknown values and limits are dealt with here, once for all functions."""

    __slots__ = ("arguments", "operation", "place")

    def __init__(self, operation: Operation, arguments: Expression, place: Place) -> None:
        self.operation, self.place = operation, place
        self.arguments = Positional(arguments.items) if type(arguments) is ListOf else arguments

    def evaluate(self, scope: Scope) -> Value:
        arguments = self.arguments.evaluate(scope)
        try:
            return self._apply(None if arguments is OMITTED else arguments, scope)
        except TemplateError as error:
            return scope.recover(
                type(error)(f"{self.operation.name}: {error.message}", self.place, error.hint)
            )

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return (self.arguments,)

    def _apply(self, arguments: Value, scope: Scope) -> Value:
        operation = self.operation
        scope.spend(size_of(arguments, scope))
        found = marks(arguments)
        if operation.takes and arguments is not UNKNOWN and type(arguments) is not Secret:
            operation.takes(arguments, scope)
        if not found or (operation.rearranges and _only_items_are_marked(arguments)):
            return operation.apply(arguments, scope)
        if found & HAS_UNKNOWN:
            return UNKNOWN
        try:
            plain = reveal(arguments)
            if operation.takes:
                operation.takes(plain, scope)
            return derive(operation.apply(plain, scope), arguments)
        except Discreet:
            raise
        except TemplateError:  # A message may quote any part of the arguments, changed in any way.
            raise TemplateError(
                "the arguments are wrong; the reason is withheld as they hold a secret"
            ) from None


def _only_items_are_marked(arguments: Value) -> bool:
    return type(arguments) is list and not any(part is UNKNOWN or type(part) is Secret for part in arguments)


def size_of(value: Value, scope: Scope) -> int:
    """About its bytes as JSON. Shared parts can make that vast, so counting stops at the limit."""
    if type(value) is str:
        return ITEM_BYTES + len(value)
    limits, size, level = scope.definition.limits, ITEM_BYTES, [value]
    for _ in range(limits.max_value_depth):
        below: list[Value] = []
        for item in level:
            while (kind := type(item)) is Secret:
                item = item.value
            if kind is str:
                size += len(item)
            elif kind is list or kind is dict:
                size += ITEM_BYTES * len(item) + (sum(map(len, item)) if kind is dict else 0)
                if size > limits.max_function_bytes:
                    return size
                below += item.values() if kind is dict else item
        if not below:
            return size
        level = below
    raise Exhausted(f"maps and lists nest deeper than the limit max_value_depth ({limits.max_value_depth})")


def evaluate(expression: Expression, scope: Scope) -> Value:
    """Evaluate a whole value: nothing is around it to drop an omitted one, and it has its own limits."""
    if type(expression) is Constant:
        return expression.value
    limits = scope.definition.limits
    outer, scope.allowance = scope.allowance, limits.max_function_bytes
    try:
        value = expression.evaluate(scope)
    finally:
        scope.allowance = outer
    if size_of(value, scope) > limits.max_value_bytes:
        raise Exhausted(f"the value is larger than the limit max_value_bytes ({limits.max_value_bytes})")
    return None if value is OMITTED else value
