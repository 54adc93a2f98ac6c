"""Where an object carries the idempotency key, so that a retry finds what an earlier attempt made.

A mark goes into the request that creates the object: one that is added afterwards could be lost.
"""

import hashlib
import re
from abc import ABC, abstractmethod
from typing import Any

from stackroll_workers.openstack.client import Json
from stackroll_workers.resource_type import Context

_LABEL = "stackroll"


def default_name(ctx: Context, limit: int = 255) -> str:
    """Made of the stack's name, the resource's and a part that is unique to the incarnation, as in Heat."""
    unique = hashlib.sha256(ctx.key.encode()).hexdigest()[:12]
    readable = re.sub(r"[^A-Za-z0-9_-]", "-", f"{ctx.task.stack}-{ctx.task.path}")
    return f"{readable[: limit - len(unique) - 1]}-{unique}"


def mark_of(key: str) -> str:
    return f"{_LABEL}:{key}"


def is_of_stack(mark: str, ctx: Context) -> bool:
    """A key is its stack's id, with a serial number in place of the zeros at the end."""
    return mark.startswith(mark_of(ctx.task.stack_id.rstrip("0")))


def is_mark(tag: str) -> bool:
    return tag.startswith(f"{_LABEL}:")


class Mark(ABC):
    def __init__(self, field: str) -> None:
        self.field = field

    @abstractmethod
    def added(self, value: Any, key: str) -> Any:
        """The field's value, which may be None, with the mark."""

    @abstractmethod
    def removed(self, value: Any) -> Any:
        """The field's value as the template gave it."""

    @abstractmethod
    def query(self, value: Any, key: str) -> Json:
        """Narrows a listing. A service may ignore a filter, so `is_on` has the last word."""

    @abstractmethod
    def is_on(self, found: Json, key: str) -> bool: ...


class InTags(Mark):
    def added(self, value: Any, key: str) -> Any:
        return [*(value or ()), mark_of(key)]

    def removed(self, value: Any) -> Any:
        return [tag for tag in value if not is_mark(tag)]

    def query(self, value: Any, key: str) -> Json:
        return {self.field: mark_of(key)}

    def is_on(self, found: Json, key: str) -> bool:
        return mark_of(key) in (found.get(self.field) or ())


class InMap(Mark):
    def added(self, value: Any, key: str) -> Any:
        return {**(value or {}), _LABEL: key}

    def removed(self, value: Any) -> Any:
        return {name: item for name, item in value.items() if name != _LABEL and not is_mark(name)}

    def query(self, value: Any, key: str) -> Json:
        return {self.field: repr({_LABEL: key})}  # Cinder reads it as a Python literal.

    def is_on(self, found: Json, key: str) -> bool:
        return bool((found.get(self.field) or {}).get(_LABEL) == key)


class InText(Mark):
    """At the end of a description or a name, of which it takes 49 characters."""

    def added(self, value: Any, key: str) -> Any:
        return f"{value} [{mark_of(key)}]" if value else f"[{mark_of(key)}]"

    def removed(self, value: Any) -> Any:
        return re.sub(rf" ?\[{_LABEL}:[^\]]*\]$", "", value)

    def query(self, value: Any, key: str) -> Json:
        return {self.field: self.added(value, key)}

    def is_on(self, found: Json, key: str) -> bool:
        return str(found.get(self.field)).endswith(f"[{mark_of(key)}]")
