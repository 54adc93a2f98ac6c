"""Results for stdout, and messages for stderr."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from stackroll.errors import Refused
from stackroll_schemas.diagnostics import Diagnostic

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """A name or a script's output must not be able to steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def show(text: str) -> None:
    print(plain(text), flush=True)


def print_json(content: Any) -> None:
    print(to_json(content, indent=2).decode())


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        say(str(diagnostic))


def print_failure(error: Exception, *, as_json: bool) -> None:
    refusal = error if isinstance(error, Refused) else None
    if as_json:
        details = {"code": refusal.code, "diagnostics": refusal.diagnostics} if refusal else {}
        print_json({"status": "refused" if refusal else "failed", "reason": str(error), **details})
    if refusal and refusal.diagnostics:
        print_diagnostics(refusal.diagnostics)
    else:
        say(f"error: {error}")


def as_text(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return value if isinstance(value, str) else "" if value is None else to_json(value).decode()


def duration(seconds: float) -> str:
    """As a template would write it, to the two largest units."""
    parts, left = list[str](), max(round(seconds), 0)
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Plain columns, which stay quick at 100,000 rows and suit grep."""
    cells = [[plain(as_text(cell)).replace("\n", " ") for cell in row] for row in rows]
    table = [[heading.upper() for heading in headings], *cells] if headings else cells
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in table)
    sys.stdout.writelines(f"{line.rstrip()}\n" for line in lines)
