"""Jobs that act on one resource or group of a stack: retire, signal and mark."""

import math
from collections.abc import Iterable
from typing import Any

from stackroll.converge.hooks import clear_hook
from stackroll.converge.operations import Operations
from stackroll.converge.reading import member_order
from stackroll.converge.run import SWEPT
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.errors import Refused, suggest
from stackroll_schemas.jobs import MarkJob, RetireJob, SignalJob
from stackroll_schemas.values import reveal

SCALING_POLICY = "OS::Heat::ScalingPolicy"


def retire(operations: Operations, job: RetireJob) -> bool:
    """Whether there was anything to do. If so, the job waits for the operation."""
    stack = operations.stack
    group = _find(stack, job.group)
    if group.kind != "group":
        raise Refused(f"{job.group!r} is not a group")
    members = {child.name for child in stack.children(group) if child.current}
    retired = set(group.remembered("retired", ()))
    if unknown := sorted(set(job.members) - members - retired):
        hint = suggest(unknown[0], members)
        raise Refused(
            f"{job.group!r} has no member {', '.join(map(repr, unknown))}{f'; {hint}' if hint else ''}"
        )
    if not members.intersection(job.members):
        return False
    _require_steady(stack, "retire members")
    fresh = (
        set(job.members)
        - retired
        - set(group.remembered("leaving", ()))
        - set(group.remembered("spares", ()))
    )
    size = group.remembered("size", 0) - (0 if job.replace else len(fresh))
    if (bounds := group.remembered("bounds")) and size < bounds[0]:
        raise Refused(
            f"{job.group!r} would have {size} members, and its min_size is {bounds[0]}; use --replace"
        )
    group.data = (group.data or {}) | {
        "size": size,
        "retired": sorted({*retired, *job.members}, key=member_order),
    }
    stack.touch(group)
    operations.begin("UPDATE", stack.header.revision, [job.id], ignores_floor=job.force)
    return True


def signal(operations: Operations, job: SignalJob) -> None:
    stack = operations.stack
    resource = _find(stack, job.resource)
    if isinstance(job.data, dict) and "unset_hook" in job.data:
        return clear_hook(
            stack, operations.run.hooks if operations.run else None, resource, job.data["unset_hook"]
        )
    if resource.type != SCALING_POLICY or not resource.established:
        raise Refused(f"{job.resource!r} ({resource.type}) takes no signal")
    state = job.data.get("current", job.data.get("state", "alarm")) if isinstance(job.data, dict) else "alarm"
    return _scale(operations, resource) if str(state).lower() == "alarm" else None


def _scale(operations: Operations, policy: Resource) -> None:
    """Resizes without superseding: a running operation takes the new size in its stride."""
    stack, settings = operations.stack, reveal(policy.properties)
    _require_steady(stack, "scale")
    groups = (r for r in stack.current.values() if r.kind == "group" and r.remembered("bounds"))
    group = next((r for r in groups if r.physical_id == settings["auto_scaling_group_id"]), None)
    if group is None:
        raise Refused(f"{policy.path!r} names no autoscaling group of this stack", "not_found")
    (least, most), size = group.remembered("bounds"), group.remembered("size")
    wanted = min(max(_adjusted(size, settings), least), most)
    if wanted == size or stack.now < group.remembered("cool_until", 0):
        return
    cooldown = settings.get("cooldown") or group.remembered("cooldown") or 0
    group.data = (group.data or {}) | {"size": wanted, "cool_until": stack.now + cooldown}
    stack.touch(group)
    if stack.header.running:
        operations.walk_again()
    else:
        last = stack.operation
        operations.begin("UPDATE", stack.header.revision, [], follows=last.follows or last.action)
    stack.operation.signalled.append(policy.path)
    stack.changes.header = True


def _adjusted(size: int, settings: dict[str, Any]) -> int:
    amount, step = settings["scaling_adjustment"], settings.get("min_adjustment_step") or 1
    match settings["adjustment_type"]:
        case "exact_capacity":
            return int(amount)
        case "change_in_capacity":
            return size + int(amount)
    delta = size * amount / 100
    return size + int(math.copysign(max(abs(math.trunc(delta)), step), amount)) if amount else size


def mark(operations: Operations, job: MarkJob) -> None:
    stack = operations.stack
    marked = _find(stack, job.resource)
    if not marked.established:
        raise Refused(f"{job.resource!r} has not been created", "conflict")
    # A nested template or a group is only its contents, so replacing it means replacing those.
    parts = [part for part in stack.subtree(marked) if part.current and part.established]
    if any(part.task for part in parts):
        raise Refused(f"{job.resource!r} is being worked on", "conflict")
    running = stack.header.running
    in_batch = running and any(
        _is_inside(marked.path, p.actions) for p in running.rollouts.values() if p.batch
    )
    for part in parts:
        if job.unhealthy:
            # A member that fails in its own batch aborts it. Any other is repaired in the next.
            changed = running and in_batch and part.operation == running.id
            part.operation, part.data = part.operation if changed else 0, (part.data or {}) | {"marked": True}
            stack.report(part, "CHECK", "FAILED", job.reason or "marked unhealthy")
            part.intact = part.kind != "leaf"
        elif (part.action, part.status) == ("CHECK", "FAILED"):
            part.data = {key: item for key, item in (part.data or {}).items() if key != "marked"} or None
            stack.report(part, "CHECK", "COMPLETE", job.reason or "marked healthy")
    operations.walk_again()


def _is_inside(path: str, members: Iterable[str]) -> bool:
    return any(path == member or path.startswith(f"{member}/") for member in members)


def _find(stack: Stack, path: str) -> Resource:
    if not path or path not in stack.current:
        hint = suggest(path, filter(None, stack.current))
        raise Refused(
            f"stack {stack.name!r} has no resource {path!r}{f'; {hint}' if hint else ''}", "not_found"
        )
    return stack.current[path]


def _require_steady(stack: Stack, purpose: str) -> None:
    """Converging again would also retry whatever failed or was held, which nobody has asked for."""
    operation = stack.operation
    checked = operation.action == "CHECK" and operation.status != "IN_PROGRESS"
    resumed = (operation.action, operation.status) == ("RESUME", "COMPLETE")
    converging = operation.action not in SWEPT and operation.status != "FAILED" and not operation.failure
    at_revision = stack.header.running or stack.header.completed[-1:] == [stack.header.revision]
    if not ((checked or resumed or converging) and at_revision):
        state = f"{operation.action}_{operation.status}"
        raise Refused(
            f"cannot {purpose} while stack {stack.name!r} is {state}; bring it up to date first", "conflict"
        )
