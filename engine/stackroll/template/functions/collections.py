"""Functions of lists and maps."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from stackroll.errors import suggest
from stackroll.template.document import TemplateError
from stackroll.template.functions.registry import a_list, expect, function
from stackroll.template.versions import STACKROLL
from stackroll_schemas.values import Value

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

_LISTS = a_list("[[a, b], [c]]")
_SEARCH = a_list("[item, [a, b]]", 2, 2)


@function("list_concat", since="2017-09-01", takes=_LISTS, rearranges=True)
@function("concat_list", since=STACKROLL, takes=_LISTS, rearranges=True)
def list_concat(arguments: Value, scope: Scope) -> Value:
    """The items of several lists, in one."""
    return [item for items in arguments if items is not None for item in expect(items, list, "each argument")]


@function("list_concat_unique", since="2017-09-01", takes=_LISTS)
def list_concat_unique(arguments: Value, scope: Scope) -> Value:
    """The items of several lists, each only once."""
    first: dict[Hashable, Value] = {}
    for item in list_concat(arguments, scope):
        first.setdefault(_frozen(item), item)
    return list(first.values())


@function("filter", since="2017-02-24", takes=a_list("[[unwanted], [a, unwanted]]", 2, 2))
def filter_(arguments: Value, scope: Scope) -> Value:
    """The second list without the items of the first."""
    unwanted, items = arguments
    if not items:
        return items
    dropped = set(map(_frozen, expect(unwanted or [], list, "the first argument")))
    return [item for item in expect(items, list, "the second argument") if _frozen(item) not in dropped]


@function("contains", since="2017-09-01", takes=_SEARCH)
@function("contains", since="2017-09-01", takes=_SEARCH, usage="condition")
def contains(arguments: Value, scope: Scope) -> Value:
    """Whether a value is in a list."""
    item, within = arguments
    if isinstance(item, str) and isinstance(within, str):  # Templates for Heat search text this way.
        return item in within
    return item in expect(within, list, "the second argument")


@function("map_merge", since="2016-04-08", takes=a_list("[{a: 1}, {b: 2}]"), rearranges=True)
def map_merge(arguments: Value, scope: Scope) -> Value:
    """The entries of several maps, in one. A later entry replaces an earlier one."""
    return {key: item for entries in arguments for key, item in _entries(entries, "each argument").items()}


@function("map_replace", since="2016-10-14", takes=a_list("[map, {keys: {a: b}, values: {c: d}}]", 2, 2))
def map_replace(arguments: Value, scope: Scope) -> Value:
    """A map with some of its keys and values replaced."""
    original, changes = (_entries(argument, "each argument") for argument in arguments)
    for name in changes:
        if name not in ("keys", "values"):
            raise TemplateError(f"it cannot replace {name!r}", hint=suggest(name, ("keys", "values")))
    keys, values = (_entries(changes.get(name), repr(name)) for name in ("keys", "values"))
    replaced: dict[str, Value] = {}
    for old, item in original.items():
        new = old if keys.get(old) is None else _as_key(keys[old])
        if new != old and (new in original or new in replaced):
            raise TemplateError(f"{old!r} cannot become {new!r}, which is a key already")
        replaced[new] = values.get(item, item) if isinstance(item, str) else item
    return replaced


def _as_key(value: Value) -> str:
    return json.dumps(value) if isinstance(value, int | float) else expect(value, str, "a new key")


def _entries(value: Value, what: str) -> dict[str, Any]:
    return {} if value is None else expect(value, dict, what)


def _frozen(value: Value) -> Hashable:
    """Equal for values that are equal, so that a search need not compare every pair."""
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
