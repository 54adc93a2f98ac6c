"""Following a path of keys into a value."""

from collections.abc import Sequence
from contextlib import suppress

from stackroll_schemas.values import UNKNOWN, Secret, Value

_ABSENT = object()


def dig(value: Value, path: Sequence[Value], missing: Value = None) -> Value:
    for index, key in enumerate(path):
        if type(value) is Secret:
            return value.part(dig(value.value, path[index:], missing))
        if value is UNKNOWN:
            return UNKNOWN
        if type(value) is dict:
            value = value.get(key, _ABSENT) if type(key) is str else _ABSENT  # As in JSON, keys are text.
        elif isinstance(value, list | str) and type(key) is int and -len(value) <= key < len(value):
            value = value[key]
        else:
            return missing
        if value is _ABSENT:
            return missing
    return value


def dig_loosely(value: Value, path: Sequence[Value], missing: Value) -> Value:
    """As `dig`, but a list's index may also be written as text."""
    for key in path:
        if isinstance(key, str) and isinstance(_unwrapped(value), list | str):
            with suppress(ValueError):
                key = int(key)
        value = dig(value, (key,), _ABSENT)
        if _unwrapped(value) is _ABSENT:
            return missing
    return value


def _unwrapped(value: Value) -> Value:
    """An item of a secret list may be a secret in its own right."""
    return _unwrapped(value.value) if type(value) is Secret else value
