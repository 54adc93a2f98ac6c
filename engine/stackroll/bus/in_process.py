"""The bus of an engine that has no broker. Messages pass as objects."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any

from stackroll.bus.bus import JobHandler, Stop
from stackroll_schemas.events import Event
from stackroll_schemas.jobs import Reply
from stackroll_schemas.tasks import Directive, Report, TaskBatch
from stackroll_workers.link import BusError

Handler = Callable[[Any], Awaitable[None]]


class _Queue:
    """Keeps messages while it has no consumer, and shares them out in turn."""

    def __init__(self) -> None:
        self.consumers: deque[Handler] = deque()
        self.waiting: deque[Any] = deque()


class InProcessBus:
    external = False
    healthy = True

    def __init__(self) -> None:
        self._queues: defaultdict[str | int, _Queue] = defaultdict(_Queue)
        self._workers: dict[str, Callable[[Directive], None]] = {}
        self._deliveries: set[asyncio.Task[None]] = set()

    async def consume_tasks(
        self, types: Collection[str], handle: Callable[[TaskBatch], Awaitable[None]]
    ) -> Stop:
        return self._consume(list(types), handle)

    async def consume_reports(self, seat: int, handle: Callable[[Report], Awaitable[None]]) -> Stop:
        return self._consume([seat], handle)

    async def consume_directives(self, worker: str, handle: Callable[[Directive], None]) -> None:
        self._workers[worker] = handle

    async def consume_jobs(self, handle: JobHandler, at_once: int) -> Stop:
        return self._consume([], _ignore)

    async def send_tasks(self, batch: TaskBatch) -> None:
        self._put(self._queues[batch.type], batch)

    async def send_report(self, seat: int, report: Report) -> None:
        self._put(self._queues[seat], report)

    async def send_directive(self, worker: str, directive: Directive) -> None:
        if handle := self._workers.get(worker):
            handle(directive)

    async def send_reply(self, reply_to: str, correlation_id: str | None, reply: Reply) -> None:
        """No producer is on this bus."""

    async def publish_events(self, events: Sequence[Event]) -> None:
        """No listener is on this bus."""

    async def send_to_hook(self, queue: str, body: bytes, headers: Mapping[str, str]) -> None:
        raise BusError("a queue gate needs a broker: set STACKROLL_BROKER")

    async def close(self) -> None:
        self._queues.clear()
        for delivery in self._deliveries:
            delivery.cancel()
        await asyncio.gather(*self._deliveries, return_exceptions=True)

    def _consume(self, names: list[Any], handle: Handler) -> Stop:
        queues = [self._queues[name] for name in names]
        for queue in queues:
            queue.consumers.append(handle)
            while queue.waiting:
                self._put(queue, queue.waiting.popleft())

        async def stop() -> None:
            for queue in queues:
                queue.consumers.remove(handle)

        return stop

    def _put(self, queue: _Queue, message: Any) -> None:
        if not queue.consumers:
            return queue.waiting.append(message)
        queue.consumers.rotate()
        self._deliveries.add(
            delivery := asyncio.create_task(self._deliver(queue, queue.consumers[0], message))
        )
        return delivery.add_done_callback(self._deliveries.discard)

    async def _deliver(self, queue: _Queue, handle: Handler, message: Any) -> None:
        try:
            await handle(message)
        except Exception:
            await asyncio.sleep(0.1)
            self._put(queue, message)


async def _ignore(message: Any) -> None:
    pass
