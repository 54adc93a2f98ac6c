"""The bus on RabbitMQ. Tasks, reports and directives are sealed; jobs, replies and events are plain JSON."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

import aio_pika
import structlog
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage, AbstractRobustConnection
from aio_pika.exceptions import AMQPError, ChannelInvalidStateError, ChannelPreconditionFailed
from pamqp.commands import Basic
from pydantic import ValidationError

from stackroll.bus import topology
from stackroll.bus.bus import JobHandler, Oversized, Stop
from stackroll.bus.topology import QueueSpec
from stackroll.errors import Unavailable
from stackroll_schemas.amqp import CLOUDEVENTS_JSON, EVENTS_EXCHANGE, JOBS_EXCHANGE
from stackroll_schemas.base import Message
from stackroll_schemas.events import Event
from stackroll_schemas.jobs import Reply
from stackroll_schemas.sealing import Keyring, SealError
from stackroll_schemas.tasks import Directive, Report, TaskBatch
from stackroll_workers.link import BusError

log = structlog.get_logger()
M = TypeVar("M", bound=Message)

MAX_MESSAGE_BYTES = (16 << 20) - 1024
"""The default from RabbitMQ 4.0. A larger message would close the channel every time it was sent."""
_CONFIRM_SECONDS = 10
_SLOW_CONFIRM_SECONDS = 2
_FAULTS = (AMQPError, ChannelInvalidStateError, OSError, RuntimeError)
_PERSISTENT = 2


class RabbitBus:
    external = True

    def __init__(
        self,
        publishing: AbstractRobustConnection,
        consuming: AbstractRobustConnection,
        keyring: Keyring,
        queue_type: str,
    ) -> None:
        # Two connections: a broker that is short of memory or disk stops reading from one that publishes.
        self._publishing, self._consuming = publishing, consuming
        self._keyring, self._queue_type = keyring, queue_type
        self._channel: AbstractChannel
        self._consumers: set[AbstractChannel] = set()
        self._declared: set[str] = set()
        self._declaring = asyncio.Lock()
        self._unconfirmed: dict[object, float] = {}

    @classmethod
    async def connect(cls, url: str, keyring: Keyring, queue_type: str) -> Self:
        connections = []
        try:
            # A short heartbeat returns a frozen process's unacknowledged messages to their queues.
            for _ in range(2):
                connections.append(
                    await aio_pika.connect_robust(url, timeout=10, heartbeat=5, reconnect_interval=1)
                )
            bus = cls(connections[0], connections[1], keyring, queue_type)
            await bus._declare_shared()
        except _FAULTS as error:
            for connection in connections:
                await connection.close()
            raise Unavailable(f"cannot reach the broker: {str(error) or type(error).__name__}") from error
        return bus

    @property
    def healthy(self) -> bool:
        oldest = next(iter(self._unconfirmed.values()), None)
        stalled = oldest is not None and time.monotonic() - oldest > _SLOW_CONFIRM_SECONDS
        connected = self._publishing.connected.is_set() and self._consuming.connected.is_set()
        return connected and not stalled and not any(channel.is_closed for channel in self._consumers)

    async def consume_tasks(
        self, types: Collection[str], handle: Callable[[TaskBatch], Awaitable[None]]
    ) -> Stop:
        queues = [topology.tasks(name, self._queue_type) for name in types]
        return await self._consume(queues, self._opening(TaskBatch, handle), prefetch=4)

    async def consume_reports(self, seat: int, handle: Callable[[Report], Awaitable[None]]) -> Stop:
        queue = topology.reports(seat, self._queue_type)
        return await self._consume([queue], self._opening(Report, handle), prefetch=256)

    async def consume_directives(self, worker: str, handle: Callable[[Directive], None]) -> None:
        async def obey(directive: Directive) -> None:
            handle(directive)

        await self._consume([topology.directives(worker)], self._opening(Directive, obey), prefetch=256)

    async def consume_jobs(self, handle: JobHandler) -> Stop:
        return await self._consume(
            [topology.JOBS], lambda m: handle(m.body, m.reply_to, m.correlation_id), prefetch=64
        )

    async def send_tasks(self, batch: TaskBatch) -> None:
        await self._send_sealed(topology.tasks(batch.type, self._queue_type), batch)

    async def send_report(self, seat: int, report: Report) -> None:
        try:
            await self._send_sealed(topology.reports(seat, self._queue_type), report)
        except Oversized:
            middle = len(report.results) // 2
            await self.send_report(seat, report.model_copy(update={"results": report.results[:middle]}))
            await self.send_report(
                seat, report.model_copy(update={"results": report.results[middle:], "leases": []})
            )

    async def send_directive(self, worker: str, directive: Directive) -> None:
        await self._publish("", topology.directives(worker).name, self._seal(directive))

    async def send_reply(self, reply_to: str, correlation_id: str | None, reply: Reply) -> None:
        body = reply.model_dump_json().encode()
        if len(body) > MAX_MESSAGE_BYTES:
            reason = "the plan is too large for a message; get it from /v1/{project}/jobs/{id}"
            body = reply.model_copy(update={"plan": None, "reason": reason}).model_dump_json().encode()
        properties: dict[str, Any] = {"correlation_id": correlation_id, "delivery_mode": _PERSISTENT}
        await self._publish("", reply_to, body, content_type="application/json", **properties)

    async def send_to_hook(self, queue: str, body: bytes, headers: Mapping[str, str]) -> None:
        await self._send(topology.hook(queue), body, content_type=CLOUDEVENTS_JSON, headers=dict(headers))

    async def publish_events(self, events: Sequence[Event]) -> None:
        properties: dict[str, Any] = {"content_type": CLOUDEVENTS_JSON, "delivery_mode": _PERSISTENT}
        # Started in order, so they are written in order. Only the confirms overlap.
        sends = [
            self._publish(EVENTS_EXCHANGE, event.routing_key, event.encode(), **properties)
            for event in events
        ]
        for outcome in await asyncio.gather(*sends, return_exceptions=True):
            if isinstance(outcome, BaseException) and not isinstance(outcome, Oversized):
                raise outcome

    async def close(self) -> None:
        for connection in (self._consuming, self._publishing):
            with suppress(*_FAULTS):
                await asyncio.wait_for(connection.close(), 5)

    async def _declare_shared(self) -> None:
        self._channel = channel = await self._publishing.channel(on_return_raises=True)
        await channel.declare_exchange(EVENTS_EXCHANGE, aio_pika.ExchangeType.TOPIC, durable=True)
        jobs = await channel.declare_exchange(JOBS_EXCHANGE, aio_pika.ExchangeType.FANOUT, durable=True)
        await _declare(channel, topology.DEAD)
        await (await _declare(channel, topology.JOBS)).bind(jobs)

    def _seal(self, message: Message) -> bytes:
        return self._keyring.seal(
            message.model_dump_json(exclude_none=True).encode(), type(message).__name__.encode()
        )

    def _opening(
        self, kind: type[M], handle: Callable[[M], Awaitable[None]]
    ) -> Callable[[AbstractIncomingMessage], Awaitable[bool]]:
        async def open_and_handle(delivery: AbstractIncomingMessage) -> bool:
            try:
                message = kind.model_validate_json(self._keyring.open(delivery.body, kind.__name__.encode()))
            except (SealError, ValidationError) as error:
                problem = str(error) if isinstance(error, SealError) else "it is not a valid message"
                log.error("a message went to the dead letters", queue=delivery.routing_key, problem=problem)
                return False
            await handle(message)
            return True

        return open_and_handle

    async def _consume(
        self,
        queues: list[QueueSpec],
        handle: Callable[[AbstractIncomingMessage], Awaitable[bool]],
        prefetch: int,
    ) -> Stop:
        handling: set[Any] = set()

        async def settle(delivery: AbstractIncomingMessage) -> None:
            handling.add(task := asyncio.current_task())
            try:
                try:
                    settlement = delivery.ack if await handle(delivery) else delivery.reject
                except Exception as error:
                    log.warning(
                        "a message will be delivered again", queue=delivery.routing_key, error=repr(error)
                    )
                    await asyncio.sleep(0.5)
                    settlement = delivery.nack
                with suppress(*_FAULTS):  # After a reconnect the broker delivers it again.
                    await settlement()
            finally:
                handling.discard(task)

        with _translating():
            channel = await self._consuming.channel(publisher_confirms=False)
            await channel.set_qos(prefetch_count=prefetch)
            declared = [await _declare(channel, spec) for spec in queues]
            tags = [await queue.consume(settle) for queue in declared]
        self._consumers.add(channel)

        async def stop() -> None:
            """What is not settled within a moment goes back to its queue."""
            self._consumers.discard(channel)
            with suppress(*_FAULTS):
                async with asyncio.timeout(5):
                    for queue, tag in zip(declared, tags, strict=True):
                        await queue.cancel(tag)
                    if handling:
                        await asyncio.wait(handling, timeout=0.5)
                    await channel.close()

        return stop

    async def _send_sealed(self, queue: QueueSpec, message: Message) -> None:
        await self._send(queue, self._seal(message))

    async def _send(self, queue: QueueSpec, body: bytes, **properties: Any) -> None:
        if queue.name not in self._declared:
            await self._ensure(queue)
        try:
            await self._publish("", queue.name, body, mandatory=True, delivery_mode=_PERSISTENT, **properties)
        except BusError:
            self._declared.discard(queue.name)  # It may have been deleted.
            raise

    async def _ensure(self, queue: QueueSpec) -> None:
        # On a channel of its own, which a refusal closes.
        with _translating():
            async with self._declaring, asyncio.timeout(_CONFIRM_SECONDS):
                if queue.name not in self._declared:
                    with suppress(ChannelPreconditionFailed):  # It exists, with its owner's arguments.
                        async with self._consuming.channel(publisher_confirms=False) as channel:
                            await _declare(channel, queue)
                    self._declared.add(queue.name)

    async def _publish(
        self, exchange: str, key: str, body: bytes, mandatory: bool = False, **properties: Any
    ) -> None:
        if len(body) > MAX_MESSAGE_BYTES:
            raise Oversized(f"{len(body)} bytes is more than a message may have ({MAX_MESSAGE_BYTES})")
        self._unconfirmed[ticket := object()] = time.monotonic()
        try:
            with _translating():
                async with asyncio.timeout(_CONFIRM_SECONDS):
                    channel = await self._channel.get_underlay_channel()
                    await channel.basic_publish(
                        body,
                        exchange=exchange,
                        routing_key=key,
                        mandatory=mandatory,
                        properties=Basic.Properties(**properties),
                    )
        finally:
            del self._unconfirmed[ticket]


async def _declare(channel: AbstractChannel, queue: QueueSpec) -> aio_pika.abc.AbstractQueue:
    return await channel.declare_queue(queue.name, durable=True, arguments=queue.arguments)


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise BusError(type(error).__name__) from error
    except asyncio.CancelledError:
        # A channel that closes cancels its calls. Only our own task's cancellation is one for us.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise BusError("the channel closed") from None
