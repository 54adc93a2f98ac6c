"""Gates: opening them, their verdicts and deadlines, and the end of their batch."""

from collections.abc import Iterator
from typing import Any

from stackroll.converge.masking import Masker
from stackroll.converge.stack import Stack
from stackroll.converge.state import Gate, Progress, serial_id
from stackroll.converge.steps import Halt
from stackroll.errors import Refused
from stackroll.rollout.policy import GatePolicy
from stackroll_schemas.events import EventKind
from stackroll_schemas.gates import BatchOutcome, GateStatus, Verdict, When
from stackroll_schemas.values import reveal


def policy_of(gate: Gate) -> GatePolicy:
    return GatePolicy.model_validate(reveal(gate.settings))


def open_gates(stack: Stack) -> Iterator[Gate]:
    return (gate for gate in stack.gates.values() if gate.status == "open")


def gates_of_batch(stack: Stack, policy: str) -> list[Gate]:
    return [gate for gate in stack.gates.values() if gate.policy == policy and gate.outcome is None]


def masker_of(stack: Stack, gate: Gate) -> Masker:
    """For a verdict's reason. A hook is told no secret, but it can find them on the members."""
    return stack.secrets.masker(gate.settings)


def open_gate(
    stack: Stack, policy: str, name: str, when: When, settings: dict[str, Any], members: list[dict[str, Any]]
) -> None:
    operation = stack.operation
    progress = operation.rollouts[policy]
    assert progress.batch
    gate = Gate(
        id=serial_id(stack.id, stack.next_serial()),
        policy=policy,
        name=name,
        when=when,
        settings=settings,
        operation=operation.id,
        revision=operation.revision,
        batch=progress.batch.number,
        batches=progress.batches,
        rollback=operation.action == "ROLLBACK",
        in_service=progress.batch.in_service,
        members=members,
        opened_at=stack.now,
        deadline=stack.now + reveal(settings["timeout"]),
        traceparent=operation.traceparent,
    )
    stack.gates[gate.id] = gate
    _announce(stack, gate, "gate.opened", transport=policy_of(gate).transport)


def check_repeat(gate: Gate, verdict: Verdict) -> None:
    """For a gate that is closed: the same verdict again is fine, and any other is refused."""
    if (gate.status, verdict.verdict) not in (("approved", "approve"), ("aborted", "abort")):
        how = {"expired": "its deadline passed", "void": f"its batch was {gate.outcome}"}
        reason = how.get(gate.status, f"{gate.decided_by} {gate.status} it")
        raise Refused(f"gate {gate.name!r} of batch {gate.batch} is closed: {reason}", "conflict")


def answer(stack: Stack, gate: Gate, verdict: Verdict, by: str) -> Halt | None:
    """Apply a verdict to an open gate."""
    reason = verdict.reason and masker_of(stack, gate).mask(verdict.reason)
    if verdict.verdict == "wait":
        policy = policy_of(gate)
        latest = gate.opened_at + policy.timeout + policy.max_wait
        gate.deadline = min(stack.now + (verdict.retry_in or 0) + policy.timeout, latest)
        gate.reason = reason
        if verdict.retry_in is not None:
            gate.asked, gate.ask_at = gate.asked + 1, stack.now + verdict.retry_in
        _announce(stack, gate, "gate.extended", decided_by=by)
        return None
    if verdict.verdict == "approve":
        _decide(stack, gate, "approved", "gate.approved", by, reason)
        return None
    _decide(stack, gate, "aborted", "gate.aborted", by, reason)
    return _abort(gate, f"was aborted by {by}{': ' if reason else ''}{reason}")


def note_problem(stack: Stack, gate: Gate, problem: str) -> None:
    """Why the hook cannot be reached, for whoever looks at the gate."""
    gate.reason, stack.changes.gates[gate.id] = problem, gate


def expire(stack: Stack, gate: Gate) -> Halt | None:
    approves = policy_of(gate).on_timeout == "approve"
    last_heard = f" ({gate.reason})" if gate.reason else ""
    reason = f"no verdict came in {round(gate.deadline - gate.opened_at, 3):g} s{last_heard}"
    _decide(stack, gate, "expired", "gate.expired", "timeout", reason, passed=approves)
    return None if approves else _abort(gate, f"timed out: {reason}")


def close_batch(stack: Stack, policy: str, progress: Progress, outcome: BatchOutcome) -> None:
    batch, progress.batch = progress.batch, None
    assert batch
    for gate in gates_of_batch(stack, policy):
        gate.outcome, gate.closed_at = outcome, stack.now
        if gate.status == "open":
            gate.status = "void"
            stack.changes.decided.append((gate, stack.now))
        stack.changes.gates[gate.id] = gate
        if policy_of(gate).transport == "person":
            finish_gate(stack, gate)
    stack.emit("batch.closed", batch_event(stack, policy, progress, batch.number) | {"outcome": outcome})
    stack.header.withdrawn.difference_update(progress.withdrawing)  # Nothing was done to them.
    progress.actions, progress.originals, progress.withdrawing = {}, {}, []
    stack.changes.header = True


def finish_gate(stack: Stack, gate: Gate) -> None:
    gate.finished = True
    stack.changes.gates[gate.id] = stack.gates.pop(gate.id)


def batch_event(stack: Stack, policy: str, progress: Progress, number: int) -> dict[str, Any]:
    return {
        "operation": stack.operation.id,
        "policy": policy,
        "batch": number,
        "batches": progress.batches,
        "rollback": stack.operation.action == "ROLLBACK",
        "members": progress.actions,
    }


def _abort(gate: Gate, what: str) -> Halt:
    return Halt(f"gate {gate.name!r} of batch {gate.batch} {what}", aborts=gate.policy)


def _decide(
    stack: Stack, gate: Gate, status: GateStatus, kind: EventKind, by: str, reason: str, **details: Any
) -> None:
    gate.status, gate.decided_by, gate.reason = status, by, reason
    stack.changes.decided.append((gate, stack.now))
    _announce(stack, gate, kind, decided_by=by, **details)


def _announce(stack: Stack, gate: Gate, kind: EventKind, **details: Any) -> None:
    stack.changes.gates[gate.id] = gate
    shown = ("operation", "policy", "name", "when", "batch", "batches", "rollback", "deadline", "reason")
    stack.emit(kind, {"gate": gate.id, **{name: getattr(gate, name) for name in shown}, **details})
