"""Keeps trying through an outage, for what must get through however long that takes."""

from collections.abc import Awaitable, Callable
from typing import Any

import structlog
from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential

from stackroll_workers.link import BusError

log = structlog.get_logger()


async def persistently(
    work: Callable[..., Awaitable[Any]], *args: Any, outages: tuple[type[Exception], ...] = (BusError,)
) -> Any:
    try:
        return await work(*args)
    except outages as error:  # Set up only now, since retrying costs more than a send does.
        log.warning("trying again until it works", problem=str(error))
    retrying = AsyncRetrying(retry=retry_if_exception_type(outages), wait=wait_exponential(0.05, max=1))
    return await retrying(work, *args)
