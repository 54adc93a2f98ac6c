"""A transport is a way to a shell on a server. This is its interface, and the local one."""

import asyncio
import socket
import subprocess
from dataclasses import dataclass
from typing import Protocol

from stackroll_workers.local.scripts import inherited_environment
from stackroll_workers.local.supervised import until
from stackroll_workers.resource_type import PermanentError

_SH = "/bin/sh"
BOOTSTRAP = 'IFS= read -r line && eval "$(printf %b "$line")"'
"""The only text that is ever on a command line. It takes the supervisor from the first line of input."""


class Severed(Exception):
    """The shell or the way to it was lost. What it had started may still be running."""


class Unreachable(PermanentError):
    """No shell could be had on the server."""


@dataclass(frozen=True, slots=True)
class Answer:
    exit_code: int
    printed: bytes


class Shell(Protocol):
    async def __call__(self, request: bytes) -> Answer:
        """Run BOOTSTRAP in a process group of its own, with this input. A cancellation leaves it running."""


async def local_shell(request: bytes) -> Answer:
    # Not asyncio's subprocess, which is killed with its transport.
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            child = subprocess.Popen(
                [_SH, "-c", BOOTSTRAP, "stackroll"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=theirs.fileno(),
                env=inherited_environment(),
                start_new_session=True,
            )
        ours.setblocking(False)
        loop, printed = asyncio.get_running_loop(), bytearray()
        await loop.sock_sendall(ours, request)
        while chunk := await loop.sock_recv(ours, 1 << 16):
            printed += chunk
    await until(lambda: child.poll() is not None)
    if child.returncode < 0:
        raise Severed("its supervisor was killed")
    return Answer(child.returncode, bytes(printed))
