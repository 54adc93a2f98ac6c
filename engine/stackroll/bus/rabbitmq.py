"""The bus on RabbitMQ. Tasks, reports and directives are sealed; jobs, replies and events are plain JSON."""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

import structlog
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage
from aiormq import exceptions as amqp
from pamqp.commands import Basic
from pydantic import ValidationError

from stackroll.bus import topology
from stackroll.bus.bus import JobHandler, Oversized, Stop
from stackroll.bus.channels import ANSWER_SECONDS, KeptChannel, Line, translating
from stackroll.bus.consumer import Consumer, Handler, declare
from stackroll.bus.topology import QueueSpec
from stackroll.errors import Refused, Unavailable
from stackroll.racing import briefly
from stackroll.servers import Denied, check_address, unreadable_address
from stackroll_schemas.amqp import CLOUDEVENTS_JSON, EVENTS_EXCHANGE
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
_SLOW_CONFIRM_SECONDS = 2
_PERSISTENT = 2
_SETTING = "STACKROLL_BROKER"
_DENIALS = (
    amqp.AuthenticationError,
    amqp.ProbableAuthenticationError,
    amqp.ChannelAccessRefused,
    amqp.ChannelPreconditionFailed,
    ssl.SSLCertVerificationError,
)


class RabbitBus:
    external = True

    def __init__(self, url: str, keyring: Keyring, queue_type: str) -> None:
        # Two connections: a broker that is short of memory or disk stops reading from one that publishes.
        self._publishing, self._consuming = Line(url), Line(url)
        self._keyring, self._queue_type = keyring, queue_type
        self._publisher = KeptChannel(self._publishing, "publishing", self._declare_shared, confirms=True)
        self._consumers: set[Consumer] = set()
        self._declared: set[str] = set()
        self._declaring = asyncio.Lock()
        self._unconfirmed: dict[object, float] = {}

    @classmethod
    async def connect(cls, url: str, keyring: Keyring, queue_type: str) -> Self:
        if not url.startswith(("amqp://", "amqps://")):
            raise Refused(f"{_SETTING} must start with amqp:// or amqps://")
        check_address(_SETTING, url)
        bus = cls(url, keyring, queue_type)
        try:
            await bus._publisher.open()
        except BusError as error:
            await bus.close()
            raise _explain(error) from None
        return bus

    @property
    def healthy(self) -> bool:
        oldest = next(iter(self._unconfirmed.values()), None)
        stalled = oldest is not None and time.monotonic() - oldest > _SLOW_CONFIRM_SECONDS
        consuming = all(consumer.channel.working for consumer in self._consumers)
        return self._publisher.working and consuming and not stalled

    async def consume_tasks(
        self, types: Collection[str], handle: Callable[[TaskBatch], Awaitable[None]]
    ) -> Stop:
        queues = [topology.tasks(name, self._queue_type) for name in types]
        return await self._consume(queues, self._opening(TaskBatch, handle), prefetch=4)

    async def consume_reports(self, seat: int, handle: Callable[[Report], Awaitable[None]]) -> Stop:
        queue = topology.reports(seat, self._queue_type)
        # The newest holder comes first, or one that is frozen would still be dealt every other report.
        return await self._consume(
            [queue], self._opening(Report, handle), prefetch=256, priority=int(time.time())
        )

    async def consume_directives(self, worker: str, handle: Callable[[Directive], None]) -> None:
        async def obey(directive: Directive) -> None:
            handle(directive)

        await self._consume([topology.directives(worker)], self._opening(Directive, obey), prefetch=256)

    async def consume_jobs(self, handle: JobHandler, at_once: int) -> Stop:
        return await self._consume(
            [topology.JOBS],
            lambda m: handle(m.body, m.reply_to, m.correlation_id, m.headers.get("traceparent")),
            prefetch=at_once,
        )

    async def send_tasks(self, batch: TaskBatch) -> None:
        await self._send_sealed(topology.tasks(batch.type, self._queue_type), batch)

    async def send_report(self, seat: int, report: Report) -> None:
        try:
            await self._send_sealed(topology.reports(seat, self._queue_type), report)
        except Oversized as error:
            for part in _smaller(report, error):
                await self.send_report(seat, part)

    async def send_directive(self, worker: str, directive: Directive) -> None:
        await self._publish("", topology.directives(worker).name, self._seal(directive))

    async def send_reply(self, reply_to: str, correlation_id: str | None, reply: Reply) -> None:
        body = reply.model_dump_json().encode()
        if len(body) > MAX_MESSAGE_BYTES:
            reason = "the plan is too large for a message; get it from /v1/{project}/jobs/{id}"
            body = reply.model_copy(update={"plan": None, "reason": reason}).model_dump_json().encode()
        properties: dict[str, Any] = {"correlation_id": correlation_id, "delivery_mode": _PERSISTENT}
        await self._offer("", reply_to, body, content_type="application/json", **properties)

    async def send_to_hook(self, queue: str, body: bytes, headers: Mapping[str, str]) -> None:
        await self._send(topology.hook(queue), body, content_type=CLOUDEVENTS_JSON, headers=dict(headers))

    async def publish_events(self, events: Sequence[Event]) -> None:
        properties: dict[str, Any] = {"content_type": CLOUDEVENTS_JSON, "delivery_mode": _PERSISTENT}
        # Started in order, so they are written in order. Only the confirms overlap.
        sends = [self._offer(EVENTS_EXCHANGE, e.routing_key, e.encode(), **properties) for e in events]
        for outcome in await asyncio.gather(*sends, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def close(self) -> None:
        channels = [self._publisher, *(consumer.channel for consumer in self._consumers)]
        await asyncio.gather(*(channel.close() for channel in channels))
        await asyncio.gather(self._consuming.close(), self._publishing.close())

    async def _declare_shared(self, channel: AbstractChannel) -> None:
        await channel.declare_exchange(EVENTS_EXCHANGE, "topic", durable=True)
        for queue in (topology.DEAD, topology.JOBS):
            await declare(channel, queue)

    def _seal(self, message: Message) -> bytes:
        return self._keyring.seal(
            message.model_dump_json(exclude_none=True).encode(), type(message).__name__.encode()
        )

    def _opening(self, kind: type[M], handle: Callable[[M], Awaitable[None]]) -> Handler:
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
        self, queues: list[QueueSpec], handle: Handler, prefetch: int, priority: int = 0
    ) -> Stop:
        consumer = Consumer(self._consuming, queues, handle, prefetch, priority)
        await consumer.channel.open()
        self._consumers.add(consumer)

        async def stop() -> None:
            self._consumers.discard(consumer)
            await consumer.stop()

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
        with translating():
            async with asyncio.timeout(ANSWER_SECONDS), self._declaring:
                if queue.name in self._declared:
                    return
                channel = await self._consuming.channel()  # One of its own, which a refusal closes.
                try:
                    with suppress(amqp.ChannelPreconditionFailed):  # It exists, with its owner's arguments.
                        await declare(channel, queue)
                    self._declared.add(queue.name)
                finally:
                    await briefly(channel.close())

    async def _offer(self, exchange: str, key: str, body: bytes, **properties: Any) -> None:
        """For other people's queues: one that is full must not hold up the stacks, or the other listeners."""
        try:
            await self._publish(exchange, key, body, **properties)
        except (BusError, Oversized) as error:
            if isinstance(error, BusError) and not isinstance(error.__cause__, amqp.DeliveryError):
                raise
            log.warning("a listener's queue did not take a message", key=key, problem=str(error))

    async def _publish(
        self, exchange: str, key: str, body: bytes, mandatory: bool = False, **properties: Any
    ) -> None:
        if len(body) > MAX_MESSAGE_BYTES:
            raise Oversized(f"{len(body)} bytes is more than a message may have ({MAX_MESSAGE_BYTES})")
        self._unconfirmed[ticket := object()] = time.monotonic()
        try:
            with translating():
                async with asyncio.timeout(ANSWER_SECONDS):
                    channel = await self._publisher.ready()
                    await channel.basic_publish(
                        body,
                        exchange=exchange,
                        routing_key=key,
                        mandatory=mandatory,
                        properties=Basic.Properties(**properties),
                    )
        finally:
            del self._unconfirmed[ticket]


