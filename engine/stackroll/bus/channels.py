"""Connections and channels to RabbitMQ that come back by themselves.

aio-pika's robust classes replay whatever was declared, which also revives a consumer that was stopped, or
half made, during an outage. Here a channel has one owner, which opens it and sets it up from nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import aio_pika
import aiormq
import structlog
from aio_pika.abc import AbstractChannel, AbstractConnection
from pamqp.header import ContentHeader
from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential

from stackroll.racing import briefly, is_being_cancelled
from stackroll_workers.link import BusError

log = structlog.get_logger()

ANSWER_SECONDS = 10
_HEARTBEAT_SECONDS = 5
"""Short, since it is what returns a frozen process's unacknowledged messages to their queues."""


@contextmanager
def translating() -> Iterator[None]:
    """For a block that only calls the broker."""
    try:
        yield
    except Exception as error:  # A lost connection can surface as anything, even StopAsyncIteration.
        # The text of a returned message's error would quote its body.
        detail = "" if isinstance(error, aiormq.DeliveryError) else str(error)
        raise BusError(f"the broker failed: {detail or type(error).__name__}") from error
    except asyncio.CancelledError:
        # A channel that closes cancels its calls. Only our own task's cancellation is one for us.
        if is_being_cancelled():
            raise
        raise BusError("the broker failed: the channel closed") from None


class Line:
    """A connection, made again when a channel is wanted and the last one is gone."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: AbstractConnection | None = None
        self._connecting = asyncio.Lock()

    async def channel(self, *, confirms: bool = False) -> AbstractChannel:
        async with self._connecting:
            if not (self._connection and self._connection.connected.is_set()):
                await self.close()
                self._connection = await aio_pika.connect(self._url, heartbeat=_HEARTBEAT_SECONDS)
        return await self._connection.channel(publisher_confirms=confirms, on_return_raises=confirms)

    async def close(self) -> None:
        if self._connection:
            await briefly(self._connection.close())


class KeptChannel:
    """Opened and set up again whenever it closes, or the broker cancels one of its consumers."""

    def __init__(
        self, line: Line, name: str, set_up: Callable[[AbstractChannel], Awaitable[None]], *, confirms: bool
    ) -> None:
        self._line, self._name, self._set_up, self._confirms = line, name, set_up, confirms
        self._ready, self._lost = asyncio.Event(), asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self._channel: AbstractChannel | None = None
        self._underlay: aiormq.abc.AbstractChannel

    @property
    def working(self) -> bool:
        return self._ready.is_set() and not self._lost.is_set()

    async def open(self) -> None:
        """If this first attempt fails, nothing is kept."""
        await self._open()
        self._keeper = asyncio.create_task(self._keep())

    async def ready(self) -> aiormq.abc.AbstractChannel:
        await self._ready.wait()
        return self._underlay

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        await self._discard()

    async def _open(self) -> None:
        lost = self._lost = asyncio.Event()
        try:
            with translating():
                async with asyncio.timeout(ANSWER_SECONDS):
                    self._channel = await self._line.channel(confirms=self._confirms)
                    self._underlay = await self._channel.get_underlay_channel()
                    self._underlay.closing.add_done_callback(lambda _: lost.set())
                    self._underlay.on_consumer_cancel_callbacks.add(lambda _: lost.set())
                    await self._set_up(self._channel)
        except BaseException:
            await self._discard()
            raise
        self._ready.set()

    async def _keep(self) -> None:
        retrying = AsyncRetrying(retry=retry_if_exception_type(BusError), wait=wait_exponential(0.1, max=1))
        while await self._lost.wait():
            await self._discard()
            log.warning("lost a channel to the broker", channel=self._name)
            await retrying(self._open)
            log.info("restored a channel to the broker", channel=self._name)

    async def _discard(self) -> None:
        self._ready.clear()
        channel, self._channel = self._channel, None
        if channel:
            await briefly(channel.close())


def _read_what_is_readable(header: ContentHeader, data: bytes) -> None:
    try:
        _read_strictly(header, data)
    except (ValueError, OverflowError, OSError) as error:
        log.warning(
            "some of a message's properties are unreadable, and ignored", problem=type(error).__name__
        )


# pamqp drops the connection over a property that it cannot decode, such as a binary correlation_id or a
# timestamp in nanoseconds. The broker would deliver the message again and again, to every coordinator.
_read_strictly = ContentHeader.unmarshal
ContentHeader.unmarshal = _read_what_is_readable  # type: ignore[method-assign, assignment]
