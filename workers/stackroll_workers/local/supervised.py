"""A program that outlives the worker that starts it, and whose fate any later worker can learn.

A small shell supervises the program and writes its exit code to a folder. Both inherit a lock on a
file there, so "is it running?" is a question for the kernel and never a guess from a process id.
"""

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Annotated

from pydantic import Field

from stackroll_workers.durable import sync_folder
from stackroll_workers.local.scripts import inherited_environment
from stackroll_workers.output import REASON_BYTES, tail
from stackroll_workers.resource_type import Text

Environment = dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Text]

# The lock arrives as standard input. The trap keeps the supervisor until the program has ended.
_SUPERVISOR = """
folder=$1; shift
exec 9<&0 </dev/null
trap : TERM
echo $$ > "$folder/group" || exit
sh -c 'echo $$ > "$0/pid"; exec "$@"' "$folder" "$@" >> "$folder/stdout" 2>> "$folder/stderr"
echo $? > "$folder/exit"
"""


class Supervised:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def started(self) -> bool:
        return (self.folder / "group").exists()

    @property
    def running(self) -> bool:
        if self._child:
            self._child.poll()
        return self.exit_code is None and self._locked()

    @property
    def exit_code(self) -> int | None:
        return self._number("exit")

    @property
    def pid(self) -> int | None:
        return self._number("pid")

    async def start(self, argv: Sequence[str], env: Mapping[str, str], cwd: str | None) -> None:
        """At most once for each folder, which must exist, whoever else tries."""
        group = self.folder / "group"
        with (self.folder / "lock").open("w") as lock:
            await until(lambda: _take(lock, fcntl.LOCK_EX) or group.exists())
            if group.exists():
                return
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _SUPERVISOR, "stackroll", str(self.folder), *argv],
                stdin=lock,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**inherited_environment(), **env},
                cwd=cwd,
                start_new_session=True,
            )

    async def wait(self) -> None:
        await until(lambda: not self.running)

    async def stop(self, grace: float) -> None:
        """End the program and whatever it started."""
        await until(lambda: self._number("group") is not None or not self._locked())
        group = self._number("group")
        if group is None or not self._locked():
            return
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, TimeoutError):
                os.killpg(group, number)
                async with asyncio.timeout(grace):
                    await self.wait()

    def output(self, stream: str, limit: int) -> str:
        """The end of "stdout" or "stderr": at most `limit` bytes, after a note if there were more."""
        try:
            with (self.folder / stream).open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                start = file.seek(max(0, size - limit))
                return tail(file.read(size - start), size, limit)
        except FileNotFoundError:
            return ""

    def last_words(self) -> str:
        """The end of the program's output, for a reason."""
        return (self.output("stderr", REASON_BYTES) or self.output("stdout", REASON_BYTES)).strip()

    def erase(self) -> None:
        with suppress(FileNotFoundError):
            # At a stroke, so that nobody finds the folder without its record of a start.
            shutil.rmtree(self.folder.rename(self.folder.with_name(f".{os.urandom(8).hex()}")))
            sync_folder(self.folder.parent)

    def _locked(self) -> bool:
        try:
            with (self.folder / "lock").open() as lock:
                return not _take(lock, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def _number(self, name: str) -> int | None:
        try:
            return int((self.folder / name).read_text(encoding="ascii"))
        except (FileNotFoundError, ValueError):  # The file is empty while it is being written.
            return None


def _take(lock: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def until(condition: Callable[[], bool]) -> None:
    """Poll, since a process that another worker started gives us nothing to wait on."""
    pause = 0.001
    while not condition():
        await asyncio.sleep(pause)
        pause = min(pause * 1.3, 0.1)
