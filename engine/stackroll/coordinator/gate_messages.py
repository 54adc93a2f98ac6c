"""A stored gate, as its hook and its readers see it."""

from typing import Any

from stackroll.converge.state import Gate
from stackroll.store.records import StackRef, moment
from stackroll_schemas.gates import BatchClosed, BatchEnding, GateQuestion, GateRequest

_SHOWN = ("name", "when", "policy", "revision", "batch", "batches", "rollback", "in_service", "members")


def subject(stack: StackRef, gate: Gate) -> dict[str, Any]:
    named = {
        "gate": gate.id,
        "project": stack.project,
        "stack": stack.name,
        "deadline": moment(gate.deadline),
    }
    return named | {name: getattr(gate, name) for name in _SHOWN}


def request(stack: StackRef, gate: Gate, token: str) -> GateRequest:
    question = GateQuestion(**subject(stack, gate), token=token)
    return GateRequest(
        id=f"{gate.id}-{gate.asked}", source=stack.source, time=moment(gate.opened_at), data=question
    )


def closing(stack: StackRef, gate: Gate) -> BatchClosed:
    assert gate.outcome
    ending = BatchEnding(**subject(stack, gate), outcome=gate.outcome)
    return BatchClosed(
        id=f"{gate.id}-closed", source=stack.source, time=moment(gate.closed_at or 0), data=ending
    )
