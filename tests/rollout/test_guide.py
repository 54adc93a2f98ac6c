"""Runs docs/rollouts.md: its files are written, and each command must print the lines that follow it."""

import re
import shlex

import pytest

from stackroll.rollout.policy import GatePolicy, RolloutPolicy
from tests.support.commands import ROOT

GUIDE = (ROOT / "docs/rollouts.md").read_text()


@pytest.mark.slow
def test_the_examples_do_what_the_guide_shows(stackroll):
    blocks = re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.DOTALL)
    assert {language for language, _ in blocks} == {"yaml", "console"}
    for language, text in blocks:
        if language == "yaml":
            stackroll.write(text.splitlines()[0].removeprefix("# "), text)
        for command, code, shown in re.findall(r"\$ stackroll (.*?)(?: +# exits (\d))?\n([^$]*)", text):
            done = stackroll(*shlex.split(command), code=int(code or 0))
            for line in shown.splitlines():
                assert line in done.stdout + done.stderr


def test_every_setting_is_in_the_guide():
    settings = {*RolloutPolicy.model_fields, *GatePolicy.model_fields} - {"type"}
    assert not {name for name in settings if f"`{name}`" not in GUIDE}
