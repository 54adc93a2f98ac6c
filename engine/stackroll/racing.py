"""Waits that end early: when something else happens first, or when they are cancelled."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")

_FAREWELL_SECONDS = 2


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


async def briefly(closing: Awaitable[object]) -> None:
    """A farewell that a dead or blocked peer cannot hold up, and whose errors do not matter."""
    task = asyncio.ensure_future(closing)
    try:
        await asyncio.wait([task], timeout=_FAREWELL_SECONDS)
    finally:
        while task.cancel():  # Once is not enough: aiormq then waits again for what it could not send.
            await asyncio.wait([task], timeout=0.01)
        await asyncio.gather(task, return_exceptions=True)


def is_being_cancelled() -> bool:
    """Tells a CancelledError that is meant for this task from one that only ended something it awaited."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
