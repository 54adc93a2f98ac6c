"""Where the values of hidden parameters are written in a template's data, which may be malformed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from typing import Any

from stackroll.template.document import Path
from stackroll.template.parameters import may_be_hidden
from stackroll.template.shapes import section
from stackroll.template.versions import PARAMETER_KEYS, SECTIONS
from stackroll_schemas.values import Secret, Value, derive, reveal

_REFERENCES = (["get_param"], ["get_attr"], ["get_resource"])


def may_hide(text: str) -> bool:
    """Whether text could be a template with a hidden parameter. Much cheaper than reading it."""
    return "hidden" in text and "heat_template_version" in text


def hidden_names(template: Any) -> set[str]:
    return {name for name, item in section(template, "parameters").items() if may_be_hidden(item)}


def perhaps_hidden_names(text: str, template: dict[str, Any]) -> set[str]:
    """If its parameters cannot be read, any word of the text may be the name of a hidden one."""
    unreadable = not template or any(len(path) == 1 for path in hidden_defaults(template))
    return set(re.findall(r"[\w.-]+", text)) if unreadable else hidden_names(template)


def hidden_defaults(template: dict[str, Any]) -> Iterator[Path]:
    """Also what may be a misspelt `default`, or a misspelt section of parameters."""
    yield from ((name,) for name in template if name not in SECTIONS and "hidden" in str(template[name]))
    declared = template.get("parameters") or {}
    if not isinstance(declared, dict):
        yield ("parameters",)
    for name in hidden_names(template):
        if isinstance(declared[name], dict):
            keys = (key for key in declared[name] if key == "default" or key not in PARAMETER_KEYS)
            yield from (("parameters", name, key) for key in keys)
        else:
            yield ("parameters", name)


def passed_literals(template: dict[str, Any], names: Set[str]) -> Iterator[tuple[Path, Any]]:
    """What resources pass under `names`, those of nested templates' hidden parameters.

    It may be at any depth, as in a group or a `map_merge`. The text of an OS::Heat::Stack that hides
    something counts too, with all its parameters.
    """
    for name, resource in section(template, "resources").items():
        if isinstance(resource, dict):
            for key, item in resource.items():  # `properties` may be misspelt.
                yield from _literals(item, ("resources", name, key), names)


def with_passed_hidden(data: Value, names: Set[str]) -> Value:
    """A resource's properties, in which what it passes under `names` is a `Secret`."""
    paths = [path for path, item in _literals(data, (), names) if type(item) is not Secret]
    return with_secrets_at(data, paths) if paths else data


def with_secrets_at(data: Any, paths: list[Path]) -> Value:
    """A copy in which the value at each path is a `Secret`."""
    if () in paths:
        return None if data is None else derive(reveal(data), data)
    onward = defaultdict(list)
    for path in paths:
        onward[path[0]].append(path[1:])
    marked = data.copy()
    for step, rests in onward.items():
        marked[step] = with_secrets_at(data[step], rests)
    return marked


def _literals(data: Any, path: Path, names: Set[str]) -> Iterator[tuple[Path, Any]]:
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _literals(item, (*path, index), names)
    elif isinstance(data, dict):
        if isinstance(text := data.get("template"), str) and may_hide(text):
            names = names | {"template"} | (section(data, "parameters").keys() or {"parameters"})
        for key, item in data.items():
            if isinstance(item, dict) and list(item) in _REFERENCES:
                continue
            if key in names and item is not None:
                yield (*path, key), item
            else:
                yield from _literals(item, (*path, key), names)
