"""Functions that make text."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode, urlunsplit

from stackroll.errors import suggest
from stackroll.template.document import Discreet, TemplateError
from stackroll.template.expressions import ITEM_BYTES
from stackroll.template.functions.placeholders import as_text
from stackroll.template.functions.registry import a_list, a_map, expect, function
from stackroll.template.shapes import kind_of
from stackroll_schemas.values import Value

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

_STRUCTURES_SINCE = "2015-10-15"
"""From this version, a map or a list in text becomes JSON."""

_DIGESTS = sorted(name for name in hashlib.algorithms_available if not name.startswith("shake"))
_URL_TEXTS = ("scheme", "username", "password", "host", "path", "fragment")
_REPLACEMENT = a_map("template", "params")
_SEARCH_SPEED = 64
"""How much cheaper it is to search text than to make a value."""


@function("list_join", takes=a_list("[',', [a, b]]", 2, 2))
@function("list_join", since=_STRUCTURES_SINCE, takes=a_list("[',', [a, b], [c]]", 2))
def list_join(arguments: Value, scope: Scope) -> Value:
    """Joins the items of lists with a separator."""
    separator, texts = expect(arguments[0], str, "the separator"), []
    for items in arguments[1:]:
        empty = items is None or (not items and scope.version >= _STRUCTURES_SINCE)
        for item in () if empty else expect(items, list, "what is joined"):
            if isinstance(item, int | float):
                raise Discreet(f"an item must be text, not {kind_of(item)}", hint="put it in quotes")
            texts.append(item if type(item) is str else _as_text(item, scope))
    scope.spend(len(separator) * len(texts))
    return separator.join(texts)


@function("str_replace", takes=_REPLACEMENT)
def str_replace(arguments: Value, scope: Scope) -> Value:
    """Replaces each key of `params` in `template` with its value."""
    return replace_keys(arguments["template"], arguments["params"], scope)[0]


@function("str_replace_strict", since="2017-02-24", takes=_REPLACEMENT)
def str_replace_strict(arguments: Value, scope: Scope) -> Value:
    """As str_replace, but each key must be in the template."""
    text, unused = replace_keys(arguments["template"], arguments["params"], scope)
    if unused:
        raise TemplateError(f"the template does not hold {', '.join(map(repr, unused)):.200}")
    return text


@function("str_replace_vstrict", since="2017-09-01", takes=_REPLACEMENT)
def str_replace_vstrict(arguments: Value, scope: Scope) -> Value:
    """As str_replace_strict, but no value may be empty."""
    for key, value in expect(arguments["params"], dict, "'params'").items():
        if value in (None, "", [], {}):
            raise TemplateError(f"the value of {key!r} is empty")
    return str_replace_strict(arguments, scope)


def replace_keys(template: Value, params: Value, scope: Scope) -> tuple[str, list[str]]:
    """The text, and the keys that were not in it."""
    if "" in expect(params, dict, "'params'"):
        raise Discreet("a key of 'params' is empty")
    # The longest key goes first, and what has been put in is never searched again: it sits at odd indexes.
    pieces, unused = [expect(template, str, "'template'")], []
    for key in sorted(params, key=lambda key: (-len(key), key)):
        text, found = _as_text(params[key], scope), template.count(key)
        scope.spend(len(template) // _SEARCH_SPEED + found * (len(text) + ITEM_BYTES))
        before = pieces
        if found:
            scope.spend(len(before) * ITEM_BYTES)
            pieces = []
            for index, piece in enumerate(before):
                if index % 2 or key not in piece:
                    pieces.append(piece)
                else:
                    pieces += [part for kept in piece.split(key) for part in (text, kept)][1:]
        if len(pieces) == len(before):
            unused.append(key)
    return "".join(pieces), unused


@function("str_split", since="2015-10-15", takes=a_list("[',', text] or [',', text, index]", 2))
def str_split(arguments: Value, scope: Scope) -> Value:
    """Splits text at a separator, into a list or one item of it."""
    separator, text, *index = arguments
    if text is None:
        return None
    if separator is not None and not expect(separator, str, "the separator"):
        raise Discreet("the separator is empty")
    parts = expect(text, str, "what is split").split(separator)
    if not index or index[0] is None:
        return parts
    try:
        return parts[int(index[0])]
    except (TypeError, ValueError, IndexError):
        raise TemplateError(f"the index must be from 0 to {len(parts) - 1}, not {index[0]!r:.80}") from None


@function("digest", since="2015-04-30", takes=a_list("[sha256, text]", 2, 2))
def digest(arguments: Value, scope: Scope) -> Value:
    """The hexadecimal hash of a text."""
    algorithm = expect(arguments[0], str, "the algorithm").lower()
    text = expect(arguments[1], str, "what is hashed")
    # Heat hashes Latin-1 and fails on any other text, so UTF-8 for that changes no hash of Heat's.
    data = text.encode("latin-1" if max(text, default="") <= "\xff" else "utf-8")
    if algorithm in _DIGESTS:
        with suppress(ValueError):  # OpenSSL lists some that it does not load.
            return hashlib.new(algorithm, data, usedforsecurity=False).hexdigest()
    raise TemplateError(f"unknown algorithm {algorithm!r}", hint=suggest(algorithm, _DIGESTS))


@function("make_url", since="2017-09-01", takes=a_map(optional=(*_URL_TEXTS, "port", "query")))
def make_url(arguments: Value, scope: Scope) -> Value:
    """A URL from its parts, each escaped as it needs."""
    scheme, user, password, host, path, fragment = (
        expect(arguments.get(name, ""), str, repr(name)) for name in _URL_TEXTS
    )
    if ":" in scheme:
        raise Discreet("'scheme' cannot hold a colon")
    login = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
    host = quote(host[1:-1] if host.startswith("[") and host.endswith("]") else host, safe=":")
    location = (f"{login}@" if login else "") + (f"[{host}]" if ":" in host else host)
    if "port" in arguments:
        location += f":{_port(arguments['port'])}"
    query = urlencode(expect(arguments.get("query", {}), dict, "'query'"), safe="/")
    return urlunsplit((scheme, location, quote(path), query, quote(fragment)))


def _port(port: Value) -> Value:
    with suppress(ValueError):
        if 0 < int(str(port)) < 1 << 16:
            return port
    raise TemplateError(f"'port' must be a number from 1 to 65535, not {port!r:.80}")


def _as_text(value: Value, scope: Scope) -> str:
    if isinstance(value, dict | list) and scope.version < _STRUCTURES_SINCE:
        raise Discreet(f"{kind_of(value)} becomes text only from version {_STRUCTURES_SINCE}")
    return as_text(value)
