"""Functions that make text."""

from __future__ import annotations

import hashlib
import json
from typing import TYPE_CHECKING

from stackroll.errors import suggest
from stackroll.template.document import TemplateError
from stackroll.template.functions.registry import expect, function
from stackroll.template.shapes import kind_of
from stackroll_schemas.values import Value

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

_STRUCTURES_SINCE = "2015-10-15"
"""From this version, a map or a list in text becomes JSON."""

_DIGESTS = sorted(name for name in hashlib.algorithms_guaranteed if not name.startswith("shake"))


@function("list_join", since="2014-10-16")
def list_join(arguments: Value, scope: Scope) -> Value:
    """Joins the items of one or more lists with a separator."""
    several = scope.version >= _STRUCTURES_SINCE
    if not isinstance(arguments, list) or len(arguments) < 2 or (len(arguments) > 2 and not several):
        raise TemplateError("expected a separator and a list", hint="write {list_join: [',', [a, b]]}")
    separator, texts = expect(arguments[0], str, "the separator"), []
    for items in arguments[1:]:
        for item in expect(items or [], list, "what is joined"):
            if isinstance(item, int | float):
                raise TemplateError(f"an item must be text, not {kind_of(item)}", hint="put it in quotes")
            texts.append(item if type(item) is str else _as_text(item, scope))
    return separator.join(texts)


@function("str_replace")
def str_replace(arguments: Value, scope: Scope) -> Value:
    """Replaces each key of `params` in `template` with its value."""
    if not isinstance(arguments, dict) or not {"template", "params"} <= arguments.keys():
        raise TemplateError("expected a map with 'template' and 'params'")
    params = expect(arguments["params"], dict, "'params'")
    if "" in params:
        raise TemplateError("a key of 'params' is empty")
    # The longest key goes first, and what has been put in is never searched again: it sits at odd indexes.
    pieces = [expect(arguments["template"], str, "'template'")]
    for key in sorted(params, key=lambda key: (-len(key), key)):
        text, before, pieces = _as_text(params[key], scope), pieces, []
        for index, piece in enumerate(before):
            if index % 2 or key not in piece:
                pieces.append(piece)
            else:
                pieces += [part for kept in piece.split(key) for part in (text, kept)][1:]
    return "".join(pieces)


@function("digest", since="2015-04-30")
def digest(arguments: Value, scope: Scope) -> Value:
    """The hexadecimal hash of a text."""
    if not isinstance(arguments, list) or len(arguments) != 2:
        raise TemplateError("expected an algorithm and a text", hint="write {digest: [sha256, text]}")
    algorithm = expect(arguments[0], str, "the algorithm").lower()
    if algorithm not in _DIGESTS:
        raise TemplateError(f"unknown algorithm {algorithm!r}", hint=suggest(algorithm, _DIGESTS))
    return hashlib.new(algorithm, expect(arguments[1], str, "what is hashed").encode()).hexdigest()


def _as_text(value: Value, scope: Scope) -> str:
    if not isinstance(value, dict | list):
        return "" if value is None else str(value)
    if scope.version < _STRUCTURES_SINCE:
        raise TemplateError(f"{kind_of(value)} becomes text only from version {_STRUCTURES_SINCE}")
    return json.dumps(value, sort_keys=True)
