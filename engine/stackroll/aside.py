"""Keeps long pure work off the event loop, and says which work is long."""

import asyncio
import re
from collections.abc import Callable
from typing import Any, TypeVar

from stackroll_schemas.sources import Source

T = TypeVar("T")

LARGE_STACK = 2000
LARGE_SOURCE_BYTES = 200_000
_SLOW_FUNCTION = re.compile(r"yaql|allowed_pattern|repeat\b")


async def aside_if(large: bool, work: Callable[..., T], *args: Any) -> T:
    """Long pure work goes to a thread, so that the loop can still renew leases and answer requests."""
    return await asyncio.to_thread(work, *args) if large else work(*args)


def is_costly(source: Source) -> bool:
    """Whether compiling and checking it may take long: it is large, or has a function that can be slow."""
    text = source.model_dump_json()
    return len(text) > LARGE_SOURCE_BYTES or _SLOW_FUNCTION.search(text) is not None
