"""Takes deliveries from some queues, and settles each on every path."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import structlog
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage, AbstractQueue

from stackroll.bus.channels import KeptChannel, Line, translating
from stackroll.bus.topology import QueueSpec
from stackroll.racing import briefly
from stackroll_workers.link import BusError

log = structlog.get_logger()

Handler = Callable[[AbstractIncomingMessage], Awaitable[bool]]
"""False sends the message to the dead letters. If it raises, the message is delivered again."""

_MOMENT_SECONDS = 0.5


async def declare(channel: AbstractChannel, spec: QueueSpec) -> AbstractQueue:
    queue = await channel.declare_queue(spec.name, durable=True, arguments=spec.arguments)
    if spec.exchange:
        await queue.bind(await channel.declare_exchange(spec.exchange, "fanout", durable=True))
    return queue


class Consumer:
    def __init__(
        self, line: Line, queues: Sequence[QueueSpec], handle: Handler, prefetch: int, priority: int
    ) -> None:
        self._queues, self._handle, self._prefetch = queues, handle, prefetch
        self._arguments: dict[str, Any] = {"x-priority": priority}
        self.channel = KeptChannel(line, queues[0].name, self._subscribe, confirms=False)
        self._tags: dict[str, AbstractQueue] = {}
        self._handling: set[Any] = set()

    async def stop(self) -> None:
        """What is not settled within a moment goes back to its queue."""
        try:
            if self.channel.working:
                await briefly(self._wind_down())
        finally:
            await self.channel.close()

    async def _subscribe(self, channel: AbstractChannel) -> None:
        await channel.set_qos(prefetch_count=self._prefetch)
        declared = [await declare(channel, spec) for spec in self._queues]
        self._tags = {
            await queue.consume(self._settle, arguments=self._arguments): queue for queue in declared
        }

    async def _wind_down(self) -> None:
        for tag, queue in self._tags.items():
            await queue.cancel(tag)
        if self._handling:
            await asyncio.wait(self._handling, timeout=_MOMENT_SECONDS)

    async def _settle(self, delivery: AbstractIncomingMessage) -> None:
        self._handling.add(task := asyncio.current_task())
        try:
            try:
                settlement = delivery.ack if await self._handle(delivery) else delivery.reject
            except Exception as error:
                log.warning(
                    "a message will be delivered again", queue=delivery.routing_key, error=repr(error)
                )
                await asyncio.sleep(_MOMENT_SECONDS)
                settlement = delivery.nack
            with suppress(BusError), translating():  # If the channel is gone, the broker delivers it again.
                await settlement()
        finally:
            self._handling.discard(task)
