"""What the database and the broker have in common: an address with a password, and not always being up."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import structlog

from stackroll.errors import Refused, Unavailable
from stackroll_workers import outages
from stackroll_workers.link import BusError

log = structlog.get_logger()

_RETRY_SECONDS = 1
_OUTAGES = (BusError, Unavailable)

persistently = partial(outages.persistently, outages=_OUTAGES)
"""Until the broker or the store is back."""


class Denied(Unavailable):
    """The server is up and will not have us. That takes an operator, so it is no use waiting at start."""


def check_address(setting: str, url: str) -> None:
    """Where a URL is ambiguous, a driver takes part of the password for a host or a path, and prints it."""
    with suppress(ValueError):
        if url.count("@") == urlsplit(url).netloc.count("@") <= 1:
            return
    raise unreadable_address(setting)


def unreadable_address(setting: str) -> Refused:
    return Refused(f"{setting} is not a valid URL; in a password, percent-encode each of @ / ? # [ ] %")


async def once_reachable(run: Callable[[], Awaitable[None]], stop: asyncio.Event) -> None:
    """Run a daemon, starting it again for as long as its database or broker is not up."""
    problem = None
    while not stop.is_set():
        try:
            return await run()
        except Denied:
            raise
        except _OUTAGES as error:
            if problem != (problem := str(error)):
                log.warning("waiting to start", problem=problem)
        with suppress(TimeoutError):
            async with asyncio.timeout(_RETRY_SECONDS):
                await stop.wait()
    return None
