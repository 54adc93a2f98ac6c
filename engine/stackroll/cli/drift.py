"""A check's findings, for people."""

import difflib
from collections.abc import Iterator
from itertools import islice

from stackroll.cli.plans import short
from stackroll_schemas.drift import Difference, FindingView

_SIGNS = {"gone": "-", "broken": "!", "changed": "~", "unchecked": "?"}
_LISTED_LINES = 40


def describe(findings: list[FindingView]) -> Iterator[str]:
    for finding in findings:
        yield f"{_SIGNS[finding.kind]} {finding.path} ({finding.type}): {finding.reason}"
        for difference in finding.differences:
            yield from _difference(difference)


def _difference(difference: Difference) -> Iterator[str]:
    wanted, found = difference.wanted, difference.found
    texts = isinstance(wanted, str) and isinstance(found, str)
    if not texts or "\n" not in wanted.strip() + found.strip():
        said = "the default" if wanted is None else short(wanted)
        yield f"    {difference.name}: wanted {said}, found {short(found)}"
        return
    yield f"    {difference.name}: - wanted, + found"
    lines = list(
        islice(difflib.unified_diff(wanted.split("\n"), found.split("\n"), n=1, lineterm=""), 2, None)
    )
    yield from (f"      {line}".rstrip() for line in lines[:_LISTED_LINES])
    if len(lines) > _LISTED_LINES:
        yield f"      and {len(lines) - _LISTED_LINES} more lines"
