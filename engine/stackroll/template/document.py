"""A user's file, a place in it, and a problem at that place.

Compiled templates remember places as paths of keys. Lines and columns are looked up only when there
is something to report, so a correct template pays nothing for them.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal, NamedTuple

import yaml

from stackroll.errors import Refused, StackrollError
from stackroll_schemas.diagnostics import Diagnostic

_MAX_SOURCE_LINE = 200
_MAX_PROBLEMS = 100
_SECRET_SECTIONS = {"parameters", "parameter_defaults"}


class Document:
    def __init__(self, name: str, content: str | dict[str, Any]) -> None:
        self.name = name
        self.content = content.removeprefix("\ufeff") if isinstance(content, str) else content

    @property
    def root(self) -> "Place":
        return Place(self, ())

    def position(self, path: tuple[str | int, ...], of_key: bool) -> tuple[int, int] | None:
        """The line and column, from 1, of as much of the path as the text has."""
        key, node = None, self._nodes
        for step in path:
            if isinstance(node, yaml.MappingNode) and (entry := self._entries(node).get(str(step))):
                key, node = entry
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                key, node = None, node.value[step]
            else:
                of_key = False
                break
        if node is None:
            return None
        is_block = isinstance(node, yaml.CollectionNode) and not node.flow_style
        mark = (key if key and (of_key or is_block) else node).start_mark
        return mark.line + 1, mark.column + 1

    def line(self, number: int) -> str | None:
        text = self._lines[number - 1].rstrip() if number <= len(self._lines) else ""
        return text if 0 < len(text) <= _MAX_SOURCE_LINE else None

    @cached_property
    def _text(self) -> str:
        """A template that came already parsed is counted as it would be printed."""
        content = self.content
        return content if isinstance(content, str) else json.dumps(content, indent=2, ensure_ascii=False)

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.splitlines()

    @cached_property
    def _nodes(self) -> Any:
        try:
            return yaml.compose(self._text, yaml.CSafeLoader)
        except (yaml.YAMLError, UnicodeError):  # A few JSON escapes are not YAML.
            return None

    def _entries(self, node: Any) -> dict[str, tuple[Any, Any]]:
        if not hasattr(node, "entries"):
            node.entries = {str(key.value): (key, value) for key, value in node.value}
        return node.entries  # type: ignore[no-any-return]


class Place(NamedTuple):
    document: Document
    path: tuple[str | int, ...]
    is_key: bool = False

    def __truediv__(self, step: str | int) -> "Place":
        return Place(self.document, (*self.path, step))

    def key(self, name: str) -> "Place":
        """The key itself, where `/` gives its value."""
        return Place(self.document, (*self.path, name), True)

    def diagnose(
        self, message: str, hint: str | None = None, severity: Literal["error", "warning"] = "error"
    ) -> Diagnostic:
        found = Diagnostic(message=message, hint=hint, severity=severity, file=self.document.name)
        if position := self.document.position(self.path, self.is_key):
            found.line, found.column = position
            if self.path and self.path[0] not in _SECRET_SECTIONS:
                found.source = quotable(self.document.line(found.line))
        return found


def quotable(line: str | None) -> str | None:
    """A line is not quoted if parameter values could be on it, as in a file of one line."""
    return None if line is None or "parameter" in line or "hidden" in line else line


class TemplateError(StackrollError):
    """One problem. Code that knows no place leaves it to a caller to fill in."""

    def __init__(self, message: str, place: Place | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.place, self.hint = message, place, hint

    def each(self) -> "list[TemplateError]":
        return [self]

    def diagnostic(self) -> Diagnostic:
        if self.place:
            return self.place.diagnose(self.message, self.hint)
        return Diagnostic(message=self.message, hint=self.hint)

    def __str__(self) -> str:
        found = self.diagnostic()
        return f"{self.message} ({found.file}:{found.line}:{found.column})" if found.line else self.message


class TemplateErrors(TemplateError):
    """Several problems that were found together."""

    def __init__(self, errors: list[TemplateError]) -> None:
        super().__init__("; ".join(error.message for error in errors), errors[0].place)
        self.errors = errors

    def each(self) -> list[TemplateError]:
        return self.errors


class Problems:
    """Collects diagnostics, so that a user learns of every problem at once."""

    def __init__(self) -> None:
        self._found: dict[str, Diagnostic] = {}
        self.errors = 0

    def add(self, found: Diagnostic) -> None:
        self.errors += found.severity == "error"
        if len(self._found) < _MAX_PROBLEMS or (found.severity == "error" and self.errors <= _MAX_PROBLEMS):
            self._found.setdefault(str(found), found)
        if self.errors >= _MAX_PROBLEMS:
            self.refuse_on_errors()

    def error(self, place: Place, message: str, hint: str | None = None) -> None:
        self.add(place.diagnose(message, hint))

    def warn(self, place: Place, message: str, hint: str | None = None) -> None:
        self.add(place.diagnose(message, hint, "warning"))

    def record(self, caught: TemplateError, place: Place | None = None) -> None:
        for error in caught.each():
            error.place = error.place or place
            self.add(error.diagnostic())

    @contextmanager
    def collecting(self, place: Place | None = None) -> Iterator[None]:
        """Record a TemplateError, at `place` if it has none, and go on after the block."""
        try:
            yield
        except TemplateError as error:
            self.record(error, place)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return sorted(
            self._found.values(), key=lambda d: (d.severity, d.file or "", d.line or 0, d.column or 0)
        )

    @property
    def warnings(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "warning"]

    def refuse_on_errors(self) -> None:
        if self.errors:
            raise Refused.because(self.diagnostics)
