"""Holds docs/components.md to what it shows."""

import pytest

from stackroll_workers.software.model import Software
from tests.support.commands import ROOT
from tests.support.guides import run_examples

GUIDE = (ROOT / "docs/components.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_first_stack_does_what_the_guide_shows(stackroll):
    stackroll.env["HOME"] = str(stackroll.folder)
    run_examples(stackroll, GUIDE.partition("\n## Components")[0])


def test_every_key_is_in_the_guide():
    assert not {name for name in Software.model_fields if f"`{name}`" not in GUIDE}
