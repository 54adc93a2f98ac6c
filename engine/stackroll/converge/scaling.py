"""Resizing a group outside its template: when that may be done, and what a scaling signal asks for."""

import math
from contextlib import suppress
from typing import Any

from stackroll.converge import undoing
from stackroll.converge.confined import outermost
from stackroll.converge.operations import Operations
from stackroll.converge.stack import Stack
from stackroll.converge.state import SWEPT, Resource, split_id
from stackroll.errors import Refused
from stackroll_schemas.values import reveal


def scale(operations: Operations, policy: Resource) -> None:
    """Resizes without superseding: a running operation takes the new size in its stride."""
    stack, settings = operations.stack, reveal(policy.properties)
    group = _scaled_group(stack, settings["auto_scaling_group_id"])
    if group is None:
        raise Refused(f"{policy.path!r} names no autoscaling group of this stack", "not_found")
    require_steady(stack, group, "scale")
    (least, most), size = group.remembered("bounds"), group.remembered("size")
    wanted = min(max(_adjusted(size, settings), least), most)
    if wanted == size or stack.now < group.remembered("cool_until", 0):
        return
    if stack.header.running:
        operations.walk_again()
    else:
        operations.converge_again([], follows=stack.operation.follows or stack.operation.action)
    undoing.remember_membership(stack.operation, group)
    cooldown = group.remembered("cooldown", 0) if settings.get("cooldown") is None else settings["cooldown"]
    group.remember(size=wanted, cool_until=stack.now + cooldown)
    stack.touch(group)
    stack.operation.signalled.append(policy.path)
    stack.changes.header = True


def _scaled_group(stack: Stack, group_id: str) -> Resource | None:
    with suppress(ValueError):
        group = stack.resources.get(split_id(group_id)[1])
        if group and group.current and group.physical_id == group_id and group.remembered("bounds"):
            return group
    return None


def _adjusted(size: int, settings: dict[str, Any]) -> int:
    amount, step = settings["scaling_adjustment"], settings.get("min_adjustment_step") or 1
    match settings["adjustment_type"]:
        case "exact_capacity":
            return int(amount)
        case "change_in_capacity":
            return size + int(amount)
    delta = size * amount / 100
    return size + int(math.copysign(max(abs(math.trunc(delta)), step), amount)) if amount else size


def require_steady(stack: Stack, group: Resource, purpose: str) -> None:
    """Converging again would also retry what failed or was held, or undo what an abort left alone."""
    header, last = stack.header, stack.operation
    checked = last.action == "CHECK" and last.status != "IN_PROGRESS"
    resumed = (last.action, last.status) == ("RESUME", "COMPLETE")
    converging = last.action not in SWEPT and last.status != "FAILED" and not last.failure
    at_revision = header.running or header.completed[-1:] == [header.revision]
    if not ((checked or resumed or converging) and at_revision):
        state = f"{last.action}_{last.status}"
    elif header.confined_to and outermost(group.path) not in map(outermost, header.confined_to):
        state = "rolled back in part"
    else:
        return
    raise Refused(
        f"cannot {purpose} while stack {stack.name!r} is {state}; bring it up to date first", "conflict"
    )
