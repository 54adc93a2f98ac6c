"""The real command at a pseudo-terminal."""

import json
import os

import pytest

from tests.client.support import SIGN_OFF, Terminal
from tests.support.templates import hot

SHOW_CURSOR, HIDE_CURSOR = b"\x1b[?25h", b"\x1b[?25l"


def test_up_asks_a_gate_in_place_and_stops_asking_when_someone_else_answers(either, fleet):
    either(*fleet.up("v1"))
    with Terminal(either, *fleet.up("v2", SIGN_OFF)) as terminal:
        terminal.expect("Gate sign_off, after batch 1/2")
        terminal.expect("Approve?")
        terminal.type("y")  # Half an answer, which must not count for the next gate.
        either("approve", either.json("gates", fleet.name)[0]["gate"], "--reason", "from elsewhere")
        terminal.expect("from elsewhere")
        terminal.expect("Gate sign_off, after batch 2/2")
        terminal.expect("Approve?")
        terminal.type("\n")
        terminal.expect("Approve?")
        terminal.type("n too slow\n")
        terminal.expect("failed: gate 'sign_off' of batch 2 was aborted by ")
        terminal.expect("too slow")
        assert (terminal.exit_code(), fleet.releases) == (1, ["v1"] * 3)


@pytest.mark.slow
def test_ctrl_c_at_a_question_leaves_the_terminal_sound_and_a_rerun_asks_again(stackroll, fleet):
    stackroll(*fleet.up("v1"))
    with Terminal(stackroll, *fleet.up("v2", SIGN_OFF)) as terminal:
        terminal.expect("Approve?")
        terminal.type("\x03")
        terminal.expect("run the same command again")
        assert terminal.exit_code() == 130
        assert "Traceback" not in terminal.text
        assert terminal.raw.rfind(SHOW_CURSOR) > terminal.raw.rfind(HIDE_CURSOR)
        assert os.get_blocking(terminal.slave)
    with Terminal(stackroll, *fleet.up("v2", SIGN_OFF)) as terminal:
        terminal.expect("Approve?")
        terminal.type("y\n")
        terminal.expect("batch 2/2 (")
        terminal.expect("Approve?")
        terminal.type("\x04")
        terminal.expect("To go on:  stackroll approve ")
        stackroll("approve", stackroll.json("gates")[0]["gate"])
        assert (terminal.exit_code(), fleet.releases) == (0, ["v2"] * 3)


@pytest.mark.slow
def test_nothing_is_destroyed_without_a_yes(either, fleet):
    def up(path):
        file = {"type": "Local::File", "properties": {"path": str(fleet.folder / path), "content": path}}
        return "up", fleet.name, "-t", either.write("app.json", json.dumps(hot({"page": file})))

    either(*up("member-1"))
    for answer, code, left in (("\n", 2, ["member-1"]), ("y\n", 0, ["member-2"])):
        with Terminal(either, *up("member-2")) as terminal:
            terminal.expect("replace page")
            terminal.expect("Go on? [y/N]")
            terminal.type(answer)
            assert (terminal.exit_code(), fleet.releases) == (code, left)
    with Terminal(either, "down", fleet.name) as terminal:
        terminal.expect("its 1 resource? [y/N]")
        terminal.type("yes\n")
        assert (terminal.exit_code(), fleet.releases) == (0, [])
