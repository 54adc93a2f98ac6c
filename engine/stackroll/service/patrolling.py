"""A server's timer for scheduled checks. Every server runs it, and only a stack's owner acts."""

import asyncio

import structlog

from stackroll.errors import Unavailable
from stackroll.service.engine import Engine
from stackroll.store.seats import Fenced

log = structlog.get_logger()

_POLL_SECONDS = 1


async def check_regularly(engine: Engine) -> None:
    assert engine.coordinator
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            await engine.coordinator.start_due_checks()
        except (Unavailable, Fenced):  # The coordinator logs these, and the checks stay due.
            pass
        except Exception:
            log.exception("a bug in stackroll stopped the scheduled checks")
