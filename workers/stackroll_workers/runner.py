"""The worker: takes batches of tasks, runs a bounded number at once, and holds a lease on each."""

import asyncio
import itertools
import time
import uuid
from collections import Counter, OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from stackroll_schemas.tasks import Directive, Lease, Result, TaskBatch
from stackroll_workers import tracing
from stackroll_workers.durable import create_once
from stackroll_workers.lazy import Lazy
from stackroll_workers.link import Link
from stackroll_workers.openstack.credentials import Credentials
from stackroll_workers.outages import persistently
from stackroll_workers.performing import about, forget, perform, perform_in_span, result_of
from stackroll_workers.reporter import Reporter
from stackroll_workers.resource_type import Context, Managed
from stackroll_workers.slots import Run, Slots

log = structlog.get_logger()

TICK_SECONDS = 0.1
_QUICK_SECONDS = 0.02
"""A task that ends sooner needs no lease: its unacknowledged message covers it."""
_PATIENCE_SECONDS = 1
"""A task that has had no slot by then goes back to its queue, where another worker may be free for it."""
_ROUNDS_BEFORE_KEEPING = 2
"""Tasks that have gone back this often have shown that no worker is free."""
_RENEWALS_PER_LEASE = 4
_MAX_UNSETTLED = 10_000


class Load(NamedTuple):
    slots: int
    running: int
    waiting: int
    cut_off_for: float


