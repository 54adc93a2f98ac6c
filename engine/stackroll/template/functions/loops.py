"""Functions that make a value for each item of some lists."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

from stackroll.template.document import Discreet, Place, TemplateError
from stackroll.template.expressions import ITEM_BYTES, OMITTED, Expression, size_of
from stackroll.template.functions.placeholders import Placeholders
from stackroll.template.functions.registry import Compiler, a_map, expect, function, special_form
from stackroll.template.shapes import kind_of
from stackroll.template.versions import STACKROLL
from stackroll_schemas.values import UNKNOWN, Secret, Value, derive

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

_ROUND_BYTES = 8 * ITEM_BYTES
"""What one round of a loop counts for, however little it makes."""


@function("repeat", since="2015-04-30", takes=a_map("for_each", "template"))
def repeat(arguments: Value, scope: Scope) -> Value:
    """A copy of `template` for each combination of the items of `for_each`."""
    for_each, template = expect(arguments["for_each"], dict, "'for_each'"), arguments["template"]
    if not for_each:
        raise Discreet("'for_each' is empty")
    combine = scope.version < "2017-09-01" or expect(
        arguments.get("permutations", True), bool, "'permutations'"
    )
    kinds = (list, dict) if combine and scope.version >= "2016-10-14" else (list,)
    given = [items for items in for_each.values() if items is not None]
    for items in given:
        if not isinstance(items, kinds):
            raise Discreet(f"a value of 'for_each' must be a list, not {kind_of(items)}")
    if not combine:
        _require_one_length(given)
    if len(given) < len(for_each):
        return []
    rounds = prod(map(len, given)) if combine else len(given[0])
    scope.spend(rounds * (_ROUND_BYTES + len(given) * size_of(template, scope)))
    rows = product(*given) if combine else zip(*given, strict=True)
    return [_fill(template, list(zip(for_each, row, strict=True)), scope) for row in rows]


def _fill(template: Value, replacements: list[tuple[str, Value]], scope: Scope) -> Value:
    if isinstance(template, str):
        for key, item in replacements:  # One after another, so a later key is also found in an earlier item.
            if not isinstance(item, str):
                raise Discreet(f"an item must be text, not {kind_of(item)}", hint="put it in quotes")
            scope.spend(template.count(key) * len(item))
            template = template.replace(key, item)
    elif isinstance(template, list):
        return [_fill(part, replacements, scope) for part in template]
    elif isinstance(template, dict):
        return {
            _fill(key, replacements, scope): _fill(part, replacements, scope)
            for key, part in template.items()
        }
    return template


def _require_one_length(lists: Sequence[Any]) -> None:
    if len({len(items) for items in lists}) > 1:
        lengths = ", ".join(str(len(items)) for items in lists)
        raise Discreet(f"the lists must be of one length; they have {lengths} items")


class Map(Expression):
    __slots__ = ("lists", "place", "template", "weight")

    def __init__(self, template: Expression, weight: int, lists: list[Expression], place: Place) -> None:
        self.template, self.lists, self.place = template, lists, place
        self.weight = weight
        """Of the template as it is written, which each round goes through."""

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return (self.template, *self.lists)

    def evaluate(self, scope: Scope) -> Value:
        given = [items.evaluate(scope) for items in self.lists]
        try:
            known = [_items(items) for items in given if items is not UNKNOWN]
            _require_one_length(known)
            scope.spend((len(known[0]) if known else 1) * (_ROUND_BYTES + self.weight))
        except TemplateError as error:
            return scope.recover(type(error)(f"map: {error.message}", self.place, error.hint))
        if len(known) < len(given):
            if scope.forgiving:  # For the problems that show without any item.
                self._apply([[UNKNOWN] * len(given)], scope)
            return UNKNOWN
        made = self._apply(zip(*known, strict=True), scope)
        return derive(made, given) if any(type(items) is Secret for items in given) else made

    def _apply(self, rows: Iterable[Sequence[Value]], scope: Scope) -> list[Value]:
        outer, made = scope.items, []
        try:
            for scope.items in rows:
                if (value := self.template.evaluate(scope)) is not OMITTED:
                    made.append(value)
        finally:
            scope.items = outer
        return made


def _items(value: Value) -> list[Value]:
    if type(value) is Secret:
        return [value.part(item) for item in _items(value.value)]
    return [] if value is None or value is OMITTED else expect(value, list, "each argument after the first")


@special_form("map", since=STACKROLL)
def map_(arguments: Any, place: Place, compiler: Compiler) -> Expression:
    """The first argument once for each position of the lists after it, whose items are $1, $2, ..."""
    if not isinstance(arguments, list) or len(arguments) < 2:
        raise TemplateError("map takes a value and at least one list", hint="write {map: ['$1:80', [a, b]]}")
    inside = place / "map"
    lists = [compiler.compile(items, inside / index) for index, items in enumerate(arguments[1:], 1)]
    template = replace(compiler, placeholders=Placeholders(len(lists))).compile(arguments[0], inside / 0)
    return Map(template, len(str(arguments[0])), lists, place)
