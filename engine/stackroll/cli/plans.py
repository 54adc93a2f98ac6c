"""A plan, for people."""

from collections import Counter
from collections.abc import Iterator

from stackroll.cli.narration import name_members
from stackroll.cli.printing import as_text
from stackroll_schemas.plans import Plan, PlannedRollout, ResourceChange

_SIGNS = {"create": "+", "update": "~", "replace": "±", "restore": "↺", "delete": "-"}
_MAX_VALUE = 70
_LISTED_BATCHES = 20


def describe(plan: Plan) -> Iterator[str]:
    for change in plan.changes:
        yield from _change(change)
    for path in plan.leftovers:
        yield f"- clean up what an earlier operation left at {path}"
    for change in plan.changes:
        if change.action != "update" and (placed := plan.placement.get(change.path)):
            domains = ", ".join(f"{level} {domain}" for level, domain in placed.topology.items())
            yield f"place {change.path} on {placed.host}{f' ({domains})' if domains else ''}"
    for rollout in plan.rollouts:
        yield from _rollout(rollout)
    for name in plan.dropped_policies:
        yield f"- the policy {name} is dropped (was an environment file left out?)"
    counts = Counter(f"to {c.action}" if c.certain else f"may {c.action}" for c in plan.changes)
    summary = [f"{count} {what}" for what, count in counts.items()]
    yield ", ".join([*summary, f"{len(plan.unchanged)} unchanged"]) if summary else "No resource changes."


def _change(change: ResourceChange) -> Iterator[str]:
    action = change.action if change.certain else f"may {change.action}"
    reason = f": {change.reason}" if change.reason else ""
    yield f"{_SIGNS[change.action]} {action} {change.path} ({change.type}){reason}"
    for item in change.properties if change.action != "create" else ():
        forces = "  (forces replacement)" if item.forces_replacement else ""
        yield f"    {item.name}: {short(item.old)} -> {short(item.new)}{forces}"


def _rollout(rollout: PlannedRollout) -> Iterator[str]:
    count = len(rollout.batches)
    yield (
        f"rollout {rollout.policy}: {count} batch{'' if count == 1 else 'es'}, "
        f"at least {rollout.lowest_in_service} in service (floor {rollout.floor})"
    )
    for number, batch in enumerate(rollout.batches[:_LISTED_BATCHES], 1):
        gates = f"; gates: {', '.join(batch.gates)}" if batch.gates else ""
        yield f"    {number}. {name_members(batch.members)}{gates}"
    if count > _LISTED_BATCHES:
        yield f"    and {count - _LISTED_BATCHES} more batches"
    if rollout.consumers:
        yield f"    kept true around each batch: {', '.join(rollout.consumers)}"
    if rollout.deferred_consumers:
        yield f"    converged once, at the end: {', '.join(rollout.deferred_consumers)}"


def short(value: object) -> str:
    text = "null" if value is None else as_text([value])[1:-1]
    return text if len(text) <= _MAX_VALUE else f"{text[:_MAX_VALUE]}…"
