"""A hook as the consumer of a queue.

A message is acknowledged only once the broker has its verdict, so a hook that dies loses nothing.
Each connection starts from scratch, since it must read the whole backlog before it acts on any of it.
"""

import asyncio
import time
from contextlib import suppress

import aio_pika
import structlog
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractExchange, AbstractIncomingMessage
from aio_pika.exceptions import AMQPError, ChannelInvalidStateError, ChannelPreconditionFailed

from stackroll.errors import Refused
from stackroll.hooks.dispatcher import Answer, Dispatcher, verdict_of
from stackroll.hooks.signatures import Verifier
from stackroll.racing import is_being_cancelled
from stackroll_schemas.amqp import JOBS_EXCHANGE
from stackroll_schemas.gates import GateQuestion, GateRequest
from stackroll_schemas.jobs import VerdictJob

log = structlog.get_logger()

_RECONNECT_SECONDS = 1
_BROKER_SECONDS = 30
_BACKLOG_SECONDS = 15
"""A quorum queue hands out only 2,000 messages at a time, so a longer backlog never arrives whole."""
_UNVERIFIED_SECONDS = 600
"""How long a message with a bad signature is held. If the fault is our secret, a restart gets it back."""
_FAULTS = (AMQPError, ChannelInvalidStateError, OSError, RuntimeError)


async def consume(dispatcher: Dispatcher, verifier: Verifier, broker: str, queue: str) -> None:
    """Until it is cancelled."""
    told = ""
    try:
        while True:
            session = _Session(dispatcher, verifier, queue)
            problem = await session.run(broker)
            if session.listened or problem != told:
                log.warning("not listening; trying again", queue=queue, problem=(told := problem))
            await asyncio.sleep(_RECONNECT_SECONDS)
    finally:
        await dispatcher.close()


class _Session:
    def __init__(self, dispatcher: Dispatcher, verifier: Verifier, queue: str) -> None:
        self._dispatcher, self._verifier, self._queue = dispatcher, verifier, queue
        self._arrivals: asyncio.Queue[AbstractIncomingMessage | None] = asyncio.Queue()
        """None means that no more will come."""
        self._settling: set[asyncio.Task[None]] = set()
        self.listened = False

    async def run(self, broker: str) -> str:
        """Gives the reason that it ended."""
        try:
            async with await aio_pika.connect(broker, timeout=_BROKER_SECONDS) as connection:
                async with asyncio.timeout(_BROKER_SECONDS):
                    channel = await self._subscribe(connection)
                    jobs = await channel.get_exchange(JOBS_EXCHANGE, ensure=False)
                self.listened = True
                log.info("listening", queue=self._queue)
                # The backlog is taken without yielding, so a batch.closed in it stops its request in time.
                while delivery := await self._arrivals.get():
                    self._take(delivery, jobs)
        except _FAULTS as error:
            return "another copy of the hook has the queue" if "exclusive" in str(error) else repr(error)
        except asyncio.CancelledError:
            # A channel that closes cancels its calls. Only our own task's cancellation is one for us.
            if is_being_cancelled():
                raise
        finally:
            for settling in self._settling:
                settling.cancel()
        return "the connection was lost"

    async def _subscribe(self, connection: AbstractConnection) -> AbstractChannel:
        with suppress(ChannelPreconditionFailed):  # It exists, with its owner's arguments.
            async with connection.channel() as declaring:
                await declaring.declare_queue(self._queue, durable=True)
        channel = await connection.channel(on_return_raises=True)
        channel.close_callbacks.add(self._end)
        (await channel.get_underlay_channel()).on_consumer_cancel_callbacks.add(self._end)
        queue = await channel.get_queue(self._queue)
        # Exclusive, or a request and its batch.closed could go to different copies of the hook.
        await queue.consume(self._arrivals.put, exclusive=True)
        enough = time.monotonic() + _BACKLOG_SECONDS
        while (await queue.declare()).message_count and time.monotonic() < enough:
            await asyncio.sleep(0.01)
        await queue.declare()  # The broker can report an empty queue just ahead of its last deliveries.
        return channel

    def _end(self, *_: object) -> None:
        self._arrivals.put_nowait(None)

    def _take(self, delivery: AbstractIncomingMessage, jobs: AbstractExchange) -> None:
        try:
            message = self._verifier.open(delivery.body, delivery.headers, max_age=None)
        except Refused as refusal:
            log.error("a message was refused", queue=self._queue, problem=refusal.reason)
            work = _set_aside(delivery)
        else:
            request = message.data if isinstance(message, GateRequest) else None
            work = _answer(delivery, request, self._dispatcher.take(message), jobs)
        self._settling.add(task := asyncio.create_task(work))
        task.add_done_callback(self._settled)

    def _settled(self, task: asyncio.Task[None]) -> None:
        self._settling.discard(task)
        if task.cancelled() or task.exception():
            self._end()  # The next connection gets the message again, and the dispatcher has its answer.


async def _answer(
    delivery: AbstractIncomingMessage, request: GateQuestion | None, answer: Answer, jobs: AbstractExchange
) -> None:
    await asyncio.wait([answer])
    if request and (verdict := verdict_of(answer)):
        job = VerdictJob(gate=request.gate, token=request.token, **verdict.model_dump())
        body = job.model_dump_json(exclude_none=True).encode()
        message = aio_pika.Message(
            body, content_type="application/json", delivery_mode=aio_pika.DeliveryMode.PERSISTENT
        )
        await jobs.publish(message, "verdict", timeout=_BROKER_SECONDS)
    await delivery.ack()


async def _set_aside(delivery: AbstractIncomingMessage) -> None:
    await asyncio.sleep(_UNVERIFIED_SECONDS)
    await delivery.reject()
