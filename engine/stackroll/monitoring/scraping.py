"""Answers a scrape, with no more than its reader may see."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily

from stackroll.errors import Unavailable
from stackroll.monitoring import stored
from stackroll.monitoring.gauges import gauge
from stackroll.monitoring.meter import Meter
from stackroll.service.engine import Engine
from stackroll.store.census import take_census
from stackroll_workers.runner import Worker

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_STORE_SECONDS = 5
"""Half of Prometheus's default patience."""


@dataclass(frozen=True, slots=True)
class ServerMetrics:
    engine: Engine
    meter: Meter

    async def of_everything(self) -> bytes:
        worker = _of_worker(self.engine.worker) if self.engine.worker else ()
        return _text([*self._of_server(), *worker, *await self._of_store(None)])

    async def of_project(self, project: str | None) -> bytes:
        """The server's own health and, if a project is given, that one's work."""
        families = [*self._of_server(), *(await self._of_store(project) if project else ())]
        for family in families:
            family.samples = [s for s in family.samples if s.labels.get("project", project) == project]
        return _text(families)

    def _of_server(self) -> Iterator[Metric]:
        coordinator = self.engine.coordinator
        assert coordinator
        yield from PROCESS_COLLECTOR.collect()
        yield from self.meter.collect()
        yield gauge("ready", "Whether the server can take work, as /healthz says.", coordinator.healthy)
        seats = len(coordinator.seating.tenure.held)
        yield gauge("seat_leases", "Its own seat, and any that it has taken over.", seats)
        yield gauge("outbox_messages", "Tasks, grants and replies that are being sent.", coordinator.unsent)

    async def _of_store(self, project: str | None) -> list[Metric]:
        """An outage is when the other metrics matter most, so it does not fail the scrape."""
        store, families = self.engine.store, list[Metric]()
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_STORE_SECONDS):
                census, now = await take_census(store.database, store.codec, project), time.time()
            families = [*stored.of_stacks(census, now), *stored.of_gates(census, now)]
        return [*families, gauge("store_up", "Whether this scrape could read the store.", bool(families))]


@dataclass(frozen=True, slots=True)
class WorkerMetrics:
    worker: Worker

    async def of_everything(self) -> bytes:
        return _text([*PROCESS_COLLECTOR.collect(), *_of_worker(self.worker)])


def _of_worker(worker: Worker) -> Iterator[Metric]:
    load = worker.load
    yield gauge("worker_slots", "Tasks that it may run at a time.", load.slots)
    yield gauge("worker_running_tasks", "Tasks that have a slot.", load.running)
    yield gauge("worker_waiting_tasks", "Tasks in hand that wait for a slot.", load.waiting)
    yield gauge("worker_cut_off_seconds", "How long its reports have not got through.", load.cut_off_for)
    results = CounterMetricFamily(
        "stackroll_worker_results", "Tasks that it ran.", labels=["type", "outcome"]
    )
    for labels, count in sorted(worker.results.items()):
        results.add_metric(labels, count)
    yield results


@dataclass(frozen=True, slots=True)
class _Gathered:
    families: Iterable[Metric]

    def collect(self) -> Iterator[Metric]:
        for family in self.families:  # The `_created` series would add to every other, and tell nothing.
            family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
            yield family


def _text(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Gathered(families))
