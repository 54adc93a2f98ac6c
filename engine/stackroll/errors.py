"""The errors that stackroll raises on purpose. Any other exception is a bug."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from heapq import nsmallest
from itertools import islice, pairwise

from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.jobs import RefusalCode, Reply


class StackrollError(Exception):
    pass


class Refused(StackrollError):
    """The request was turned down, and nothing changed."""

    def __init__(
        self, reason: str, code: RefusalCode = "invalid", diagnostics: Iterable[Diagnostic] = ()
    ) -> None:
        super().__init__(reason)
        self.reason, self.code, self.diagnostics = reason, code, list(diagnostics)

    @classmethod
    def because(cls, diagnostics: list[Diagnostic]) -> "Refused":
        return cls("\n".join(map(str, diagnostics)), "invalid", diagnostics)


def unless_refused(reply: Reply) -> Reply:
    if reply.status == "refused":
        raise Refused(reply.reason, reply.code or "invalid", reply.diagnostics)
    return reply


class Unavailable(StackrollError):
    """The store, the broker or the server cannot be reached. Trying again may help."""


_MAX_SIFTED, _MAX_COMPARED = 20_000, 100
_MAX_LISTED = 12
_MAX_LENGTH = 100


def suggest(word: object, choices: Iterable[str]) -> str | None:
    """A hint for a name that is not among the choices."""
    known = list(islice(choices, _MAX_SIFTED))
    by_folded = {choice[:_MAX_LENGTH].casefold(): choice for choice in known}
    folded = str(word)[:_MAX_LENGTH].casefold()
    # Comparing is slow, so it is kept for those that have most nearly the same pairs of letters.
    pairs = set(pairwise(folded))
    likely = nsmallest(_MAX_COMPARED, by_folded, lambda name: len(pairs.symmetric_difference(pairwise(name))))
    if close := get_close_matches(folded, likely, n=1):
        return f"did you mean {by_folded[close[0]]!r}?"
    return f"choose from: {', '.join(sorted(known))}" if 0 < len(known) <= _MAX_LISTED else None


def name_some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
