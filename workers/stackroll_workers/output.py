"""Keeping the end of what a program printed. The core masks it, since only it knows every secret."""

import re
from collections.abc import Set
from typing import Any, ClassVar

from stackroll_workers.resource_type import PermanentError

REASON_BYTES = 2000
"""How much of it goes into a reason."""
CUT = re.compile(r"\[\d{1,20} bytes left out\] ")
"""What follows it may be the end of a secret."""
_INSIDE_A_CHARACTER = bytes(range(0x80, 0xC0))


class RunsScripts:
    """Mixed into a type whose reasons and attributes quote a program, which may have found any secret."""

    log_attributes: ClassVar[Set[str]] = frozenset()
    """Those in which a secret is masked. Any other that has one becomes a secret."""


class RunFailed(PermanentError):
    """A failure whose `attributes`, such as what the program printed, are stored with it."""

    def __init__(self, reason: str, attributes: dict[str, Any]) -> None:
        super().__init__(reason)
        self.attributes = attributes


def tail(end: bytes, size: int, limit: int) -> str:
    """At most `limit` bytes, after a note if there were more. `end` is the last of `size` bytes."""
    if (size := max(size, len(end))) <= limit:
        return end.decode(errors="replace")
    end = end[-limit:].lstrip(_INSIDE_A_CHARACTER)
    return f"[{size - len(end)} bytes left out] {end.decode(errors='replace')}"


def with_words(what_happened: str, words: str) -> str:
    return f"{what_happened}: {words}" if words else what_happened


def without_words(reason: str) -> str:
    return reason.partition(": ")[0]
