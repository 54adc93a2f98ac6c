"""The spans of operations and gates. Each is made at its end, from stored times, so it outlives a crash."""

from stackroll.converge.changes import Changes
from stackroll.converge.facts import Fact
from stackroll.coordinator.owned import Owned
from stackroll_workers import tracing


class Spans:
    def turned(self, owned: Owned, facts: list[Fact], changes: Changes) -> None:
        stack = {"project": owned.ref.project, "stack": owned.ref.name}
        for operation, outcome in changes.ended:
            tracing.record(
                f"operation {operation.action.lower()}",
                operation.traceparent,
                {**stack, "operation": operation.id, "revision": operation.revision, "outcome": outcome},
                (operation.started_at, operation.ended_at or operation.started_at),
                operation.reason if outcome == "failed" else None,
            )
        for gate, closed_at in changes.decided:
            tracing.record(
                f"gate {gate.when}",
                gate.traceparent,
                {**stack, "gate": gate.name, "batch": gate.batch, "outcome": gate.status},
                (gate.opened_at, closed_at),
                gate.reason if gate.status in ("aborted", "expired") else None,
            )

    def left(self, owned: Owned) -> None:
        pass
