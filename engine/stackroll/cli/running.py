"""Runs a command's coroutine, and turns its ending into an exit code."""

from __future__ import annotations

import functools
import gc
import json
import os
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any

import click

import stackroll_schemas

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
_COLLECTION_SECONDS = 60
_LULL_SHARE = 0.3
"""Of a second on the processor."""

Body = Callable[..., Coroutine[Any, Any, int | None]]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def asynchronous(log_level: str = "error", *, describes: bool = False) -> Callable[[Body], Any]:
    """Makes an async function into a command's body. What it returns is the exit code.

    One that `describes` shows the descriptions of properties or of the API.
    """

    def decorate(body: Body) -> Any:
        @functools.wraps(body)
        def run(**options: Any) -> None:
            stackroll_schemas.describes_fields = describes
            try:
                sys.exit(_run(body, options, log_level))
            except KeyboardInterrupt:
                sys.exit(INTERRUPTED)
            finally:
                gc.freeze()  # Or Python would search all that it has for garbage, on its way out.

        return run

    return decorate


def _run(body: Body, options: dict[str, Any], log_level: str) -> int:
    # A large stack is millions of objects and no garbage, so the collector's default pace is waste.
    gc.set_threshold(1_000_000, 10, 100)
    _load_structlog_alone()
    import asyncio

    import uvloop

    from stackroll.cli.printing import print_failure
    from stackroll.errors import Refused, Unavailable
    from stackroll.logs import configure_logging

    as_json = options.get("as_json", False)
    configure_logging(log_level, as_json=as_json)
    try:
        _require_text(options)
        code = uvloop.run(body(**options))
        sys.stdout.flush()
    except asyncio.CancelledError:  # By SIGTERM.
        return INTERRUPTED
    except BrokenPipeError:  # As with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (Refused, Unavailable, OSError) as error:
        print_failure(error, as_json=as_json)
        return REFUSED if isinstance(error, Refused) else FAILED
    return code or 0


def _load_structlog_alone() -> None:
    """It would load most of Rich, for tracebacks that we never print."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        import structlog  # noqa: F401

        del sys.modules["rich"]


def collect_regularly() -> None:
    """For a daemon. At the pace that `_run` sets, finished stacks and lost connections would lie for days."""
    import asyncio

    def collect(kept: int, before: int, worked: float, due: float) -> None:
        blocks = sys.getallocatedblocks()
        # A collection stops all work, for seconds if a stack is large, so a routine one waits for a lull.
        in_a_lull = time.process_time() - worked < _LULL_SHARE
        # While memory is still growing, a large stack is being worked on and little of it is garbage.
        if (in_a_lull and loop.time() >= due) or 2 * kept < blocks < before * 1.01:
            gc.collect()
            kept, due = sys.getallocatedblocks(), loop.time() + _COLLECTION_SECONDS
        loop.call_later(1, collect, kept, blocks, time.process_time(), due)

    loop = asyncio.get_running_loop()
    gc.freeze()  # The modules loaded so far need never be looked at again.
    collect(0, 0, time.process_time(), 0)


def _require_text(options: dict[str, Any]) -> None:
    """Python passes on an argument's stray bytes as surrogates, which no job or query can carry."""
    from stackroll.errors import Refused

    for name, value in options.items():
        try:
            json.dumps(value, ensure_ascii=False, default=str).encode()
        except UnicodeError:
            raise Refused(f"the value of {name} is not UTF-8 text") from None
