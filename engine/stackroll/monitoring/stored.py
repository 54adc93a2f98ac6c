"""The metrics that come from the store, and so are the same on every server."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric

from stackroll.converge.gates import policy_of
from stackroll.monitoring.gauges import gauges, keep_largest
from stackroll.store.census import Census


def of_stacks(census: Census, now: float) -> Iterator[Metric]:
    statuses, stopped, findings = Counter[Any](), Counter[Any](), Counter[Any]()
    overdue: dict[Any, float] = {}
    for project, summary, check_at in census.stacks:
        statuses[project, summary["status"]] += 1
        for state in ("held", "paused"):
            stopped[project, state] += summary[state]
        if checks := summary.get("checks"):
            for kind in ("drifted", "unchecked"):
                findings[project, kind] += checks[kind]
        if check_at and not summary["status"].endswith("IN_PROGRESS"):
            keep_largest(overdue, (project,), now - check_at)
    yield gauges("stacks", "Stacks, by their status.", "project status", statuses)
    yield gauges("stopped_stacks", "Stacks that wait for an operator.", "project state", stopped)
    yield gauges("findings", "Resources, by what their last check found.", "project kind", findings)
    yield gauges("check_overdue_seconds", "How late the latest scheduled check is.", "project", overdue)


def of_gates(census: Census, now: float) -> Iterator[Metric]:
    counts, ages, left = Counter[Any](), dict[Any, float](), dict[Any, float]()
    for project, gate in census.open_gates:
        counts[key := (project, policy_of(gate).transport)] += 1
        keep_largest(ages, key, now - gate.opened_at)
        left[key] = min(left.get(key, float("inf")), gate.deadline - now)
    labels = "project transport"
    yield gauges("open_gates", "Gates that wait for a verdict.", labels, counts)
    yield gauges("oldest_open_gate_seconds", "How long the oldest of them has waited.", labels, ages)
    yield gauges("next_gate_deadline_seconds", "The time left until the first of them expires.", labels, left)
