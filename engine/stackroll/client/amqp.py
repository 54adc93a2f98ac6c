"""The client's way to the broker. It carries jobs, their replies and live events, and no queries."""

import asyncio
import math
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractExchange, AbstractIncomingMessage
from aio_pika.exceptions import (
    CONNECTION_EXCEPTIONS,
    AuthenticationError,
    ChannelNotFoundEntity,
    ProbableAuthenticationError,
)

from stackroll.client.transport import T, encode, retrying
from stackroll.errors import Refused, Unavailable, unless_refused
from stackroll.racing import briefly, first_of, is_being_cancelled
from stackroll_schemas.amqp import EVENTS_EXCHANGE, JOBS_EXCHANGE
from stackroll_schemas.events import ALL_EVENTS, Event, EventFilter, EventPage
from stackroll_schemas.jobs import Job, PlanJob, Reply
from stackroll_schemas.plans import Plan

_TIMEOUT_SECONDS = 30
_FIRST_REPEAT_SECONDS = 30
_MAX_MESSAGE_BYTES = 16 << 20
"""RabbitMQ's default. A larger message closes the channel, under every other job too."""


@dataclass(slots=True)
class _Link:
    """One connection. Its reply queue goes with it, so after a loss each open job is sent again."""

    connection: AbstractConnection
    channel: AbstractChannel
    jobs: AbstractExchange
    reply_to: str
    lost: asyncio.Event


@dataclass(slots=True)
class _Sent:
    body: bytes = field(repr=False)
    correlation_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    link: _Link | None = None
    reply: Reply | None = None
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class AmqpTransport:
    def __init__(self, url: str, token: str | None, project: str | None, patience: float) -> None:
        self._url, self._token, self._project, self._patience = url, token, project, patience
        self._link: _Link | None = None
        self._connecting = asyncio.Lock()
        self._listening: dict[str, _Sent] = {}
        """By correlation id, until the last reply."""
        self._accepted: dict[str, _Sent] = {}
        """By job id, until `outcome` has given it."""

    async def submit(self, job: Job) -> Reply:
        sent = _Sent(encode(job, token=job.token or self._token))
        if len(sent.body) > _MAX_MESSAGE_BYTES:
            reason = f"the job has {len(sent.body)} bytes, and a message holds {_MAX_MESSAGE_BYTES}"
            return Reply(id=job.id, status="refused", code="too_large", reason=reason)
        self._listening[sent.correlation_id] = sent
        try:
            reply = await self._await_reply(sent, sent.answered, self._patience)
        except BaseException:
            self._listening.pop(sent.correlation_id, None)
            raise
        if not reply.final:
            self._accepted[job.id] = sent
        return reply

    async def outcome(self, job_id: str) -> Reply:
        if not (sent := self._accepted.get(job_id)):
            raise Refused(f"this client awaits no job {job_id!r}; over AMQP, run the job again", "not_found")
        reply = await self._await_reply(sent, sent.ended, math.inf)
        self._accepted.pop(job_id, None)
        return reply

    async def plan(self, job: PlanJob) -> Plan:
        reply = unless_refused(await self.submit(job))
        if reply.plan is None:
            raise Refused(reply.reason, "too_large")
        return reply.plan

    async def query(self, kind: type[T], path: str, body: bytes | None = None, **options: Any) -> T:
        raise Refused("AMQP carries only jobs and live events; for this, give the client a server's URL")

    async def event_pages(
        self, stack: str | None, after: int | None, *, follow: bool, only: EventFilter = ALL_EVENTS
    ) -> AsyncGenerator[EventPage, None]:
        if after is not None or not follow:
            raise Refused("the broker keeps no past events; for those, give the client a server's URL")
        if self._project is None:
            raise Refused("to watch events over AMQP, give the client a project")
        link: _Link = await retrying(lambda: self._patience)(self._connect)
        arrived: asyncio.Queue[AbstractIncomingMessage] = asyncio.Queue()

        async def lost() -> AbstractIncomingMessage:
            await link.lost.wait()
            raise Unavailable("the connection to the broker was lost, and with it perhaps some events")

        with _broker_errors():
            queue = await link.channel.declare_queue(exclusive=True, auto_delete=True)
            await queue.bind(EVENTS_EXCHANGE, f"*.*.{self._project}.{stack or '#'}")
            consumer = await queue.consume(arrived.put, no_ack=True)
        try:
            while True:
                message = await first_of(arrived.get(), lost()) if arrived.empty() else arrived.get_nowait()
                event = Event.model_validate_json(message.body)
                if only.admits(event.kind, event.subject or ""):
                    yield [(int(event.sequence), event)]
        finally:
            with suppress(*CONNECTION_EXCEPTIONS):
                await queue.cancel(consumer)

    async def close(self) -> None:
        if link := self._link:
            self._link = None
            await briefly(link.connection.close())

    async def _await_reply(self, sent: _Sent, awaited: asyncio.Event, patience: float) -> Reply:
        """A long silence gets a repeat too: a server that dies forgets the repeats it was answering."""
        silence = _FIRST_REPEAT_SECONDS
        while not awaited.is_set():
            if sent.link is None or sent.link.lost.is_set():
                await retrying(lambda: patience)(self._publish, sent)
            assert sent.link
            if not await first_of(awaited.wait(), sent.link.lost.wait(), asyncio.sleep(silence, False)):
                sent.link, silence = None, silence * 2
        assert sent.reply
        return sent.reply

    async def _publish(self, sent: _Sent) -> None:
        link = await self._connect()
        message = aio_pika.Message(
            sent.body,
            content_type="application/json",
            delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
            reply_to=link.reply_to,
            correlation_id=sent.correlation_id,
        )
        with _broker_errors():
            await link.jobs.publish(message, routing_key="", timeout=_TIMEOUT_SECONDS)
        sent.link = link

    async def _hear(self, message: AbstractIncomingMessage) -> None:
        if sent := self._listening.get(message.correlation_id or ""):
            sent.reply = Reply.model_validate_json(message.body)
            sent.answered.set()
            if sent.reply.final:
                sent.ended.set()
                sent.body = b""
                del self._listening[sent.correlation_id]

    async def _connect(self) -> _Link:
        async with self._connecting:
            if self._link is None or self._link.lost.is_set():
                with _broker_errors():
                    await self.close()
                    connection = await aio_pika.connect(self._url, timeout=_TIMEOUT_SECONDS)
                    try:
                        self._link = await self._open(connection)
                    except BaseException:
                        await connection.close()
                        raise
            return self._link

    async def _open(self, connection: AbstractConnection) -> _Link:
        channel, lost = await connection.channel(on_return_raises=True), asyncio.Event()
        channel.close_callbacks.add(lambda *_: lost.set())
        jobs = await channel.get_exchange(JOBS_EXCHANGE)
        replies = await channel.declare_queue(exclusive=True)
        await replies.consume(self._hear, no_ack=True)
        return _Link(connection, channel, jobs, replies.name, lost)


@contextmanager
def _broker_errors() -> Iterator[None]:
    try:
        yield
    except (AuthenticationError, ProbableAuthenticationError):
        raise Refused("the broker refused the user name or password in the URL", "unauthorized") from None
    except ChannelNotFoundEntity:
        raise Unavailable("no stackroll server has used this broker yet") from None
    except CONNECTION_EXCEPTIONS as error:
        raise Unavailable(f"cannot reach the broker: {str(error) or type(error).__name__}") from None
    except asyncio.CancelledError:
        # aiormq cancels what a closing channel was doing, which is not a cancellation of the caller.
        if is_being_cancelled():
            raise
        raise Unavailable("the connection to the broker was lost") from None
