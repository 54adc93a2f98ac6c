"""A project's stacks, with those that need a person first."""

from collections import Counter
from typing import get_args

from stackroll.converge.gates import policy_of
from stackroll.converge.stack import Stack
from stackroll.converge.state import Gate
from stackroll.converge.undoing import abort_rolls_back, policy_in_force
from stackroll.service.session import Session
from stackroll.service.watching.paging import page_of
from stackroll.store.queries import StoredStack
from stackroll.store.records import StackRef, moment
from stackroll_schemas.gates import BatchMember
from stackroll_schemas.views import StackSummary
from stackroll_schemas.watching import Board, BoardRow, GateCard, Page, StackState

_URGENCY = {state: rank for rank, state in enumerate(get_args(StackState))}
_STACKS, _GATES, _MEMBERS = 50, 6, 8


async def board(session: Session, search: str, state: StackState | None, offset: int) -> Board:
    """`search` is looked for in names and tags."""
    gates, words = await open_gates(session), search.casefold()
    for_people = [(stack, gate) for stack, gate in gates if awaits_person(gate)]
    asking = {stack.id: gate.name for stack, gate in for_people}
    found = [s for s in await session.stacks() if words in " ".join((s.name, *s.tags)).casefold()]
    states = {stack.id: state_of(stack, asks=stack.id in asking) for stack in found}
    chosen = [stack for stack in found if state in (None, states[stack.id])]
    chosen.sort(key=lambda stack: (_URGENCY[states[stack.id]], -stack.updated_at.timestamp()))

    def row(stack: StackSummary) -> BoardRow:
        return BoardRow(**dict(stack), state=states[stack.id], gate=asking.get(stack.id))

    return Board(
        states=Counter(states.values()),
        stacks=page_of(chosen, row, _STACKS, offset),
        gates=await gate_cards(session, for_people),
    )


def state_of(stack: StackSummary, *, asks: bool) -> StackState:
    running = stack.status.endswith("_IN_PROGRESS")
    if asks or (stack.paused if running else stack.held):
        return "waiting"
    if running:
        return "running"
    undone = stack.status == "ROLLBACK_COMPLETE" and stack.reason  # One that was asked for has no reason.
    drifted = stack.checks and stack.checks.drifted
    if undone or (stack.status.endswith("_FAILED") and not (drifted and stack.status == "CHECK_FAILED")):
        return "failed"
    return "drifted" if drifted else "complete"


async def open_gates(session: Session, stack_id: str | None = None) -> list[tuple[StackRef, Gate]]:
    """The nearest deadline first."""
    found = await session.queries.gates(session.caller.project, stack_id, finished=False)
    return sorted((pair for pair in found if pair[1].status == "open"), key=lambda pair: pair[1].deadline)


def awaits_person(gate: Gate) -> bool:
    return policy_of(gate).transport == "person"


async def gate_cards(session: Session, gates: list[tuple[StackRef, Gate]]) -> Page[GateCard]:
    owners = {stack: await session.find(stack.id) for stack, _ in gates[:_GATES]}
    return page_of(gates, lambda pair: _card(owners[pair[0]], pair[1]), _GATES)


def _card(stored: StoredStack, gate: Gate) -> GateCard:
    stack = Stack(*stored.ref, stored.header)
    policy, rollout = policy_of(gate), policy_in_force(stack, gate.policy)
    shown = ("name", "when", "revision", "batch", "batches", "rollback", "in_service", "reason")
    return GateCard(
        **{name: getattr(gate, name) for name in shown},
        gate=gate.id,
        stack=stack.name,
        transport=policy.transport,
        members=page_of(gate.members, lambda member: BatchMember(**member).path, _MEMBERS),
        deadline=moment(gate.deadline),
        on_abort="rollback" if rollout and abort_rolls_back(stack, rollout) else "hold",
        on_timeout=policy.on_timeout,
    )
