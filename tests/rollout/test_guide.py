"""Runs docs/rollouts.md."""

import pytest

from stackroll.rollout.policy import GatePolicy, RolloutPolicy
from tests.support.commands import ROOT
from tests.support.guides import run_examples

GUIDE = (ROOT / "docs/rollouts.md").read_text()


@pytest.mark.slow
def test_the_examples_do_what_the_guide_shows(stackroll):
    run_examples(stackroll, GUIDE)


def test_every_setting_is_in_the_guide():
    settings = {*RolloutPolicy.model_fields, *GatePolicy.model_fields} - {"type"}
    assert not {name for name in settings if f"`{name}`" not in GUIDE}
