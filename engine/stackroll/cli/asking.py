"""Questions at the terminal."""

import asyncio
import os
import sys
import termios

from stackroll.cli.printing import plain, say
from stackroll.errors import Refused

YES, NO = ("y", "yes"), ("n", "no")
_MAX_LINE_BYTES = 4096


def can_ask() -> bool:
    """A job in the background may not: reading would stop it, and its engine with it."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # A terminal that does not control this process has no background.
        return True


async def ask(prompt: str) -> str | None:
    """A line, or None after Ctrl-D. The engine goes on meanwhile, and the wait can be cancelled."""
    loop, typed, keyboard = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
    termios.tcflush(keyboard, termios.TCIFLUSH)  # What was typed earlier answers some other question.
    print(plain(prompt), end="", file=sys.stderr, flush=True)
    loop.add_reader(keyboard, typed.set)
    line = b""
    try:
        await typed.wait()
        line = os.read(keyboard, _MAX_LINE_BYTES)
    finally:
        loop.remove_reader(keyboard)
        os.set_blocking(keyboard, True)  # The loop leaves it, and with it the terminal, non-blocking.
        if not line.endswith(b"\n"):
            termios.tcflush(keyboard, termios.TCIFLUSH)  # Or half an answer would go to the shell.
            say("")
    return line.decode(errors="replace").strip() if line.endswith(b"\n") else None


async def require_consent(action: str) -> None:
    if not can_ask():
        raise Refused(f"to {action}, add --yes", "needs_consent")
    if (await ask(f"{action[0].upper()}{action[1:]}? [y/N] ") or "").lower() not in YES:
        raise Refused("nothing was changed", "needs_consent")
