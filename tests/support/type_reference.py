"""Writes the reference part of docs/resource-types.md: python -m tests.support.type_reference"""

from pathlib import Path

from stackroll.template.reference import describe_types
from stackroll_workers.catalog import load_catalog

PAGE = Path(__file__).parents[2] / "docs" / "resource-types.md"
MARKER = "<!-- The rest is generated: python -m tests.support.type_reference -->\n"


def current_page():
    return (
        PAGE.read_text().partition(MARKER)[0]
        + MARKER
        + "".join(map(_section, describe_types(load_catalog())))
    )


def _section(kind):
    text = f"\n## {kind.name}\n\n{kind.description}\n"
    for heading, settings in (("Property", kind.properties), ("In `update_policy`", kind.update_policy)):
        text += _table([heading, "Type", "Default", "Meaning"], list(map(_row, settings)))
    return text + _table(
        ["Attribute", "Meaning"], [[f"`{name}`", meaning] for name, meaning in kind.attributes.items()]
    )


def _row(setting):
    default = setting.default if setting.default in ("", "required") else f"`{setting.default}`"
    return f"`{setting.name}`{' †' * setting.forces_replacement}", setting.type, default, setting.description


def _table(heads, rows):
    lines = ["| " + " | ".join(cells) + " |\n" for cells in (heads, ["---"] * len(heads), *rows)]
    return "\n" + "".join(lines) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(current_page())
