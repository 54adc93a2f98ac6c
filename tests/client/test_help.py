"""The examples in `--help`, and shell completion."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from stackroll.cli import main
from tests.client.support import SIGN_OFF, gate_named_in
from tests.support.waiting import free_port, wait_until


def every_command(command=main, words=()):
    yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_command(inner, (*words, name))


@pytest.mark.parametrize(("words", "command"), [pytest.param(*c, id=" ".join(c[0])) for c in every_command()])
def test_every_help_has_an_example_of_its_own_that_parses(words, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"\bstackroll ([^)>|\n]+)", command.epilog or "")
    assert examples
    for arguments in map(shlex.split, examples):
        assert tuple(arguments[: len(words)]) == words
        for name in [word for word in arguments if word.endswith(".yaml")]:
            Path(name).touch()
        reached = main
        while isinstance(reached, click.Group):
            reached = reached.commands[arguments.pop(0)]
        reached.make_context(reached.name, arguments)


@pytest.mark.parametrize("group", [c for _, c in every_command() if isinstance(c, click.Group)], ids=str)
def test_a_list_of_commands_cuts_no_summary_short(group):
    listed = group.get_help(click.Context(group, terminal_width=80)).partition("Commands:")[2]
    assert not re.search(r"\w\.\.\.$", listed.partition("Example")[0], re.MULTILINE)


def complete(stackroll, line, **env):
    """What bash offers, by the script that the command prints."""
    if not shutil.which("bash"):
        pytest.skip("bash is not installed")
    script = f"""
        eval "$(stackroll completion bash)"
        COMP_WORDS=({shlex.join(line.split(" "))}) COMP_CWORD={line.count(" ")}
        _stackroll_completion stackroll
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=stackroll.env | env)
    assert done.stderr == ""
    return done.stdout.split()


def test_completion_of_commands_and_options_and_with_nothing_to_ask(stackroll):
    assert complete(stackroll, "stackroll re") == ["resources", "resume", "retire"]
    assert complete(stackroll, "stackroll check web --re") == ["--repair"]
    assert complete(stackroll, "stackroll events --type gate.o") == ["gate.opened"]
    assert (complete(stackroll, "stackroll show "), stackroll.home.exists()) == ([], False)
    assert complete(stackroll, "stackroll show ", STACKROLL_URL=f"http://127.0.0.1:{free_port()}") == []


@pytest.mark.slow
def test_completion_of_stacks_and_open_gates(either, fleet):
    either(*fleet.up("v1"))
    gate = gate_named_in(either.start(*fleet.up("v2", SIGN_OFF)))
    # Tab offers nothing if the answer is slow, and is then pressed again.
    assert wait_until(lambda: complete(either, f"stackroll events -f {fleet.name[:-1]}")) == [fleet.name]
    assert wait_until(lambda: complete(either, f"stackroll approve {gate[:-8]}")) == [gate]
    shown = either("show", fleet.name).stdout
    assert re.search(rf"^to answer +stackroll approve\|abort {gate} ", shown, re.MULTILINE)
    assert re.search(r"^progress +roll: batch 1/2 \(web/2\), 2 in service", shown, re.MULTILINE)
