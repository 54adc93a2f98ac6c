"""Takes the values of hidden parameters out of a source, wherever they were written."""

import asyncio
import json
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from stackroll.limits import Limits
from stackroll.service.engine import Engine
from stackroll.service.sources import define, flatten
from stackroll.template.definition import Definition
from stackroll.template.hidden import (
    hidden_defaults,
    hidden_names,
    may_hide,
    passed_literals,
    with_secrets_at,
)
from stackroll.template.loader import parse
from stackroll.template.shapes import section
from stackroll_schemas.sources import Source
from stackroll_schemas.values import Value, marks, mask


@dataclass(frozen=True, slots=True)
class MarkedSource:
    """A source as data, in which each value of a hidden parameter is a `Secret`."""

    template: Value
    environment: Value
    files: dict[str, str]
    marked_files: dict[str, Value]
    """The files that hold such a value."""

    @property
    def masked_files(self) -> dict[str, str]:
        """A file with a secret is written afresh, since its comments and anchors may repeat the value."""
        return self.files | {name: as_text(mask(data)) for name, data in self.marked_files.items()}


def as_text(data: Value) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)


async def marked_source(engine: Engine, source: Source) -> MarkedSource:
    return await asyncio.to_thread(lambda: mark_hidden(define(engine, source)))


def mark_hidden(definition: Definition) -> MarkedSource:
    flat, files, top = flatten(definition), definition.source.files, definition.template.data
    documents = _documents(files, definition.limits)
    templates = [data for data in documents.values() if "heat_template_version" in data]
    in_nested = {name for template in templates for name in hidden_names(template)}
    anywhere = in_nested | hidden_names(top) | _hidden_inline([top, *templates], definition.limits)

    def mark(data: Any) -> Value:
        is_template = "heat_template_version" in data
        return _mark_template(data, in_nested) if is_template else _mark_environment(data, anywhere)

    marked = {name: mark(data) for name, data in documents.items()}
    return MarkedSource(
        mark(top), mark(flat.environment), files, {name: data for name, data in marked.items() if marks(data)}
    )


def _documents(files: dict[str, str], limits: Limits) -> dict[str, dict[str, Any]]:
    """The files that could be templates or environments."""
    wanted = ("heat_template_version", "parameter")
    return {name: parse(text, limits) for name, text in files.items() if any(w in text for w in wanted)}


def _hidden_inline(templates: list[dict[str, Any]], limits: Limits) -> set[str]:
    """The hidden parameters of each OS::Heat::Stack whose text is in these templates, at any depth."""
    literals = (value for template in templates for _, value in passed_literals(template, set()))
    inner = [parse(text, limits) for text in literals if isinstance(text, str) and may_hide(text)]
    return _hidden_inline(inner, limits).union(*map(hidden_names, inner)) if inner else set()


def _mark_environment(data: dict[str, Any], hidden: Set[str]) -> Value:
    sections = ("parameters", "parameter_defaults")
    return with_secrets_at(
        data, [(name, key) for name in sections for key in section(data, name) if key in hidden]
    )


def _mark_template(data: dict[str, Any], hidden_in_nested: Set[str]) -> Value:
    passed = (path for path, _ in passed_literals(data, hidden_in_nested))
    return with_secrets_at(data, [*hidden_defaults(data), *passed])
