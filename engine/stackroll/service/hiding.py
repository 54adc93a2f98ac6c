"""Takes the values of hidden parameters out of a source, wherever they were written."""

import asyncio
import json
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from stackroll.limits import Limits
from stackroll.service.engine import Engine
from stackroll.service.sources import define, flatten, parse, section
from stackroll.template.definition import Definition
from stackroll_schemas.sources import Source
from stackroll_schemas.values import Secret, Value, marks, mask, reveal

_FALSE = ("none", "f", "false", "off", "n", "no", "0")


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
    in_nested = {name for template in templates for name in _hidden_in(template)}
    anywhere = in_nested | _hidden_in(top)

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


def _hidden_in(template: Any) -> set[str]:
    declared = section(template, "parameters")
    return {name for name in declared if str(section(declared, name).get("hidden")).lower() not in _FALSE}


def _mark_values(values: dict[str, Any], names: Set[str]) -> dict[str, Value]:
    return {key: Secret(item) if key in names and item is not None else item for key, item in values.items()}


def _mark_environment(data: dict[str, Any], hidden: Set[str]) -> Value:
    sections = (name for name in ("parameters", "parameter_defaults") if section(data, name))
    return data | {name: _mark_values(data[name], hidden) for name in sections}


def _mark_template(data: dict[str, Any], hidden_in_nested: Set[str]) -> Value:
    marked = dict(data)
    if hidden := _hidden_in(data):
        declared = data["parameters"]
        marked["parameters"] = declared | {name: _mark_values(declared[name], {"default"}) for name in hidden}
    if "resources" in data:
        marked["resources"] = _mark_properties(data["resources"], hidden_in_nested)
    return marked


def _mark_properties(data: Any, names: Set[str]) -> Value:
    """A literal that is passed under the name of a nested template's hidden parameter, also in a group."""
    if not isinstance(data, dict):
        return data
    marked = {key: _mark_properties(item, names) for key, item in data.items()}
    if isinstance(text := data.get("template"), str) and "hidden" in text:  # That of an OS::Heat::Stack.
        marked["template"], names = Secret(text), names | section(data, "parameters").keys()
    for key in ("properties", "resource_properties", "parameters"):
        literals = {name for name, item in section(data, key).items() if not _only_refers(item)}
        if chosen := literals & names:
            marked[key] = _mark_values(marked[key] | {n: reveal(marked[key][n]) for n in chosen}, chosen)
    return marked


def _only_refers(value: Any) -> bool:
    return isinstance(value, dict) and list(value) in (["get_param"], ["get_attr"], ["get_resource"])
