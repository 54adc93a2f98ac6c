"""Reads what a user asks to see of the events."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import get_args

from stackroll.errors import Refused
from stackroll_schemas.events import TYPE_PREFIX, EventFilter, EventKind

_KINDS: tuple[str, ...] = get_args(EventKind)


def event_filter(resource: str | None = None, types: Iterable[str] = ()) -> EventFilter:
    """A type is `gate.opened`, `gate`, `*.failed`, or several with commas between."""
    patterns = [pattern.strip() for given in types for pattern in given.split(",")]
    kinds = frozenset(kind for pattern in patterns for kind in _matching(pattern))
    return EventFilter((resource or "").strip("/"), kinds)


def _matching(pattern: str) -> list[str]:
    wanted = pattern.removeprefix(TYPE_PREFIX)
    if found := [kind for kind in _KINDS if fnmatchcase(kind, wanted) or kind.startswith(f"{wanted}.")]:
        return found
    raise Refused(f"no type of event matches {pattern!r:.100}; the types are {', '.join(_KINDS)}")
