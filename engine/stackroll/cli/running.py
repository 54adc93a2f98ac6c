"""Runs a command's coroutine, and turns its ending into an exit code."""

from __future__ import annotations

import functools
import gc
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any

import click

FAILED, REFUSED, INTERRUPTED = 1, 2, 130

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def asynchronous(log_level: str = "error") -> Callable[[Callable[..., Coroutine[Any, Any, int | None]]], Any]:
    """Makes an async function into a command's body. What it returns is the exit code."""

    def decorate(body: Callable[..., Coroutine[Any, Any, int | None]]) -> Any:
        @functools.wraps(body)
        def run(**options: Any) -> None:
            # A large stack is millions of objects and no garbage, so the collector's default pace is waste.
            gc.set_threshold(100_000, 50, 100)
            import uvloop

            from stackroll.cli.printing import print_failure
            from stackroll.errors import Refused, Unavailable
            from stackroll.logs import configure_logging

            configure_logging(log_level, as_json=options.get("as_json", False))
            try:
                code = uvloop.run(body(**options))
                sys.stdout.flush()
            except (Refused, Unavailable) as error:
                print_failure(error, as_json=options.get("as_json", False))
                code = REFUSED if isinstance(error, Refused) else FAILED
            except KeyboardInterrupt:
                code = INTERRUPTED
            except BrokenPipeError:  # As with `| head`.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                code = 0
            except OSError as error:
                print_failure(error, as_json=options.get("as_json", False))
                code = FAILED
            sys.exit(code or 0)

        return run

    return decorate
