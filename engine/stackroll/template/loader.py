"""Turns a document into plain JSON data, reading JSON and YAML 1.1 as Heat does."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import yaml

from stackroll.limits import Limits
from stackroll.template.document import Document, Problems, TemplateError
from stackroll_schemas.diagnostics import Diagnostic

_TAG = "tag:yaml.org,2002:"
_CONVERTED = {f"{_TAG}{name}" for name in ("null", "bool", "int", "float")}
_LEFT_AS_TEXT = {"!", *(f"{_TAG}{name}" for name in ("str", "timestamp", "value", "merge"))}
_COLLECTIONS = {None, "!", f"{_TAG}map", f"{_TAG}seq"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_MERGE, _NO_KEY = object(), object()
_MAX_NUMBER_LENGTH = 400
_TRAPS = (
    (re.compile(r"[-+]?0+[1-7][0-7_]+"), "YAML reads a number that starts with 0 as octal"),
    (re.compile(r".*:.*"), "YAML reads digits with colons as one number, in base 60"),
    (re.compile(r"[1-9]\d*\.\d*[1-9]0+"), "YAML reads this as a number, and drops the last 0"),
)
"""Plain scalars that look like text to most people, and are numbers in YAML 1.1."""


class LoadError(TemplateError):
    """The text cannot be read at all."""

    def __init__(self, found: Diagnostic) -> None:
        super().__init__(found.message)
        self.found = found

    def diagnostic(self) -> Diagnostic:
        return self.found


def load(document: Document, limits: Limits, problems: Problems) -> Any:
    data: Any = document.content
    if isinstance(data, str):
        text = data
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            return _YamlBuilder(document, limits, problems).build(text)
    if problem := unfit_for_json(data, limits.max_value_depth):
        raise LoadError(Diagnostic(message=problem, file=document.name))
    return data


def parse(content: str | dict[str, Any], limits: Limits) -> dict[str, Any]:
    """A template or an environment as data. Any other file gives an empty map."""
    try:
        data = load(Document("", content), limits, Problems())
    except TemplateError:
        return {}
    return data if isinstance(data, dict) else {}


def unfit_for_json(value: Any, max_depth: int) -> str | None:
    """Why data that Python's parser gave cannot be stored or sent, if it cannot."""
    level = [value]
    for _ in range(max_depth):
        below: list[Any] = []
        for item in level:
            if type(item) is str:
                if not item.isascii() and _SURROGATE.search(item):
                    return "a string holds half of a surrogate pair, which is not text"
            elif type(item) is dict:
                below += item
                below += item.values()
            elif type(item) is list:
                below += item
            elif type(item) is float and not math.isfinite(item):
                return f"{item} is not a number that JSON can hold"
        if not below:
            return None
        level = below
    return _too_deep(max_depth)


def _too_deep(max_depth: int) -> str:
    return f"maps and lists nest deeper than the limit max_value_depth ({max_depth})"


def _mark_of_unprintable(text: str) -> Any:
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line, start = text.count("\n", 0, found.start()), text.rfind("\n", 0, found.start()) + 1
        return yaml.Mark("", found.start(), line, found.start() - start, None, 0)
    return None


@dataclass(slots=True)
class _Open:
    """A map or list whose end has not been read yet."""

    value: Any
    anchor: str | None
    size_before: int
    key: Any = _NO_KEY
    merged: dict[str, Any] | None = None


