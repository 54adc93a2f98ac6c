"""Writes the reference part of docs/resource-types.md: python -m tests.support.type_reference"""

import inspect
import json
from pathlib import Path

from stackroll.template.groups import GROUP_TYPES
from stackroll_workers import heat, local
from stackroll_workers.resource_type import Change, ResourceType

PAGE = Path(__file__).parents[2] / "docs" / "resource-types.md"
MARKER = "<!-- The rest is generated: python -m tests.support.type_reference -->\n"

_NAMES = {"object": "map", "array": "list", "string": "text"}


def current_page():
    kinds = sorted([*heat.TYPES, *local.TYPES, *GROUP_TYPES.values()], key=lambda kind: kind.name)
    return PAGE.read_text().partition(MARKER)[0] + MARKER + "".join(map(_section, kinds))


def _section(kind):
    text = f"\n## {kind.name}\n\n{_line(inspect.getdoc(kind))}\n"
    model = kind.Properties.model_json_schema()
    rows = [[f"`{name}`{' †' * _replaces(kind, name)}", *rest] for name, *rest in _rows(model, model)]
    text += _table(["Property", "Type", "Default", "Meaning"], rows)
    if kind.name in GROUP_TYPES:
        policy = kind.UpdatePolicy.model_json_schema()
        rows = [[f"`{name}`", *rest] for name, *rest in _rows(policy, policy)]
        text += _table(["In `update_policy`", "Type", "Default", "Meaning"], rows)
    attributes = [[f"`{name}`", meaning] for name, meaning in (kind.attributes or {}).items()]
    return text + _table(["Attribute", "Meaning"], attributes)


def _replaces(kind, name):
    fields = {info.alias or key: info for key, info in kind.Properties.model_fields.items()}
    if not issubclass(kind, ResourceType) or name not in fields:
        return False
    # With every property set, since a type may need one of them in order to update in place.
    stated = {key: info.default if info.default is not None else "set" for key, info in fields.items()}
    return kind.change(stated, {name}) is Change.REPLACE


def _rows(schema, root, prefix=""):
    for name, field in schema.get("properties", {}).items():
        default = field.get("default")
        shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"
        shown = "required" if name in schema.get("required", ()) else shown
        yield prefix + name, _type(field, root), shown, _line(field.get("description", ""))
        for choice in _choices(field, root):
            inner = _choices(choice["items"], root)[0] if choice.get("items") else choice
            yield from _rows(inner, root, f"{prefix}{name}{'' if inner is choice else '[]'}.")


def _choices(field, root):
    choices = [choice for choice in field.get("anyOf", [field]) if choice.get("type") != "null"]
    return [root["$defs"][c["$ref"].rpartition("/")[2]] if "$ref" in c else c for c in choices]


def _type(field, root):
    def name(choice):
        if "enum" in choice:
            return ", ".join(f"`{value}`" for value in choice["enum"])
        if choice.get("items"):
            return f"list of {_type(choice['items'], root)}"
        return _NAMES.get(kind := choice.get("type", "any"), kind)

    return " or ".join(map(name, _choices(field, root)))


def _table(heads, rows):
    lines = ["| " + " | ".join(cells) + " |\n" for cells in (heads, ["---"] * len(heads), *rows)]
    return "\n" + "".join(lines) if rows else ""


def _line(text):
    return " ".join(text.split())


if __name__ == "__main__":
    PAGE.write_text(current_page())
