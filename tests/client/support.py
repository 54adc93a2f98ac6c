"""A small fleet of files under a person's gate, and ways to watch what happens to it."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
from contextlib import suppress

from stackroll_schemas.jobs import ApplyJob
from tests.support.commands import COMMAND
from tests.support.templates import group, hot, rollout
from tests.support.waiting import wait_until

SIGN_OFF = {"sign_off": {"when": "after_batch"}}


class Fleet:
    """Three files that hold their release, rolled one and then two at a time."""

    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        self.path = folder / "fleet.json"

    def template(self, gates=None, **policy):
        properties = {"path": f"{self.folder}/member-%index%", "content": {"get_param": "release"}}
        return hot(
            {"web": group(3, {"type": "Local::File", "properties": properties})},
            parameters={"release": {"type": "string"}},
            policies=rollout("web", steps=[1, 2], gates=gates or {}, **policy),
        )

    def job(self, release, gates=None, **policy):
        template = self.template(gates, **policy)
        return ApplyJob(stack=self.name, template=template, parameters={"release": release})

    def up(self, release, gates=None, **policy):
        """The arguments of the command."""
        self.path.write_text(json.dumps(self.template(gates, **policy)))
        return ("up", self.name, "-t", self.path, "-p", f"release={release}")

    @property
    def releases(self):
        return sorted(path.read_text() for path in self.folder.glob("member-?"))


def gate_named_in(process, number=1):
    """The id in the numbered `stackroll approve` line of a background command's output."""

    def gates():
        found = re.findall(r"stackroll approve (\S+)\n", process.log.read_text())
        assert found[number - 1 :] or process.poll() is None, process.log.read_text()
        return found[number - 1 :]

    return wait_until(gates, "a gate")[0]


class Terminal:
    """The real command, with a pseudo-terminal that controls it."""

    def __init__(self, stackroll, *arguments):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 200, 0, 0))
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=stackroll.folder,
            env=stackroll.env | {"TERM": "xterm"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.slave, self.raw, self._read_to = slave, b"", 0

    @property
    def text(self):
        with suppress(OSError):
            while select.select([self._master], [], [], 0)[0]:
                self.raw += os.read(self._master, 65536)
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.raw.decode(errors="replace"))

    def expect(self, words):
        """Wait for words that come after the last ones expected."""

        def end():
            ended, at = self.process.poll() is not None, self.text.find(words, self._read_to)
            assert at >= 0 or not ended, f"no {words!r} in:\n{self.text}"
            return at >= 0 and at + len(words)

        self._read_to = wait_until(end, repr(words))

    def type(self, keys):
        os.write(self._master, keys.encode())

    def exit_code(self):
        wait_until(lambda: self.text is not None and self.process.poll() is not None, "the command to end")
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.slave)
        os.close(self._master)
