"""Template values: JSON, in which any part may be a `Secret` or, in a plan, `UNKNOWN`.

Values are shared freely and never changed in place.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Final, TypeAlias

Value: TypeAlias = Any
MASK: Final = "******"


class Secret:
    """A value that must not be shown. It prints as a mask and no serialiser knows it, so leaks fail closed.

    `origins` holds the text of the secrets that it was derived from: a script that is given a
    connection string may print the password alone.
    """

    __slots__ = ("origins", "value")

    def __init__(self, value: Value, origins: Iterable[str] = ()) -> None:
        self.value = value
        self.origins = frozenset(origins)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and bool(self.value == other.value)

    def __repr__(self) -> str:
        return MASK

    def part(self, value: Value) -> "Secret":
        return Secret(value, self.origins)


class Unknown:
    """Stands for what will be known only once a resource has been made."""

    def __repr__(self) -> str:
        return "(known later)"


UNKNOWN: Final = Unknown()

HAS_SECRET: Final = 1
HAS_UNKNOWN: Final = 2
_UNMARKED: Final = frozenset({str, int, float, bool, type(None)})


def marks(value: Value) -> int:
    """Which of HAS_SECRET and HAS_UNKNOWN apply anywhere inside a value."""
    kind = type(value)
    if kind is dict or kind is list:
        found = 0
        for item in value.values() if kind is dict else value:
            if type(item) not in _UNMARKED:
                found |= marks(item)
        return found
    if kind is Secret:
        return HAS_SECRET | marks(value.value)
    return HAS_UNKNOWN if value is UNKNOWN else 0


def is_unknown(value: Value) -> bool:
    return bool(marks(value) & HAS_UNKNOWN)


def map_leaves(value: Value, convert: Callable[[Value], Value]) -> Value:
    """Rebuild a value with `convert` applied to everything but its maps and lists."""
    if type(value) is dict:
        return {key: map_leaves(item, convert) for key, item in value.items()}
    if type(value) is list:
        return [map_leaves(item, convert) for item in value]
    return convert(value)


def leaves(value: Value) -> Iterator[Value]:
    if type(value) is dict or type(value) is list:
        for item in value.values() if type(value) is dict else value:
            yield from leaves(item)
    else:
        yield value


def reveal(value: Value) -> Value:
    if not marks(value) & HAS_SECRET:
        return value
    return map_leaves(value, lambda leaf: reveal(leaf.value) if type(leaf) is Secret else leaf)


def mask(value: Value) -> Value:
    """Plain JSON that is safe to show to anyone."""
    if not marks(value):
        return value
    return map_leaves(
        value, lambda leaf: repr(UNKNOWN) if is_unknown(leaf) else MASK if marks(leaf) else leaf
    )


def secret_texts(value: Value) -> set[str]:
    """The text that would give away a secret inside this value."""
    texts: set[str] = set()
    for leaf in leaves(value):
        if type(leaf) is Secret:
            texts |= leaf.origins
            texts.update(str(part) for part in leaves(reveal(leaf)) if part is not None)
    # A secret read from a file ends in a newline, which a shell drops.
    return {form for text in texts for form in (text, text.strip()) if text.strip()}


def derive(result: Value, sources: Value) -> Secret:
    """Mark a result as computed from the secrets in `sources`."""
    return Secret(result, secret_texts(sources))


def written_forms(secrets: Collection[str]) -> set[str]:
    """Each secret as it is, and as Python or JSON would quote it."""
    return {
        form
        for secret in secrets
        for quoted in (repr(secret), json.dumps(secret), json.dumps(secret, ensure_ascii=False))
        for form in (secret, quoted[1:-1])
    }


def redact(text: str, secrets: Collection[str]) -> str:
    """Mask each secret in a message."""
    for form in sorted(written_forms(secrets), key=len, reverse=True):
        text = text.replace(form, MASK)
    return text


def conceal(value: Value, secrets: Collection[str]) -> Value:
    """Mark as secret each part of a value that repeats one of the secrets."""

    forms = written_forms(secrets)

    def repeats(text: str) -> bool:
        return any(form in text for form in forms)

    def marked(part: Value) -> Value:
        if type(part) is dict and not any(map(repeats, part)):
            return {key: marked(item) for key, item in part.items()}
        if type(part) is list:
            return list(map(marked, part))
        if type(part) is dict or (isinstance(part, str | int | float) and repeats(str(part))):
            return Secret(part, secrets)
        return part

    return marked(value)


def same(left: Value, right: Value) -> bool:
    """Equality as JSON has it, where 1, 1.0 and true all differ. Nothing is the same as UNKNOWN."""
    kind = type(left)
    if kind is not type(right):
        return False
    if kind is dict:
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if kind is list:
        return len(left) == len(right) and all(map(same, left, right))
    if kind is Secret:
        return same(left.value, right.value)
    return left is not UNKNOWN and bool(left == right)