class _YamlBuilder:
    """Builds data straight from the parser's events: several times faster than `yaml.load`, and bounded."""

    def __init__(self, document: Document, limits: Limits, problems: Problems) -> None:
        self._document, self._limits, self._problems = document, limits, problems
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._plain: dict[str, Any] = {"<<": _MERGE}
        self._size = self._aliased = 0

    def build(self, text: str) -> Any:
        try:
            self._parser = yaml.CSafeLoader(text)
            data = self._read_events()
        except yaml.MarkedYAMLError as error:
            if "nesting depth" in str(error.problem):  # The scanner reads ahead, and has a limit of its own.
                raise self._error(error.problem_mark, _too_deep(self._limits.max_value_depth)) from None
            began = error.context_mark
            context = f" {error.context} that begins on line {began.line + 1}" if began else ""
            hint = self._likely_cause(error.problem_mark)
            raise self._error(error.problem_mark, f"not valid YAML: {error.problem}{context}", hint) from None
        except (yaml.YAMLError, UnicodeError) as error:
            reason, mark = getattr(error, "reason", error), _mark_of_unprintable(text)
            raise self._error(mark, f"not valid YAML: {reason}", "save the file as UTF-8 text") from None
        if self._aliased and (problem := unfit_for_json(data, self._limits.max_value_depth)):
            raise self._error(None, problem)
        return data

    def _read_events(self) -> Any:
        documents = _Open([], None, 0)
        path, top = [documents], documents
        next_event: Callable[[], Any] = self._parser.get_event
        while event := next_event():
            kind: Any = type(event)
            if kind is yaml.ScalarEvent:
                value = self._scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._check_opening(event, len(path))
                path.append(
                    top := _Open({} if kind is yaml.MappingStartEvent else [], event.anchor, self._size)
                )
                self._size += 2
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value, top = self._close(path.pop()), path[-1]
            elif kind is yaml.AliasEvent:
                value = self._alias(event)
            else:
                if kind is yaml.DocumentEndEvent and sum(item is not None for item in documents.value) > 1:
                    raise self._error(event.start_mark, "the file holds more than one YAML document")
                continue
            self._place(value, top, event)
        return next((item for item in documents.value if item is not None), None)

    def _place(self, value: Any, top: _Open, event: Any) -> None:
        if type(top.value) is list:
            top.value.append("<<" if value is _MERGE else value)
        elif top.key is _NO_KEY:
            top.key = value if type(value) is str or value is _MERGE else self._key(value, event)
            if top.key in top.value:
                self._warn(event, "this key is repeated, and the last one wins", "remove one of them")
        else:
            if top.key is _MERGE:
                self._merge(value, top, event)
            else:
                top.value[top.key] = "<<" if value is _MERGE else value
            top.key = _NO_KEY

    def _scalar(self, event: Any) -> Any:
        text = event.value
        self._size += len(text) + 1
        if event.tag:
            value = self._construct(event.tag, event)
        elif not event.implicit[0]:
            value = text
        elif (value := self._plain.get(text, _NO_KEY)) is _NO_KEY:
            tag = self._parser.resolve(yaml.ScalarNode, text, event.implicit)
            value = self._plain[text] = self._construct(tag, event)
            if type(value) in (int, float):
                for form, message in _TRAPS:
                    if form.fullmatch(text):
                        self._warn(event, message, "put it in quotes if it is text")
        if event.anchor:
            self._anchors[event.anchor] = (value, len(text) + 1)
        return value

    def _construct(self, tag: str, event: Any) -> Any:
        if tag in _LEFT_AS_TEXT:
            return event.value
        if tag not in _CONVERTED:
            raise self._unknown_tag(event)
        if len(event.value) < _MAX_NUMBER_LENGTH:
            with suppress(ValueError, LookupError, OverflowError):
                value = self._parser.yaml_constructors[tag](self._parser, yaml.ScalarNode(tag, event.value))
                if not isinstance(value, float) or math.isfinite(value):
                    return value
        raise self._error(event.start_mark, "this is no value that JSON can hold", "put text in quotes")

    def _key(self, value: Any, event: Any) -> str:
        if isinstance(value, dict | list):
            raise self._error(event.start_mark, "a key must be text", "put quotes around {{ and }}")
        key = json.dumps(value)
        if isinstance(value, bool) and getattr(event, "value", key).lower() != key:
            self._warn(event, f"YAML reads this key as the boolean {key}", "put it in quotes")
        return key

    def _merge(self, value: Any, top: _Open, event: Any) -> None:
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise self._error(event.start_mark, "'<<' needs a map or a list of maps")
            top.merged = source | (top.merged or {})

    def _check_opening(self, event: Any, depth: int) -> None:
        if event.tag not in _COLLECTIONS:
            raise self._unknown_tag(event)
        if depth > self._limits.max_value_depth:
            raise self._error(event.start_mark, _too_deep(self._limits.max_value_depth))

    def _close(self, closed: _Open) -> Any:
        value = closed.merged | closed.value if closed.merged else closed.value
        if closed.anchor:
            self._anchors[closed.anchor] = (value, self._size - closed.size_before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            name = f" *{event.anchor}" if self._document.may_show_text else ""
            message = f"the alias{name} has no anchor before it, or is inside its own"
            raise self._error(event.start_mark, message, "put quotes around text that starts with *")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > (limit := self._limits.max_alias_bytes):
            raise self._error(event.start_mark, f"aliases expand past the limit max_alias_bytes ({limit})")
        return value

    def _unknown_tag(self, event: Any) -> LoadError:
        hint = "a function is a map with one key, as in {get_param: name}; put text in quotes"
        # A password that starts with ! is read as a tag.
        tag = f" {event.tag}" if self._document.may_show_text else ""
        return self._error(event.start_mark, f"the YAML tag{tag} is not supported", hint)

    def _warn(self, event: Any, message: str, hint: str) -> None:
        if not self._problems.full:
            self._problems.add(self._diagnostic(event.start_mark, message, hint, "warning"))

    def _likely_cause(self, mark: Any) -> str | None:
        line = self._document.line(mark.line + 1) if mark else ""
        if self._document.line(1).startswith(("{", "//")):
            return "as JSON, it needs a comma between entries, and can have no comment"
        if "\t" in line:
            return "indent with spaces, not tabs"
        if mark and "\xa0" in line + self._document.line(max(mark.line, 1)):
            return "this line or the one before has a no-break space; type a plain one"
        if line.startswith("```"):
            return "remove the ``` lines around it"
        return "check the indentation, and put quotes around text that has ': ' or starts with a symbol"

    def _error(self, mark: Any, message: str, hint: str | None = None) -> LoadError:
        return LoadError(self._diagnostic(mark, message, hint, "error"))

    def _diagnostic(
        self, mark: Any, message: str, hint: str | None, severity: Literal["error", "warning"]
    ) -> Diagnostic:
        found = Diagnostic(message=message, hint=hint, severity=severity, file=self._document.name)
        if mark:
            found.line, found.column = mark.line + 1, mark.column + 1
            found.source = self._document.quote(mark.line + 1)
        return found