def _smaller(report: Report, error: Oversized) -> list[Report]:
    """One result is too large only if `max_attribute_bytes` has been raised past the size of a message."""
    results = report.results
    if middle := len(results) // 2:
        halves: list[dict[str, Any]] = [
            {"results": results[:middle]},
            {"results": results[middle:], "leases": []},
        ]
        return [report.model_copy(update=half) for half in halves]
    if not any(result.attributes or result.found for result in results):
        raise error
    failure = {"outcome": "failed", "reason": f"its attributes are too large: {error}"}
    emptied = results[0].model_copy(update=failure | dict.fromkeys(("attributes", "drift", "found")))
    return [report.model_copy(update={"results": [emptied]})]


def _explain(error: BusError) -> Unavailable | Refused:
    cause = error.__cause__ or error
    if type(cause) is ValueError:
        return unreadable_address(_SETTING)
    if isinstance(cause, amqp.InvalidFrameError) and "Connection.OpenOk" in str(cause):
        return Denied(f"the broker has no vhost of that name for this user: see {_SETTING}")
    if isinstance(cause, _DENIALS) or isinstance(cause.__cause__, _DENIALS):
        return Denied(f"cannot use the broker: {cause}")
    return Unavailable(f"cannot reach the broker: {str(cause) or type(cause).__name__}")
