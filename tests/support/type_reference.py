"""Writes the reference of resource types: python -m tests.support.type_reference"""

from pathlib import Path

from stackroll.template.reference import describe_types
from stackroll_workers.catalog import load_catalog

DOCS = Path(__file__).parents[2] / "docs"
MARKER = "<!-- The rest is generated: python -m tests.support.type_reference -->\n"
PAGES = {
    "OS::Nova::": DOCS / "types" / "nova.md",
    "OS::Cinder::": DOCS / "types" / "cinder.md",
    "OS::Neutron::": DOCS / "types" / "neutron.md",
    "OS::Octavia::": DOCS / "types" / "octavia.md",
    "": DOCS / "resource-types.md",
}
"""A type is on the first page whose prefix it has."""


def current_pages():
    kinds = {page: [] for page in PAGES.values()}
    for kind in describe_types(load_catalog()):
        kinds[next(page for prefix, page in PAGES.items() if kind.name.startswith(prefix))].append(kind)
    return {
        page: page.read_text().partition(MARKER)[0]
        + MARKER
        + _contents(listed)
        + "".join(map(_section, listed))
        for page, listed in kinds.items()
    }


def _contents(kinds):
    links = (f"[{kind.name}](#{kind.name.replace(':', '').lower()})" for kind in kinds)
    return "\n" + " ·\n".join(links) + "\n"


def _section(kind):
    text = f"\n## {kind.name}\n\n{kind.description}\n"
    for heading, settings in (("Property", kind.properties), ("In `update_policy`", kind.update_policy)):
        text += _table([heading, "Type", "Default", "Meaning"], list(map(_row, settings)))
    text += _table(["Not supported", "Why"], [[f"`{name}`", why] for name, why in kind.unsupported.items()])
    return text + _table(
        ["Attribute", "Meaning"], [[f"`{name}`", meaning] for name, meaning in kind.attributes.items()]
    )


def _row(setting):
    default = setting.default if setting.default in ("", "required") else f"`{setting.default}`"
    return f"`{setting.name}`{' †' * setting.forces_replacement}", setting.type, default, setting.meaning


def _table(heads, rows):
    lines = ["| " + " | ".join(cells) + " |\n" for cells in (heads, ["---"] * len(heads), *rows)]
    return "\n" + "".join(lines) if rows else ""


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text)
