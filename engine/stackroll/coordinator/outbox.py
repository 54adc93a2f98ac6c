"""Sends what has been committed, for as long as it takes.

There is no outbox table. A running action, an event past the published mark and a job with a reply
address are each their own record of what is owed, and whoever takes a stack over sends them again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from stackroll.bus.bus import Bus, Oversized
from stackroll.converge.changes import Changes
from stackroll.converge.facts import Fact, WorkerReported
from stackroll.coordinator.background import Background
from stackroll.coordinator.owned import Owned
from stackroll.coordinator.tenure import Tenure
from stackroll.servers import persistently
from stackroll.store.records import Route, Seat
from stackroll.store.seats import Fenced
from stackroll_schemas.jobs import Reply
from stackroll_schemas.tasks import Directive, Task, TaskBatch
from stackroll_workers.performing import result_of

TASKS_PER_MESSAGE = 64


class Outbox:
    def __init__(self, bus: Bus, tenure: Tenure, lease: float, tell: Callable[[str, Fact], None]) -> None:
        self._bus, self._tenure, self._lease, self._tell = bus, tenure, lease, tell
        self._sending = Background()

    def __len__(self) -> int:
        return len(self._sending)

    def send(self, committed: list[tuple[Owned, Changes]]) -> None:
        """Tasks of one type share messages, whichever stacks they are of."""
        tasks: dict[tuple[Seat, str], list[Task]] = {}
        directives: dict[tuple[Seat, str], Directive] = {}
        for owned, changes in committed:
            for task in changes.tasks:
                tasks.setdefault((owned.seat, task.type), []).append(task)
            for worker, directive in changes.directives.items():
                merged = directives.setdefault((owned.seat, worker), Directive())
                merged.granted += directive.granted
                merged.revoked += directive.revoked
                merged.settled += directive.settled
        for (seat, kind), listed in tasks.items():
            for start in range(0, len(listed), TASKS_PER_MESSAGE):
                self._sending.spawn(self._send_tasks(seat, kind, listed[start : start + TASKS_PER_MESSAGE]))
        for (seat, worker), directive in directives.items():
            self.direct(seat, worker, directive)
        for owned, changes in committed:
            for reply in changes.replies if owned.routes else ():
                if route := owned.routes.get(reply.id or ""):
                    self.reply(owned, route, reply)

    def direct(self, seat: Seat, worker: str, directive: Directive) -> None:
        self._sending.spawn(self._send_as(seat, self._bus.send_directive, worker, directive))

    def reply(self, owned: Owned, route: Route, reply: Reply) -> None:
        if reply.final:
            owned.routes.pop(reply.id or "", None)
        owned.unsent_replies += 1
        owned.last_reply = self._sending.spawn(self._send_reply(owned, route, reply, owned.last_reply))

    async def close(self, grace: float) -> None:
        await self._sending.close(grace)

    async def _send_as(self, seat: Seat, send: Callable[..., Awaitable[None]], *args: Any) -> None:
        """Until it is sent, or the seat has passed on and its next holder owes the message."""

        async def attempt() -> None:
            await self._tenure.confirm(seat)
            await send(*args)

        with suppress(Fenced):
            await persistently(attempt)

    async def _send_tasks(self, seat: Seat, kind: str, tasks: list[Task]) -> None:
        batch = TaskBatch(type=kind, seat=seat.id, lease=self._lease, tasks=tasks)
        try:
            await self._send_as(seat, self._bus.send_tasks, batch)
        except Oversized as error:
            if len(tasks) == 1:
                failure = result_of(tasks[0], "failed", reason=f"its properties are too large: {error}")
                return self._tell(tasks[0].stack_id, WorkerReported("", "", [failure], []))
            await self._send_tasks(seat, kind, tasks[::2])
            await self._send_tasks(seat, kind, tasks[1::2])
        return None

    async def _send_reply(
        self, owned: Owned, route: Route, reply: Reply, after: asyncio.Task[None] | None
    ) -> None:
        try:
            if after and not after.done():  # Acceptance must arrive before the outcome.
                await asyncio.wait([after])
            await self._send_as(owned.seat, self._bus.send_reply, route.reply_to, route.correlation_id, reply)
        finally:
            owned.unsent_replies -= 1
            owned.wake_if_done()
