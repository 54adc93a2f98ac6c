"""What a coordinator needs of a bus, beside what a worker does."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol

from stackroll.settings import Settings
from stackroll_schemas.events import Event
from stackroll_schemas.jobs import Reply
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.tasks import Directive, Report, TaskBatch
from stackroll_workers.link import Link

Stop = Callable[[], Awaitable[None]]
JobHandler = Callable[[bytes, str | None, str | None, object], Awaitable[bool]]
"""Takes a body, its reply_to, correlation_id and traceparent. False sends it to the dead letters."""


class Oversized(Exception):
    """The broker would never take the message."""


class Bus(Link, Protocol):
    """Delivery is at least once. A send returns when the message is safe, or raises BusError."""

    external: bool
    """Whether other processes can be on it. If not, nothing hears events, and workers die with us."""

    @property
    def healthy(self) -> bool:
        """Connected, and getting its messages through."""

    async def consume_reports(self, seat: int, handle: Callable[[Report], Awaitable[None]]) -> Stop:
        """A report is acknowledged when `handle` returns, and delivered again if it raises."""

    async def consume_jobs(self, handle: JobHandler, at_once: int) -> Stop:
        """Jobs that are in hand at the stop go back to the head of the queue, in order."""

    async def send_tasks(self, batch: TaskBatch) -> None: ...

    async def send_directive(self, worker: str, directive: Directive) -> None:
        """Dropped if the worker is gone."""

    async def send_reply(self, reply_to: str, correlation_id: str | None, reply: Reply) -> None: ...

    async def send_to_hook(self, queue: str, body: bytes, headers: Mapping[str, str]) -> None: ...

    async def publish_events(self, events: Sequence[Event]) -> None: ...

    async def close(self) -> None: ...


async def open_bus(settings: Settings, keyring: Keyring) -> Bus:
    if settings.broker:
        from stackroll.bus.rabbitmq import RabbitBus

        return await RabbitBus.connect(settings.broker, keyring, settings.queue_type)
    from stackroll.bus.in_process import InProcessBus

    return InProcessBus()
