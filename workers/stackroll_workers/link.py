"""What a worker needs of a bus."""

from collections.abc import Awaitable, Callable, Collection
from typing import Protocol

from stackroll_schemas.tasks import Directive, Report, TaskBatch


class BusError(Exception):
    """The broker did not confirm a message. It may have arrived all the same."""


class Link(Protocol):
    external: bool
    """Whether other processes can be on it."""

    async def consume_tasks(
        self, types: Collection[str], handle: Callable[[TaskBatch], Awaitable[None]]
    ) -> Callable[[], Awaitable[None]]:
        """A batch is acknowledged when `handle` returns. Gives a function that stops the deliveries."""

    async def consume_directives(self, worker: str, handle: Callable[[Directive], None]) -> None: ...

    async def send_tasks(self, batch: TaskBatch) -> None: ...

    async def send_report(self, seat: int, report: Report) -> None:
        """Returns once the report is safe with the bus."""
