"""Stored records as people and programs are shown them."""

import re
import time
from collections import Counter
from collections.abc import Iterator

from stackroll.converge import findings
from stackroll.converge.gates import policy_of
from stackroll.converge.state import Gate, Header, Operation, Resource
from stackroll.coordinator.gate_messages import subject
from stackroll.errors import name_some
from stackroll.store.queries import StoredStack
from stackroll.store.records import StackRef, moment, summarise
from stackroll_schemas.values import mask
from stackroll_schemas.views import GateView, ResourceView, StackDetail

_UNTAKEN_SECONDS = 1
_NAMED = 5
_NUMBER = re.compile(r"([0-9]+)")


def status_of(resource: Resource) -> str:
    return f"{resource.action}_{resource.status}"


def natural_order(path: str) -> list[list[str | int]]:
    """A key that puts `web/2` before `web/10`, and `r2` before `r10`."""
    names = (enumerate(_NUMBER.split(name)) for name in path.split("/"))
    return [[int(part) if index % 2 else part for index, part in parts] for parts in names]


def resource_view(resource: Resource) -> ResourceView:
    return ResourceView(
        path=resource.path,
        type=resource.declared_type,
        status=status_of(resource),
        reason=resource.reason,
        physical_id=mask(resource.physical_id),
        attributes=mask(resource.attributes or {}),
        updated_at=moment(resource.updated_at),
        finding=findings.view(resource),
    )


def gate_view(stack: StackRef, gate: Gate) -> GateView:
    decision = {"status": gate.status, "decided_by": gate.decided_by, "reason": gate.reason}
    return GateView(**subject(stack, gate), **decision, transport=policy_of(gate).transport)


def stack_detail(
    stack: StoredStack, resources: list[Resource], gates: list[Gate], *, attended: bool
) -> StackDetail:
    root = next((resource for resource in resources if not resource.path), None)
    return StackDetail(
        **dict(summarise(*stack)),
        parameters=mask(root.properties) if root else {},
        resources=Counter(
            status_of(resource) for resource in resources if resource.path and resource.current
        ),
        waiting_for=list(_waits(stack.header, resources, gates, attended)),
        progress=list(_progress(stack.header.running)) if stack.header.running else [],
        obstacles=list(_obstacles(resources, gates)) if stack.header.running else [],
    )


def _progress(running: Operation) -> Iterator[str]:
    if running.cause:
        yield f"rolling back after: {running.cause}"
    if running.failure:
        yield f"stopping, once what has started has ended: {running.failure}"
    for name, at in running.rollouts.items():
        if batch := at.batch:
            counts = f"{batch.in_service} in service (floor {batch.floor})"
            yield f"{name}: batch {at.opened}/{at.batches} ({name_some(list(at.actions))}), {counts}"
        else:
            yield f"{name}: {at.opened} of {at.batches} batches done"


def _obstacles(resources: list[Resource], gates: list[Gate]) -> Iterator[str]:
    for gate in gates:
        if gate.status == "open" and gate.reason and policy_of(gate).transport != "person":
            yield f"gate {gate.name!r} of batch {gate.batch} has no verdict yet: {gate.reason}"
    # A type with a task in hand has a worker, which is only busy.
    served = {resource.type for resource in resources if resource.task and resource.task.held}
    for kind in sorted({resource.type for resource in _untaken(resources)} - served):
        yield f"no worker has taken the tasks of {kind}"


def _untaken(resources: list[Resource]) -> Iterator[Resource]:
    overdue = time.time() - _UNTAKEN_SECONDS
    return (r for r in resources if r.task and not (r.task.held or r.task.wait) and r.updated_at < overdue)


def _waits(header: Header, resources: list[Resource], gates: list[Gate], attended: bool) -> Iterator[str]:
    now = time.time()
    if header.held and not header.running:
        yield "an operator: resume the rollout, roll back, or apply another revision"
    if not (running := header.running):
        return
    if not attended:
        yield "a coordinator: the run was interrupted, so run the same command again or start a server"
    for gate in gates:
        if gate.status == "open":
            who = "a person" if (way := policy_of(gate).transport) == "person" else f"its hook ({way})"
            until = f"{moment(gate.deadline):%Y-%m-%d %H:%M:%S} UTC"
            which = f"gate {gate.name!r} of batch {gate.batch}/{gate.batches} ({gate.id})"
            yield f"{who} to answer {which}, until {until}{f' ({gate.reason})' if gate.reason else ''}"
    if header.paused:
        yield "an operator to resume the paused rollout"
    for name, progress in running.rollouts.items():
        if progress.next_at > now:
            yield f"the pause of {name!r} to end, in {progress.next_at - now:.0f} s"
    for resource in resources:
        if resource.waiting_hook:
            yield f"a signal to clear the hook {resource.waiting_hook} of {resource.path}"
    waits = [(resource, resource.task.wait) for resource in resources if resource.task and resource.task.wait]
    for resource, wait in waits[:_NAMED]:
        until = f"{moment(wait.until or running.deadline(now)):%Y-%m-%d %H:%M:%S} UTC"
        yield f"a signal from {wait.source} for {resource.path}, until {until}"
    if len(waits) > _NAMED:
        yield f"signals for {len(waits) - _NAMED} more"
    busy = [resource for resource in resources if resource.task and not resource.task.wait]
    untaken = {r.id: r for r in _untaken(busy)}
    for kind, count in Counter(resource.type for resource in untaken.values()).items() if attended else ():
        yield f"a worker for {kind}: {count} queued, which none has taken"
    if paths := [resource.path for resource in busy if resource.id not in untaken]:
        yield f"work on {name_some(paths)}"
