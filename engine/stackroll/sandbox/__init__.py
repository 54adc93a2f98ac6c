"""Runs users' yaql and regular expressions in a process of their own, which the kernel stops at a limit.

Nothing within a process can interrupt a backtracking match or a huge multiplication. The limit is on
processor time, so a busy machine does not change the answer.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from stackroll.errors import Unavailable
from stackroll.limits import Limits


class _Sandbox:
    """One child, started on first use, that answers a line with a line."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[str] | None = None
        self._turn = threading.Lock()
        atexit.register(self._stop)

    def __call__(self, request: str, limits: Limits) -> str | None:
        bounds = [
            limits.max_expression_seconds,
            limits.max_expression_memory,
            limits.max_yaql_items,
            limits.max_value_bytes,
        ]
        with self._turn:
            for _ in range(2):  # An idle child may have been killed.
                try:
                    if answer := self._exchange(f"[{json.dumps(bounds)}, {request}]\n"):
                        return answer
                except BaseException:  # Its answer would be taken for that of the next request.
                    self._stop()
                    raise
                if (code := self._stop()) == -signal.SIGPROF:
                    return None
        problem = f"the expression ended its process, with code {code}"
        return json.dumps({"error": problem, "discreet": True, "seconds": limits.max_expression_seconds})

    def _exchange(self, line: str) -> str | None:
        child = self._child = self._child or _start()
        assert child.stdin
        assert child.stdout
        with suppress(BrokenPipeError):
            child.stdin.write(line)
            child.stdin.flush()
        answer: str = child.stdout.readline()
        return answer if answer.endswith("\n") else None

    def _stop(self) -> int | None:
        child, self._child = self._child, None
        if child is None:
            return None
        with suppress(BrokenPipeError), child:
            child.kill()
        return child.wait()


def _start() -> subprocess.Popen[str]:
    # A fixed hash seed gives yaql's sets the same order in every run.
    environment = {"PYTHONHASHSEED": "0", "TZ": "UTC", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    environment |= {
        name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ
    }
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", Path(__file__).with_name("child.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            text=True,
            start_new_session=True,  # Ctrl-C is for the parent, and the child ends with its input.
        )
    except OSError as error:
        raise Unavailable(f"cannot start the process that evaluates expressions: {error}") from None


_for_loop, _for_threads = _Sandbox(), _Sandbox()


def sandbox(request: str, limits: Limits) -> str | None:
    """The event loop has a child of its own, or it would wait for work that was moved off it."""
    on_loop = threading.current_thread() is threading.main_thread()
    return (_for_loop if on_loop else _for_threads)(request, limits)
