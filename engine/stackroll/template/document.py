"""A user's file, a place in it, and a problem at that place.

Compiled templates remember places as paths of keys. Lines and columns are looked up only when there
is something to report, so a correct template pays nothing for them.
"""

import json
import re
from collections.abc import Iterator, Set
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

import yaml

from stackroll.errors import Refused, StackrollError
from stackroll_schemas.diagnostics import Diagnostic

_MAX_SOURCE_LINE = 200
_MAX_PROBLEMS = 100
_MAX_REPEATS = 1000
_MAX_MESSAGE = 2000
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")

Path = tuple[str | int, ...]


class Document:
    def __init__(self, name: str, content: str | dict[str, Any]) -> None:
        self.name = name
        self.content = content.removeprefix("\ufeff") if isinstance(content, str) else content
        self.secret_paths: set[Path] | None = None
        """The values whose lines are never quoted. None until the file has been read."""
        self.hidden_in_nested: Set[str] = frozenset()
        """The hidden parameters of other files, to which this one may give values."""
        self._located: set[Path] = set()
        self._secret_lines: set[int] = set()

    @property
    def root(self) -> "Place":
        return Place(self, ())

    @cached_property
    def may_hold_secrets(self) -> bool:
        """As far as can be told without reading it."""
        return bool(self.hidden_in_nested) or "hidden" in str(self.content)

    @property
    def may_show_text(self) -> bool:
        """Whether all of it is free of secrets."""
        return not (self.may_hold_secrets if self.secret_paths is None else self.secret_paths)

    def position(self, path: Path, of_key: bool) -> tuple[int, int] | None:
        """The line and column, from 1, of as much of the path as the text has."""
        key, node, whole = self._find(path)
        if node is None:
            return None
        is_block = isinstance(node, yaml.CollectionNode) and not node.flow_style
        mark = (key if key and ((of_key and whole) or is_block) else node).start_mark
        return mark.line + 1, mark.column + 1

    def has(self, path: Path) -> bool:
        return self._find(path)[2]

    def line(self, number: int) -> str:
        return self._lines[number - 1].rstrip() if number <= len(self._lines) else ""

    def quote(self, number: int) -> str | None:
        """A line for a diagnostic, unless a secret could be on it."""
        text = self.line(number)
        if not 0 < len(text) <= _MAX_SOURCE_LINE or not text.replace("\t", " ").isprintable():
            return None
        if self.may_show_text:
            return text
        if self.secret_paths is None or () in self.secret_paths or self._nodes is None:
            return None
        for path in self.secret_paths - self._located:
            self._secret_lines |= self._lines_of(path)
            self._located.add(path)
        return None if number - 1 in self._secret_lines else text

    def _find(self, path: Path) -> tuple[Any, Any, bool]:
        """The key and the value that are furthest along the path, and whether that is all of it."""
        key, node = None, self._nodes
        for step in path:
            if isinstance(node, yaml.MappingNode) and (entry := self._entries(node).get(str(step))):
                key, node = entry
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                key, node = None, node.value[step]
            else:
                return key, node, False
        return key, node, True

    def _lines_of(self, path: Path) -> set[int]:
        """Those of each scalar in a value, which an alias may have brought from elsewhere."""
        top = self._find(path)[1]
        if not hasattr(top, "lines"):
            top.lines, pending, seen = set(), [top], set()
            while pending:
                if (node := pending.pop()) in seen:
                    continue
                seen.add(node)
                if isinstance(node, yaml.ScalarNode):
                    top.lines.update(
                        range(node.start_mark.line, node.end_mark.line + bool(node.end_mark.column))
                    )
                else:
                    pending += chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        return top.lines  # type: ignore[no-any-return]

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
            # JSON's surrogate pairs are not YAML, so escapes of the same length stand in for them.
            documents = yaml.compose_all(_SURROGATE_ESCAPE.sub(r"\\u4e", self._text), yaml.CSafeLoader)
            return next((node for node in documents if node and not node.tag.endswith(":null")), None)
        except (yaml.YAMLError, UnicodeError):
            return None

    def _entries(self, node: Any) -> dict[str, tuple[Any, Any]]:
        if not hasattr(node, "entries"):
            node.entries = {}
            for key, value in node.value:
                if key.value != "<<":
                    node.entries[str(key.value)] = (key, value)
                    continue
                for merged in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(merged, yaml.MappingNode):
                        node.entries = self._entries(merged) | node.entries
        return node.entries  # type: ignore[no-any-return]


class Place(NamedTuple):
    document: Document
    path: Path
    is_key: bool = False

    def __truediv__(self, step: str | int) -> "Place":
        return Place(self.document, (*self.path, step))

    def key(self, name: str) -> "Place":
        """The key itself, where `/` gives its value."""
        return Place(self.document, (*self.path, name), True)

    def conceal(self) -> None:
        """Never quote the value that is here."""
        if self.document.secret_paths is not None:
            self.document.secret_paths.add(self.path)

    def conceal_beside(self, key: str) -> None:
        """The same for another key of the map that this is in, if it has that key."""
        if self.document.has(path := (*self.path[:-1], key)):
            Place(self.document, path).conceal()

    def diagnose(
        self, message: str, hint: str | None = None, severity: Literal["error", "warning"] = "error"
    ) -> Diagnostic:
        if len(message) > _MAX_MESSAGE:
            message = f"{message[: _MAX_MESSAGE // 2]} ... {message[-_MAX_MESSAGE // 2 :]}"
        found = Diagnostic(message=message, hint=hint, severity=severity, file=self.document.name)
        if position := self.document.position(self.path, self.is_key):
            found.line, found.column = position
            found.source = self.document.quote(found.line)
        return found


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


class Discreet(TemplateError):
    """A problem whose message quotes no value, and so can be shown even where there are secrets."""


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
        self.errors = self._repeats = 0

    @property
    def full(self) -> bool:
        return len(self._found) >= _MAX_PROBLEMS

    def add(self, found: Diagnostic) -> None:
        if str(found) in self._found:
            self._repeats += found.severity == "error"
            if self._repeats >= _MAX_REPEATS:
                self.refuse_on_errors()
            return
        self.errors += found.severity == "error"
        if not self.full or (found.severity == "error" and self.errors <= _MAX_PROBLEMS):
            self._found[str(found)] = found
        if self.errors >= _MAX_PROBLEMS:
            self.refuse_on_errors()

    def error(self, place: Place, message: str, hint: str | None = None) -> None:
        self.add(place.diagnose(message, hint))

    def warn(self, place: Place, message: str, hint: str | None = None) -> None:
        if not self.full:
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
