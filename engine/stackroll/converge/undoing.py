"""What an abort takes back."""

from stackroll.converge.reading import member_order
from stackroll.converge.stack import Stack
from stackroll.converge.state import Operation, Resource
from stackroll.rollout.policy import RolloutPolicy
from stackroll.template.policies import parse_policy

_MEMBERSHIP = ("size", "retired", "removed")


def policy_in_force(stack: Stack, name: str) -> RolloutPolicy | None:
    """None for one of Heat's, which no abort concerns."""
    settings = stack.operation.inherited_policies.get(name) or stack.header.policies.get(name)
    return parse_policy(settings) if settings else None


def abort_rolls_back(stack: Stack, policy: RolloutPolicy) -> bool:
    """Otherwise it holds. A repair has nothing to go back to but the drift."""
    operation = stack.operation
    has_way_back = operation.action != "ROLLBACK" and not operation.repairs and bool(stack.header.completed)
    return policy.on_abort == "rollback" and has_way_back


def targets_to_restore(stack: Stack, aborted: RolloutPolicy) -> list[str]:
    """Another rollout that the abort has cut short goes back too, or it would stay half done."""
    header = stack.header
    cut_short = (path for resize in header.rolling.values() for path in resize.targets)
    return sorted({*header.confined_to, *aborted.targets, *cut_short})


def remember_membership(operation: Operation, group: Resource) -> None:
    """Call before resizing a group outside its template."""
    known = {key: item for key, item in (group.data or {}).items() if key in _MEMBERSHIP}
    operation.memberships.setdefault(group.path, known)


def restore_memberships(stack: Stack, aborted: Operation) -> None:
    """No revision tells of what `retire` or a signal did, so going back to one would not undo it."""
    only_resized = stack.header.completed[-1:] == [aborted.revision]
    for path in {*aborted.memberships, *stack.header.confined_to} & stack.current.keys():
        group = stack.current[path]
        data, members = dict(group.data or {}), {child.name: child for child in stack.children(group)}
        if only_resized and path in aborted.memberships:
            before = aborted.memberships[path]
            gone = set(data.get("retired", ())) - members.keys()
            data |= before | {"retired": sorted({*before.get("retired", ()), *gone}, key=member_order)}
        if data.get("positional"):  # As it shrinks it would keep the newest, which were never approved.
            newcomers = (name for name, row in members.items() if not 0 < row.established < aborted.id)
            data["spares"] = sorted({*data.get("spares", ()), *newcomers})
        if group.kind == "group":
            group.data = data
            stack.touch(group)
