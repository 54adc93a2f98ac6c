"""Jobs that act on one resource or group of a stack: retire, signal and mark."""

from contextlib import suppress

from pydantic_core import to_json

from stackroll.converge import undoing
from stackroll.converge.heat_hooks import clear_hook
from stackroll.converge.members import all_rows
from stackroll.converge.operations import Operations
from stackroll.converge.reading import member_order
from stackroll.converge.scaling import require_steady, scale
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource, split_id
from stackroll.converge.steps import Halt
from stackroll.converge.waits import signal_too_large
from stackroll.errors import Refused, suggest
from stackroll.template.deployment_groups import DEPLOYMENT_GROUPS
from stackroll.template.scope import child_path
from stackroll.template.template import COMPONENT
from stackroll_schemas.jobs import Job, MarkJob, RetireJob, SignalJob

SCALING_POLICY = "OS::Heat::ScalingPolicy"


def retire(operations: Operations, job: RetireJob) -> bool:
    """Whether there was anything to do. If so, the job waits for the operation."""
    stack = operations.stack
    group = _find(stack, job.group)
    if group.type == COMPONENT:
        raise Refused(f"{job.group!r} is a component; retire members of the group that hosts it")
    if group.kind != "group":
        raise Refused(f"{job.group!r} is not a group")
    if group.type == "OS::Heat::ResourceChain":
        raise Refused(f"{job.group!r} is a chain, whose members only its template can remove")
    if group.type in (kind.name for kind in DEPLOYMENT_GROUPS):
        raise Refused(f"{job.group!r} has a member for each of its servers, so retire those")
    members = {child.name for child in stack.children(group) if child.current}
    retired = set(group.remembered("retired", ()))
    if unknown := sorted(set(job.members) - members - retired):
        hint = suggest(unknown[0], members)
        raise Refused(
            f"{job.group!r} has no member {', '.join(map(repr, unknown))}{f'; {hint}' if hint else ''}"
        )
    if not members.intersection(job.members):
        return False
    if not (job.force and {*retired, *group.remembered("leaving", ())}.issuperset(job.members)):
        require_steady(stack, group, "retire members")
    if stack.header.running and retired.issuperset(job.members) and not job.force:
        stack.operation.jobs.append(job.id)  # They are on their way out already.
        stack.changes.header = True
        return True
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
    undoing.remember_membership(operations.converge_again([job.id]), group)
    group.remember(size=size, retired=sorted({*retired, *job.members}, key=member_order))
    stack.touch(group)
    if job.force:  # What does not count as in service can go whatever the floor is.
        paths = [child_path(group.path, name) for name in members.intersection(job.members)]
        stack.header.withdrawn.update(paths)
        for instance in (row for row in all_rows(stack, paths) if row.host):
            instance.remember(forced=True)
            stack.touch(instance)
    return True


def signal(operations: Operations, job: SignalJob) -> None:
    stack = operations.stack
    resource = _targeted(stack, job.target) if job.target else _find(stack, job.resource)
    if resource is None:
        return None
    if isinstance(job.data, dict) and "unset_hook" in job.data:
        return clear_hook(
            stack, operations.run.hooks if operations.run else None, resource, job.data["unset_hook"]
        )
    if resource.type == SCALING_POLICY and resource.established:
        return scale(operations, resource)
    if not operations.actions.waits.takes_signals(resource):
        raise Refused(f"{job.resource!r} ({resource.declared_type}) takes no signal")
    if not isinstance(job.data, dict | None):
        raise Refused("the data of a signal must be a JSON object")
    max_bytes = operations.limits.max_attribute_bytes
    if len(to_json(job.data)) > max_bytes:
        raise signal_too_large(max_bytes)
    return operations.actions.waits.signal(resource, job.data or {}, job.target, max_bytes)


def answers_a_wait(operations: Operations, job: Job) -> bool:
    """Such a signal begins no operation, and may be just what a scheduled check is waiting for."""
    if not isinstance(job, SignalJob):
        return False
    stack = operations.stack
    resource = _targeted(stack, job.target) if job.target else stack.current.get(job.resource)
    return resource is not None and operations.actions.waits.takes_signals(resource)


def _targeted(stack: Stack, target: str) -> Resource | None:
    """A run's id begins with that of its resource."""
    with suppress(ValueError):
        stack_id, serial = split_id(target[: len(stack.id)])
        return stack.resources.get(serial) if stack_id == stack.id else None
    return None


def mark(operations: Operations, job: MarkJob) -> None:
    stack = operations.stack
    marked = _find(stack, job.resource)
    if not marked.established:
        raise Refused(f"{job.resource!r} has not been created", "conflict")
    # A nested template or a group is only its contents, so replacing it means replacing those.
    parts = [part for part in stack.subtree(marked) if part.current and part.established]
    if any(part.task for part in parts):
        raise Refused(f"{job.resource!r} is being worked on", "conflict")
    failed_rollout = _rollout_that_changed(stack, marked, parts) if job.unhealthy else None
    for part in parts:
        if job.unhealthy:
            part.operation = 0
            part.remember(marked=True)
            stack.report(part, "CHECK", "FAILED", job.reason or "marked unhealthy")
            part.intact = part.kind != "leaf"
        elif (part.action, part.status) == ("CHECK", "FAILED"):
            part.data = {key: item for key, item in (part.data or {}).items() if key != "marked"} or None
            stack.report(part, "CHECK", "COMPLETE", job.reason or "marked healthy")
    operations.walk_again()
    if failed_rollout:
        operations.halt(Halt(f"{marked.path}: {marked.reason}", aborts=failed_rollout))


def _rollout_that_changed(stack: Stack, marked: Resource, parts: list[Resource]) -> str | None:
    """A member that fails on the new revision aborts its rollout. Any other is repaired in the next batch."""
    header, inside = stack.header, f"{marked.path}/"
    if not header.running:
        return None
    changed = any(part.operation == header.running.id for part in parts)
    if not changed and not any(inside.startswith(f"{member}/") for member in header.unverified):
        return None
    rolling = header.rolling.items()
    names = (
        name for name, resize in rolling if any(inside.startswith(f"{path}/") for path in resize.targets)
    )
    return next((name for name in names if undoing.policy_in_force(stack, name)), None)


def _find(stack: Stack, path: str) -> Resource:
    if not path or path not in stack.current:
        hint = suggest(path, filter(None, stack.current))
        raise Refused(
            f"stack {stack.name!r} has no resource {path!r}{f'; {hint}' if hint else ''}", "not_found"
        )
    return stack.current[path]
