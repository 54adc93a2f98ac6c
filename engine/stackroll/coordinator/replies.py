"""Lets callers in this process hear of their jobs without polling the store."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from stackroll_schemas.jobs import Reply


class Replies:
    def __init__(self) -> None:
        self._listeners: dict[tuple[str, str | None], list[asyncio.Queue[Reply]]] = {}

    @contextmanager
    def listening(self, project: str, job_id: str) -> Iterator[asyncio.Queue[Reply]]:
        queue: asyncio.Queue[Reply] = asyncio.Queue()
        listeners = self._listeners.setdefault((project, job_id), [])
        listeners.append(queue)
        try:
            yield queue
        finally:
            listeners.remove(queue)
            if not listeners:
                del self._listeners[project, job_id]

    def announce(self, project: str, reply: Reply) -> None:
        for queue in self._listeners.get((project, reply.id), ()):
            queue.put_nowait(reply)
