"""A worker's slots. Stacks take turns at a free one, so a huge stack does not starve a small one."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stackroll_schemas.tasks import TaskBatch
from stackroll_workers.resource_type import Context, Managed


@dataclass(slots=True, eq=False)
class Run:
    """One delivery of one task."""

    id: str
    kind: Managed[Any]
    ctx: Context
    batch: TaskBatch
    dequeued: "asyncio.Future[None] | None" = None
    """For one that had to wait for a slot."""
    work: "asyncio.Task[None] | None" = None
    grant: asyncio.Event | None = None
    started: bool = False
    renewed_at: float | None = None
    """None until it has a lease."""

    @property
    def attempt(self) -> tuple[int, int, int]:
        task = self.ctx.task
        return task.resource, task.step, task.attempt


class Slots:
    def __init__(self, count: int, begin: Callable[[Run], None]) -> None:
        self.count, self._begin = count, begin
        self._busy: dict[Run, None] = {}
        self._lines: OrderedDict[str, OrderedDict[tuple[int, int, int], Run]] = OrderedDict()

    def add(self, run: Run) -> None:
        if len(self._busy) < self.count:
            self._busy[run] = None
            return self._begin(run)
        run.dequeued = asyncio.get_running_loop().create_future()
        self._lines.setdefault(run.ctx.task.stack_id, OrderedDict())[run.attempt] = run
        return None

    def is_waiting(self, run: Run) -> bool:
        """Whether another delivery of its task is in line."""
        return bool(self._lines) and run.attempt in self._lines.get(run.ctx.task.stack_id, ())

    def remove(self, run: Run) -> None:
        """Free its slot, or its place in line."""
        if run not in self._busy:
            return self._dequeue(run)
        del self._busy[run]
        if self._lines:
            stack_id, line = next(iter(self._lines.items()))
            self._lines.move_to_end(stack_id)
            self._dequeue(following := next(iter(line.values())))
            self.add(following)
        return None

    def starved(self, waiting: list[Run]) -> list[Run]:
        """The first of each stack that has no slot and no leased place in line, while others have many."""
        served = {run.ctx.task.stack_id for run in self._busy}
        spare = len(self._busy) - len(served)
        served |= {
            key for key, line in self._lines.items() if next(iter(line.values())).renewed_at is not None
        }
        firsts = {run.ctx.task.stack_id: run for run in reversed(waiting)}
        room = max(0, min(spare, self.count - len(served)))
        return [run for stack_id, run in firsts.items() if stack_id not in served][:room]

    def _dequeue(self, run: Run) -> None:
        line = self._lines[stack_id := run.ctx.task.stack_id]
        del line[run.attempt]
        if not line:
            del self._lines[stack_id]
        assert run.dequeued
        run.dequeued.set_result(None)
