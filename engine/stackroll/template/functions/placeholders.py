"""`$1`, `$2` and so on, in the first argument of `map`.

Only text that is written there is searched, so a password or a script with `$1` in it stays as it is.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from stackroll.template.document import Place, TemplateError
from stackroll.template.expressions import OMITTED, Call, Constant, Expression, ListOf, Operation
from stackroll_schemas.values import UNKNOWN, Value

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

_PLACEHOLDER = re.compile(r"(\$\$?[1-9][0-9]{0,8})")


def as_text(value: Value) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True)
    return "" if value is None else str(value)


_TEXT = Operation("map", lambda parts, scope: "".join(map(as_text, parts)))


class Item(Expression):
    __slots__ = ("index",)

    def __init__(self, index: int) -> None:
        self.index = index

    def evaluate(self, scope: Scope) -> Value:
        return UNKNOWN if scope.items is None else scope.items[self.index]


class Keyed(Expression):
    """A map with placeholders in its keys."""

    __slots__ = ("keys", "place", "values")

    def __init__(self, keys: list[Expression], values: list[Expression], place: Place) -> None:
        self.keys, self.values, self.place = keys, values, place

    def evaluate(self, scope: Scope) -> Value:
        keys = [key.evaluate(scope) for key in self.keys]
        values = [value.evaluate(scope) for value in self.values]
        pairs = [[key, value] for key, value in zip(keys, values, strict=True) if value is not OMITTED]
        if all(type(key) is str for key in keys):
            return dict(pairs)
        return Call(_PAIRS, Constant(pairs), self.place).evaluate(scope)  # A secret key hides all of it.

    def parts(self, scope: Scope) -> Iterable[Expression]:
        return self.values


_PAIRS = Operation("map", lambda pairs, scope: {as_text(key): value for key, value in pairs})


class Placeholders:
    def __init__(self, lists: int) -> None:
        self._lists = lists
        self.uses = 0
        """How many have been compiled so far."""

    def in_text(self, text: str, place: Place) -> Expression:
        pieces = _PLACEHOLDER.split(text)
        if len(pieces) == 1:
            return Constant(text)
        parts = [
            self._item(piece, place) if i % 2 else Constant(piece) for i, piece in enumerate(pieces) if piece
        ]
        return parts[0] if len(parts) == 1 else Call(_TEXT, ListOf(parts), place)

    def in_keys(self, entries: dict[str, Expression], place: Place) -> Expression | None:
        if not any(map(_PLACEHOLDER.search, entries)):
            return None
        return Keyed([self.in_text(key, place.key(key)) for key in entries], list(entries.values()), place)

    def _item(self, written: str, place: Place) -> Expression:
        if written.startswith("$$"):
            return Constant(written[1:])
        if (number := int(written[1:])) > self._lists:
            hint = f"write ${written} for the text {written}"
            raise TemplateError(f"map: there is no list for {written}; it has {self._lists}", place, hint)
        self.uses += 1
        return Item(number - 1)
