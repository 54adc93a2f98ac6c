"""What `show` prints: first how the stack stands, what it waits for and what one can do, then the rest."""

import time
from collections.abc import Iterator
from typing import Any

from stackroll.cli.printing import as_text, duration
from stackroll.client import Backend
from stackroll_schemas.drift import ChecksView
from stackroll_schemas.views import GateView, StackDetail

Row = tuple[str, Any]


async def describe_stack(backend: Backend, name: str) -> list[Row]:
    stack = await backend.show(name)
    running = stack.status.endswith("IN_PROGRESS")
    since = f", for {duration(time.time() - stack.updated_at.timestamp())}" if running else ""
    rows: list[Row] = [
        ("name", stack.name),
        ("status", f"{stack.status}{since}"),
        ("reason", stack.reason),
        *(("progress", line) for line in stack.progress),
        *(("waiting for", wait) for wait in stack.waiting_for),
        *_ways_on(stack, await backend.gates(stack.id) if running else [], running=running),
        ("checks", stack.checks and _checks(stack.checks)),
        ("resources", ", ".join(f"{count:,} {status}" for status, count in sorted(stack.resources.items()))),
    ]
    details = ("revision", "paused", "updated_at", "id", "description", "tags")
    rows += [(detail.replace("_", " "), getattr(stack, detail)) for detail in details]
    parameters = [(f"parameter {key}", value) for key, value in stack.parameters.items()]
    return [(label, value) for label, value in rows if value] + parameters


def _ways_on(stack: StackDetail, gates: list[GateView], *, running: bool) -> Iterator[Row]:
    name = stack.name
    for gate in gates:
        if gate.transport == "person":
            left = duration(gate.deadline.timestamp() - time.time())
            yield "to answer", f"stackroll approve|abort {gate.gate}  ({gate.name}, {left} left)"
    if stack.paused or stack.held:
        yield "to go on", f"stackroll resume {name}"
    if running:
        yield "to stop", f"stackroll cancel {name}"
    elif stack.held:
        yield "to undo", f"stackroll rollback {name}"
    elif stack.checks and stack.checks.drifted:
        yield "to repair", f"stackroll check {name} --repair"


def _checks(checks: ChecksView) -> str:
    found = [f"{checks.drifted:,} drifted" if checks.drifted else "no drift"]
    found += [f"{checks.unchecked:,} could not be checked"] if checks.unchecked else []
    last = (
        f"{', '.join(found)}, last checked {as_text(checks.checked_at)}" if checks.checked_at else "none yet"
    )
    if not checks.every:
        return last
    return f"{last}; every {duration(checks.every)}{', with repair' if checks.repair else ''}"
