"""The worker: takes batches of tasks, runs a bounded number at once, and holds a lease on each."""

import asyncio
import itertools
import time
import uuid
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import structlog

from stackroll_schemas.tasks import Directive, Lease, TaskBatch
from stackroll_workers.link import Link
from stackroll_workers.local.durable import create_once
from stackroll_workers.performing import perform, result_of
from stackroll_workers.reporter import Reporter
from stackroll_workers.resource_type import Context, Managed

log = structlog.get_logger()

_QUICK_SECONDS = 0.02
"""A task that ends sooner needs no lease: its unacknowledged message covers it."""
_RENEWALS_PER_LEASE = 4
_MAX_UNSETTLED = 10_000


@dataclass(slots=True, eq=False)
class _Run:
    id: str
    kind: Managed[Any]
    ctx: Context
    batch: TaskBatch
    work: "asyncio.Task[None] | None" = None
    grant: asyncio.Event | None = None
    renewed_at: float = 0


class Worker:
    def __init__(
        self,
        link: Link,
        types: Iterable[type[Managed[Any]]],
        folder: Path,
        *,
        concurrency: int = 128,
        max_attribute_bytes: int = 1 << 20,
    ) -> None:
        self.id = uuid.uuid4().hex
        self._link, self._folder, self._max_attribute_bytes = link, folder, max_attribute_bytes
        self._types = {kind.name: kind() for kind in types}
        self._host = create_once(folder / "host", uuid.uuid4().hex)
        self._reporter = Reporter(link, self.id, self._host)
        self._concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._turn = asyncio.Lock()
        self._has_room = asyncio.Event()
        self._numbers = itertools.count()
        self._runs: dict[str, _Run] = {}
        self._unsettled: OrderedDict[str, _Run] = OrderedDict()
        self._chores: set[asyncio.Task[None]] = set()
        self._stopping = False

    async def start(self) -> None:
        self._loops = [asyncio.create_task(self._reporter.run()), asyncio.create_task(self._renew_leases())]
        await self._link.consume_directives(self.id, self._obey)
        self._stop_consuming = await self._link.consume_tasks(self._types, self._take)

    async def stop(self, grace: float) -> None:
        """Take no more, give running tasks `grace` seconds, and hand back the rest."""
        self._stopping = True
        await self._stop_consuming()
        if running := [run.work for run in self._runs.values() if run.work]:
            _, unfinished = await asyncio.wait(running, timeout=grace)
            for work in unfinished:
                work.cancel()
            await asyncio.wait(running)
        with suppress(TimeoutError):  # If the bus is gone, the leases run out by themselves.
            await asyncio.wait_for(self._reporter.flush(), 5)
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(*self._loops, *self._chores, return_exceptions=True)

    async def _take(self, batch: TaskBatch) -> None:
        async with self._turn:
            while len(self._runs) >= self._concurrency:
                self._has_room.clear()
                await self._has_room.wait()
        kind, runs = self._types[batch.type], []
        for task in batch.tasks:
            run = _Run(
                f"{self.id}.{next(self._numbers)}", kind, Context(task, self._folder, self._host), batch
            )
            # The worker owns the work: a channel that closes cancels this handler, and must not cancel that.
            run.work = asyncio.create_task(self._work(run))
            self._runs[run.id] = run
            runs.append(run)
        await asyncio.sleep(0)
        if unfinished := [run.work for run in runs if run.work and run.id in self._runs]:
            await asyncio.wait(unfinished, timeout=_QUICK_SECONDS)
            for run in runs:
                if run.id in self._runs and not run.renewed_at:
                    self._renew(run)
        await self._reporter.flush()

    async def _work(self, run: _Run) -> None:
        task, result = run.ctx.task, None
        try:
            async with self._slots:
                if run.kind.claimed and not self._stopping:
                    run.grant = asyncio.Event()
                    self._renew(run)
                    await run.grant.wait()
                if not self._stopping:
                    result = await perform(run.kind, run.ctx, self._max_attribute_bytes)
        finally:
            del self._runs[run.id]
            self._has_room.set()
            if result and run.grant:
                self._unsettled[run.id] = run
                if len(self._unsettled) > _MAX_UNSETTLED:
                    self._unsettled.popitem(last=False)
            if result or self._stopping:
                result = result or result_of(task, "returned")
                result.run = run.id
                self._reporter.add(run.batch.seat, result)

    def _renew(self, run: _Run) -> None:
        task = run.ctx.task
        run.renewed_at = time.monotonic()
        lease = Lease(
            stack_id=task.stack_id,
            resource=task.resource,
            step=task.step,
            attempt=task.attempt,
            run=run.id,
            claim=run.grant is not None,
        )
        self._reporter.add(run.batch.seat, lease)

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(0.1)
            now = time.monotonic()
            for run in list(self._runs.values()):
                interval = run.batch.lease / _RENEWALS_PER_LEASE
                if run.grant and self._reporter.cut_off_for > run.batch.lease - 2 * interval:
                    self._abandon(run, "its lease could not be renewed")
                elif now - run.renewed_at >= interval:
                    self._renew(run)

    def _obey(self, directive: Directive) -> None:
        for run_id in directive.granted:
            if (run := self._runs.get(run_id)) and run.grant:
                run.grant.set()
        for run_id in directive.revoked:
            if run := self._runs.get(run_id):
                self._abandon(run, "it is no longer ours")
        for run_id in directive.settled:
            if run := self._unsettled.pop(run_id, None):
                self._chores.add(chore := asyncio.create_task(run.kind.forget(run.ctx)))
                chore.add_done_callback(self._chores.discard)

    def _abandon(self, run: _Run, why: str) -> None:
        if run.work and not run.work.cancelling():
            task = run.ctx.task
            log.info("task dropped", stack=task.stack, operation=task.operation, resource=task.path, why=why)
            run.work.cancel()
