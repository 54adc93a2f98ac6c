"""Logs go to stderr: readable on a terminal, and one JSON object a line elsewhere."""

import logging
import os
import sys
from contextlib import suppress
from typing import Any

import structlog

_console = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)


def _for_people(logger: Any, level: str, entry: structlog.typing.EventDict) -> str:
    # To structlog's console, "stack" is a call stack, which it would print on a line of its own.
    named = {
        "stack_name" if key == "stack" else key: value for key, value in entry.items() if value is not None
    }
    return _console(logger, level, named)


class _Stderr(structlog.WriteLogger):
    """A full disk or a closed pipe loses a line of the log, and must not stop what was writing it."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    log = debug = info = warn = warning = fatal = failure = err = error = critical = exception = msg


def configure_logging(default_level: str, *, as_json: bool) -> None:
    name = os.environ.get("STACKROLL_LOG_LEVEL", default_level).upper()
    level = logging.getLevelNamesMapping().get(name, logging.INFO)
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,  # Plain tracebacks: a rich one would print local variables.
    ]
    renderer: structlog.typing.Processor = (
        _for_people if sys.stderr.isatty() and not as_json else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(sys.stderr),
        cache_logger_on_first_use=True,
    )
    # Libraries keep to warnings: below that they print URLs and message bodies.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)  # The bus logs a lost connection itself, once.
