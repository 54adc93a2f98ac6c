"""The pages are one manual: their links lead somewhere, and the README leads to each of them."""

import re
from pathlib import Path

import pytest

from tests.support.commands import ROOT

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, *sorted(ROOT.glob("examples/*/*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def links(page):
    """Those within the repository, each as a path and an anchor."""
    targets = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_leads_to_every_page():
    reached = [ROOT / "README.md"]
    for page in reached:
        reached += {target for target, _ in links(page) if target.suffix == ".md"}.difference(reached)
    assert set(MANUAL) - set(reached) == set()


def test_the_files_that_the_architecture_names_exist():
    bases = [ROOT, ROOT / "engine/stackroll", ROOT / "workers", ROOT / "workers/stackroll_workers"]
    named = re.findall(r"`(\w+/[\w./]*)`", prose(ROOT / "docs/architecture.md"))
    assert named
    assert [name for name in named if not any(Path(base, name).exists() for base in bases)] == []