class Worker:
    def __init__(
        self,
        link: Link,
        types: Mapping[str, type[Managed[Any]]],
        folder: Path,
        *,
        concurrency: int = 128,
        max_attribute_bytes: int = 1 << 20,
        credentials: Credentials | None = None,
    ) -> None:
        self.id = uuid.uuid4().hex
        self._link, self._folder, self._max_attribute_bytes = link, folder, max_attribute_bytes
        self._credentials = credentials
        self._types = Lazy(types, lambda name: types[name]())
        self._host = create_once(folder / "host", uuid.uuid4().hex)
        self._reporter = Reporter(link, self.id, self._host)
        self._slots = Slots(concurrency, self._begin)
        self._numbers = itertools.count()
        self._runs: dict[str, Run] = {}
        self._unsettled: OrderedDict[str, Run] = OrderedDict()
        self._chores: set[asyncio.Task[None]] = set()
        self._stopping = False
        self._traces = tracing.enabled()
        self.results = Counter[tuple[str, str]]()
        """By type and outcome."""

    @property
    def load(self) -> Load:
        running = sum(run.work is not None for run in self._runs.values())
        return Load(self._slots.count, running, len(self._runs) - running, self._reporter.cut_off_for)

    async def start(self) -> None:
        self._loops = [asyncio.create_task(self._reporter.run()), asyncio.create_task(self._renew_leases())]
        await self._link.consume_directives(self.id, self._obey)
        self._stop_consuming = await self._link.consume_tasks(self._types, self._take)

    async def stop(self, grace: float) -> None:
        """Take no more, give running tasks `grace` seconds, and hand back the rest."""
        self._stopping = True
        for run in [run for run in reversed(self._runs.values()) if not run.started]:
            self._give_up(run)
        await self._stop_consuming()
        if running := [run.work for run in self._runs.values() if run.work]:
            await asyncio.wait(running, timeout=grace)
            for run in list(self._runs.values()):
                self._give_up(run)
            await asyncio.wait(running)
        with suppress(TimeoutError):  # If the bus is gone, the leases run out by themselves.
            async with asyncio.timeout(5):
                await self._reporter.flush()
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(*self._loops, *self._chores, return_exceptions=True)
        await asyncio.gather(*(kind.close() for kind in self._types.loaded()), return_exceptions=True)

    async def _take(self, batch: TaskBatch) -> None:
        """The message is acknowledged once each task has a result or a lease, or has gone back."""
        kind, runs = self._types[batch.type], []
        for task in batch.tasks:
            context = Context(task, self._folder, self._host, self._credentials)
            run = Run(f"{self.id}.{next(self._numbers)}", kind, context, batch)
            if self._slots.is_waiting(run):  # Or repeats would pile up in a queue that goes round.
                continue
            runs.append(run)
            self._runs[run.id] = run
            self._slots.add(run)
            if self._stopping:
                self._give_up(run)
        if waiting := [run.dequeued for run in runs if run.dequeued]:
            try:
                await asyncio.wait(waiting, timeout=_PATIENCE_SECONDS)
            except asyncio.CancelledError:  # The channel has closed, so the batch will be delivered again.
                for run in [run for run in runs if run.id in self._runs and not run.work]:
                    self._end(run, None)
                raise
            await self._hand_back(batch, [run for run in runs if run.id in self._runs and not run.work])
        await asyncio.sleep(0)
        if unfinished := [run.work for run in runs if run.work and run.id in self._runs]:
            await asyncio.wait(unfinished, timeout=_QUICK_SECONDS)
        for run in runs:
            if run.id in self._runs and run.renewed_at is None:
                self._renew(run)
        await self._reporter.flush()

    async def _hand_back(self, batch: TaskBatch, waiting: list[Run]) -> None:
        if not (waiting and self._link.external):
            return
        kept = self._slots.starved(waiting) if batch.handed_back >= _ROUNDS_BEFORE_KEEPING else []
        if runs := [run for run in waiting if run not in kept]:
            for run in runs:
                self._end(run, None)
            rest = {"tasks": [run.ctx.task for run in runs], "handed_back": batch.handed_back + 1}
            await persistently(self._link.send_tasks, batch.model_copy(update=rest))

    def _begin(self, run: Run) -> None:
        # The worker owns the work: a channel that closes cancels `_take`, and must not cancel this.
        run.work = asyncio.create_task(self._work(run))

    async def _work(self, run: Run) -> None:
        result = None
        try:
            if run.kind.claimed:
                run.grant = asyncio.Event()
                self._renew(run)
                await run.grant.wait()
            run.started, task, began = True, run.ctx.task, time.monotonic()
            act = perform_in_span if self._traces and task.traceparent else perform
            result = await act(run.kind, run.ctx, self._max_attribute_bytes)
            result.seconds = round(time.monotonic() - began, 4)
            self.results[task.type, result.outcome] += 1
        finally:
            if run.started:  # If it was cut short, it may have had its effect all the same.
                self._end(run, result or result_of(run.ctx.task, "returned"))

    def _end(self, run: Run, result: Result | None) -> None:
        del self._runs[run.id]
        self._slots.remove(run)
        if result:
            result.run, result.granted = run.id, run.started and run.grant is not None
            self._reporter.add(run.batch.seat, result)
            if result.granted:
                self._unsettled[run.id] = run
                if len(self._unsettled) > _MAX_UNSETTLED:
                    self._unsettled.popitem(last=False)

    def _give_up(self, run: Run, *, wanted: bool = True) -> None:
        """A run that has started ends, and reports, when its verb has stopped."""
        if run.work and not run.work.cancelling():
            run.work.cancel()
        if not run.started:
            self._end(run, result_of(run.ctx.task, "returned") if wanted else None)

    def _renew(self, run: Run) -> None:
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

    def _has_lapsed(self, run: Run) -> bool:
        """Whether a claim may be about to go to another: this process was frozen, or is cut off."""
        if run.grant is None or run.renewed_at is None or not self._link.external:
            return False
        lease = run.batch.lease
        return time.monotonic() - run.renewed_at > lease or self._reporter.cut_off_for > lease / 2

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            now = time.monotonic()
            for run in list(self._runs.values()):
                if self._has_lapsed(run):
                    self._abandon(run, "its lease could not be renewed", wanted=True)
                elif run.work if run.renewed_at is None else now - run.renewed_at >= _interval(run):
                    self._renew(run)

    def _obey(self, directive: Directive) -> None:
        for run_id in directive.granted:
            if (run := self._runs.get(run_id)) and run.grant and not self._has_lapsed(run):
                run.grant.set()
        for run_id in directive.revoked:
            if run := self._runs.get(run_id):
                self._abandon(run, "it is no longer ours", wanted=False)
        for run_id in directive.settled:
            if run := self._unsettled.pop(run_id, None):
                self._chores.add(chore := asyncio.create_task(forget(run.kind, run.ctx)))
                chore.add_done_callback(self._chores.discard)

    def _abandon(self, run: Run, why: str, *, wanted: bool) -> None:
        if run.started and run.work and not run.work.cancelling():
            log.info("task dropped", **about(run.ctx.task), why=why)
        self._give_up(run, wanted=wanted)


def _interval(run: Run) -> float:
    return run.batch.lease / _RENEWALS_PER_LEASE
