"""Measures one coordinator's work, from the turns that it commits."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import prometheus_client
from prometheus_client import CollectorRegistry, Histogram, Metric

from stackroll.converge.changes import Changes
from stackroll.converge.facts import Fact, WorkerReported
from stackroll.coordinator.owned import Owned
from stackroll.monitoring.gauges import gauge, gauges, keep_largest
from stackroll_schemas.tasks import Result, Task

MAX_PROJECTS = 200
OTHER_PROJECTS = "(other)"
"""The label of those that come later. No project can have that name."""

_SHORT = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600)
_LONG = (0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 86400)


@dataclass(slots=True)
class _Live:
    """What is known of a stack while it is here."""

    project: str
    sent: dict[int, tuple[Task, float]] = field(default_factory=dict)
    """By resource."""
    commits: deque[tuple[int, float]] = field(default_factory=deque)
    """The last event and the time of each commit whose events are still to be passed on."""

    def oldest_unsent(self, owned: Owned) -> float | None:
        while self.commits and self.commits[0][0] <= min(owned.fed, owned.published):
            self.commits.popleft()
        return self.commits[0][1] if self.commits else None


class Meter:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._stacks: dict[Owned, _Live] = {}
        self._projects: set[str] = set()

        def counter(name: str, meaning: str, labels: str) -> Any:
            return prometheus_client.Counter(f"stackroll_{name}", meaning, labels.split(), registry=registry)

        def histogram(name: str, meaning: str, labels: str, buckets: tuple[float, ...]) -> Any:
            named = f"stackroll_{name}_seconds"
            return Histogram(named, meaning, labels.split(), buckets=buckets, registry=registry)

        operation, task = "project action", "project type verb"
        self._operations = counter("operations", "Operations that ended.", f"{operation} outcome")
        self._durations = histogram("operation_duration", "From start to end.", operation, _LONG)
        self._gates = histogram("gate_wait", "From a gate's opening to its end.", "project outcome", _LONG)
        self._expiries = counter("leases_expired", "Tasks whose worker fell silent.", "")
        results = counter("task_results", "Results from workers.", f"{task} outcome")
        latency = histogram("task_latency", "From sending a task to storing its result.", task, _SHORT)
        wait = histogram("task_queue_wait", "The part of that in which it did not run.", task, _SHORT)

        @cache  # Finding a series costs more than adding to it.
        def series_of(outcome: str, *labels: str) -> tuple[Any, Any, Any]:
            return results.labels(*labels, outcome), latency.labels(*labels), wait.labels(*labels)

        self._series_of = series_of

    def turned(self, owned: Owned, facts: list[Fact], changes: Changes) -> None:
        now = time.monotonic()
        if (live := self._stacks.get(owned)) is None:
            live = self._stacks[owned] = _Live(self._label(owned.ref.project))
        for fact in facts:
            for result in fact.results if isinstance(fact, WorkerReported) else ():
                self._note_result(live, result, now)
        for task in changes.tasks:
            if (last := live.sent.get(task.resource)) is None or not _is_same_attempt(last[0], task):
                live.sent[task.resource] = (task, now)
        if changes.expired_leases:
            self._expiries.inc(changes.expired_leases)
        for operation, outcome in changes.ended:
            labels = (live.project, operation.action.lower())
            self._operations.labels(*labels, "held" if operation.held else outcome).inc()
            self._durations.labels(*labels).observe((operation.ended_at or 0) - operation.started_at)
        for gate, closed_at in changes.decided:
            self._gates.labels(live.project, gate.status).observe(closed_at - gate.opened_at)
        if live.oldest_unsent(owned) is None or changes.events:
            live.commits.append((owned.committed, now))

    def left(self, owned: Owned) -> None:
        self._stacks.pop(owned, None)

    def collect(self) -> Iterator[Metric]:
        yield from self._registry.collect()
        yield from self._tasks_out()
        now, unsent = time.monotonic(), (live.oldest_unsent(owned) for owned, live in self._stacks.items())
        lag = max((now - since for since in unsent if since is not None), default=0)
        yield gauge("outbox_lag_seconds", "The age of the oldest event that is not yet passed on.", lag)
        events = sum(owned.committed - min(owned.fed, owned.published) for owned in self._stacks)
        yield gauge("outbox_events", "Events that are stored and not yet passed on.", events)

    def _tasks_out(self) -> Iterator[Metric]:
        now, counts, ages = time.monotonic(), Counter[Any](), dict[Any, float]()
        for owned, live in self._stacks.items():
            for resource in list(owned.machine.running.values()) if owned.machine else ():
                queued = not (resource.task and resource.task.held)
                counts[live.project, resource.type, "queued" if queued else "leased"] += 1
                if queued and (sent := live.sent.get(resource.id)):
                    keep_largest(ages, (live.project, resource.type), now - sent[1])
        yield gauges("tasks", "Tasks that have no result yet.", "project type state", counts)
        yield gauges("oldest_queued_task_seconds", "How long no worker has taken it.", "project type", ages)

    def _note_result(self, live: _Live, result: Result, now: float) -> None:
        """A repeated or late result finds no task, and is not counted."""
        task, since = live.sent.get(result.resource, (None, 0))
        if task and _is_same_attempt(task, result):
            del live.sent[result.resource]
            outcome = "drifted" if result.drift else result.outcome
            count, latency, wait = self._series_of(outcome, live.project, task.type, task.verb)
            count.inc()
            latency.observe(now - since)
            wait.observe(max(now - since - result.seconds, 0))

    def _label(self, project: str) -> str:
        if len(self._projects) < MAX_PROJECTS:
            self._projects.add(project)
        return project if project in self._projects else OTHER_PROJECTS


def _is_same_attempt(task: Task, other: Task | Result) -> bool:
    return task.step == other.step and task.attempt == other.attempt
