"""A problem with a user's input: where it is, what it is, and what to try."""

from typing import Literal

from stackroll_schemas.base import Model


class Diagnostic(Model):
    message: str
    severity: Literal["error", "warning"] = "error"
    hint: str | None = None
    file: str | None = None
    line: int | None = None
    """From 1."""
    column: int | None = None
    """From 1."""
    source: str | None = None
    """The text of that line, unless it may hold a secret."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)
        lines = [f"{place}{': ' if place else ''}{self.severity}: {self.message}"]
        if self.source:
            lines.append(f"  | {self.source}")
            if self.column and self.column <= len(self.source):
                lines.append(f"  | {' ' * (self.column - 1)}^")
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)
