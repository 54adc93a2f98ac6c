"""Runs the examples of a page of the manual."""

import re
import shlex


def run_examples(stackroll, page):
    """Its files are written, and each command must print the lines that follow it."""
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    assert {language for language, _ in blocks} == {"yaml", "console"}
    for language, text in blocks:
        if language == "yaml":
            stackroll.write(text.splitlines()[0].removeprefix("# "), text)
        for command, code, shown in re.findall(r"\$ stackroll (.*?)(?: +# exits (\d))?\n([^$]*)", text):
            done = stackroll(*shlex.split(command), code=int(code or 0))
            for line in shown.splitlines():
                assert line in done.stdout + done.stderr
