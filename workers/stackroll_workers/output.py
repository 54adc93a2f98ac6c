"""Keeping the end of what a program printed, without giving a secret away."""

from collections.abc import Collection
from typing import Any

from stackroll_schemas.values import written_forms
from stackroll_workers.resource_type import PermanentError

REASON_BYTES = 2000
"""How much of it goes into a reason."""


class RunFailed(PermanentError):
    """A failure whose `attributes`, such as what the program printed, are stored with it."""

    def __init__(self, reason: str, attributes: dict[str, Any]) -> None:
        super().__init__(reason)
        self.attributes = attributes


def margin(secrets: Collection[str]) -> int:
    """How much more to read than is kept, or the cut could fall inside a secret and leave its end unknown."""
    return max((len(form.encode()) for form in written_forms(secrets)), default=0)


def tail(end: bytes, size: int, limit: int, secrets: Collection[str]) -> str:
    """About `limit` bytes, after a note if there were more.

    `end` is the last of `size` bytes: all of them, or at least `limit` and the margin.
    """
    spare = margin(secrets)
    end = end[-(limit + spare) :]
    if len(end) < limit + spare or size <= len(end):
        return end.decode(errors="replace")
    cut = spare
    for secret in (form.encode() for form in written_forms(secrets)):
        if (start := end.rfind(secret, 0, spare + len(secret) - 1)) >= 0:
            cut = max(cut, start + len(secret))
    return f"[{size - len(end) + cut} bytes left out] {end[cut:].decode(errors='replace')}"


def with_words(what_happened: str, words: str) -> str:
    return f"{what_happened}: {words}" if words else what_happened
