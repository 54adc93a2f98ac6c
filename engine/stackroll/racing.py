"""Waits for whichever of several things happens first."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


async def first_of(*rivals: Awaitable[T]) -> T:
    """The result or exception of the first to end, or to be listed in a tie. The rest are cancelled."""
    tasks = [asyncio.ensure_future(rival) for rival in rivals]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in ended).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
