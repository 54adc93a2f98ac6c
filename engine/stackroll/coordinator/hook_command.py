"""Runs a gate's command: the message on its stdin, and its exit code as the verdict."""

import asyncio
import errno
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from stackroll.coordinator.hook_http import MAX_SHOWN_REASON
from stackroll.settings import PREFIX
from stackroll_schemas.gates import Verdict
from stackroll_workers.local.scripts import inherited_environment
from stackroll_workers.output import tail, with_words

_KEPT_BYTES = 64 * 1024
_READ_BYTES = 1 << 20
"""The most that a pipe holds, so one read empties it."""
_ADVICE = {
    errno.ENOENT: (
        "; a script needs its folder, as in ./NAME, Unix line ends, and in its #! line a program that exists"
    ),
    errno.EACCES: "; make it executable with chmod +x",
    errno.ENOEXEC: "; a script must begin with a line such as #!/bin/sh",
}


async def run_command(
    argv: Sequence[str],
    body: bytes,
    event_type: str,
    mask: Callable[[str], str],
    traceparent: str | None = None,
) -> Verdict:
    """Exit 0 approves, and anything else aborts. The end of the output is the reason."""
    env = inherited_environment()
    env |= {"TRACEPARENT": traceparent} if traceparent else {}
    with _Pipes(body + b"\n") as pipes:
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=pipes.stdin,
                stdout=pipes.stdout,
                stderr=pipes.stdout,
                env=env | {f"{PREFIX}EVENT": event_type},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = (
                f"{error.strerror}{_ADVICE.get(error.errno or 0, '')}"
                if isinstance(error, OSError)
                else error
            )
            return Verdict(verdict="abort", reason=f"the command could not start: {cause}")
        try:
            await process.wait()
        finally:
            # Also what it left in the background, which must not act on a batch that has moved on.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            code = await process.wait()
        words = pipes.last_words(mask)
    if not code:
        return Verdict(verdict="approve", reason=words)
    ending = f"exit code {code}" if code > 0 else f"killed by signal {-code}"
    return Verdict(verdict="abort", reason=with_words(ending, words))


class _Pipes(ExitStack):
    """Feeds a command and keeps the end of its output.

    The loop's own pipes will not do. With asyncio's, `wait` also waits for every child that inherited
    them, and uvloop's are sockets, which a script cannot open as /dev/stdin or /dev/stderr.
    """

    def __init__(self, message: bytes) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        self._unsent, self._tail, self._size = memoryview(message), b"", 0
        self.stdin, feed = os.pipe()
        self._drain, self.stdout = os.pipe()
        self._feeding = self.enter_context(ExitStack())
        self._feeding.callback(os.close, feed)
        self._feeding.callback(self._loop.remove_writer, feed)
        for end in (self.stdin, self.stdout, self._drain):
            self.callback(os.close, end)
        self.callback(self._loop.remove_reader, self._drain)
        for end in (feed, self._drain):
            os.set_blocking(end, False)
        self._loop.add_writer(feed, self._write, feed)
        self._loop.add_reader(self._drain, self._read)

    def last_words(self, mask: Callable[[str], str]) -> str:
        self._read()
        return mask(tail(self._tail, self._size, _KEPT_BYTES)).strip()[-MAX_SHOWN_REASON:]

    def _write(self, feed: int) -> None:
        with suppress(BlockingIOError):
            self._unsent = self._unsent[os.write(feed, self._unsent) :]
        if not self._unsent:
            self._feeding.close()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            chunk = os.read(self._drain, _READ_BYTES)
            self._tail, self._size = (self._tail + chunk)[-_KEPT_BYTES:], self._size + len(chunk)
