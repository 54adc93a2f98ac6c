"""An owner for tasks that run beside their caller."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import structlog

log = structlog.get_logger()

_RESTART_SECONDS = 1


def describe_bug(error: BaseException) -> dict[str, str]:
    """For the log: what was raised and where, without its message, which may quote a secret."""
    return {"error": type(error).__name__, "traceback": "".join(traceback.format_tb(error.__traceback__))}


class Background:
    def __init__(self) -> None:
        self._tasks: dict[asyncio.Task[None], None] = {}

    def __len__(self) -> int:
        return len(self._tasks)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks[task := asyncio.create_task(work)] = None
        task.add_done_callback(self._reap)
        return task

    def keep_running(self, chore: Callable[[], Awaitable[None]]) -> None:
        """For a loop that the process cannot do without. If a bug ends it, it starts again."""

        async def restarting() -> None:
            while True:
                try:
                    return await chore()
                except Exception as error:
                    log.error("a bug in stackroll stopped a loop, which starts again", **describe_bug(error))
                await asyncio.sleep(_RESTART_SECONDS)

        self.spawn(restarting())

    async def close(self, grace: float = 0) -> None:
        if self._tasks and grace:
            await asyncio.wait(list(self._tasks), timeout=grace)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _reap(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", **describe_bug(error))
