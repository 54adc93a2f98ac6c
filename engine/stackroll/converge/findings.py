"""What checks find: how it is kept on a resource, counted, and shown."""

from typing import Any

from pydantic_core import to_json

from stackroll.converge.stack import Stack
from stackroll.converge.state import Finding, Resource
from stackroll_schemas.drift import Difference, FindingView
from stackroll_schemas.tasks import Result
from stackroll_schemas.values import MASK, Secret, Value, marks, mask

_MAX_VALUE_BYTES = 16 << 10
_MAX_REPORT_BYTES = 256 << 10


def finding_in(stack: Stack, resource: Resource, result: Result) -> Finding:
    """What stands in the place of a secret is one too: it may be the last password, or the next."""
    if not result.drift:
        return unchecked(result.reason)
    masker = stack.secrets.masker([resource.properties, resource.attributes])
    found = {
        name: Secret(value) if marks(resource.properties.get(name)) else masker.conceal(value)
        for name, value in (result.found or {}).items()
    }
    return Finding(result.drift, result.reason, found)


def unchecked(problem: str) -> Finding:
    return Finding("unchecked", f"it could not be checked: {problem}")


def report(stack: Stack, resource: Resource, finding: Finding | None) -> None:
    """Make it the resource's status, on which the next walk acts."""
    resource.finding = finding
    stack.report(resource, "CHECK", "FAILED" if finding else "COMPLETE", finding.reason if finding else "")
    # An object that only differs still serves, so a rollout must count it toward its floor.
    resource.intact = finding is not None and finding.kind in ("changed", "unchecked")


def note(stack: Stack, resource: Resource, finding: Finding | None) -> None:
    """For a scheduled check. The status is left alone, unless it tells of an earlier finding."""
    earlier, reported = resource.finding, resource.failed_its_check
    stack.touch(resource)
    if finding == earlier:
        return
    resource.finding = finding
    if reported:
        report(stack, resource, finding)
    if finding:
        stack.announce("drift.found", resource, finding.reason, finding=finding.kind)
    else:
        stack.announce("drift.cleared", resource, "")


def first_amiss(stack: Stack) -> str | None:
    """Of the resources that have drifted or failed, or else of those that nobody could see."""
    leaves = [r for r in stack.current.values() if r.kind == "leaf" and (r.broken or r.finding)]
    if not leaves:
        return None
    first = min(leaves, key=lambda resource: not (resource.broken or resource.drifted))
    reason = first.finding.reason if first.finding and not first.broken else first.reason
    return f"{first.path}: {reason}{f' (and {len(leaves) - 1} more)' if len(leaves) > 1 else ''}"


def count(stack: Stack) -> None:
    if checks := stack.header.checks:
        found = _with_findings(stack)
        checks.drifted = sum(resource.drifted for resource in found)
        checks.unchecked, stack.changes.header = len(found) - checks.drifted, True


def view(resource: Resource) -> FindingView | None:
    if not (finding := resource.finding):
        return None
    differences = [
        Difference(name=name, wanted=_shown(resource.properties.get(name)), found=_shown(value))
        for name, value in finding.found.items()
    ]
    return FindingView(
        path=resource.path,
        type=resource.declared_type,
        kind=finding.kind,
        reason=finding.reason,
        differences=differences,
    )


def listing(stack: Stack) -> list[dict[str, Any]]:
    """As many as fit in a reply."""
    listed, room = [], _MAX_REPORT_BYTES
    for shown in filter(None, map(view, _with_findings(stack))):
        listed.append(shown.model_dump())
        if (room := room - len(to_json(shown))) < 0:
            break
    return listed


def _with_findings(stack: Stack) -> list[Resource]:
    """Drift first."""
    found = (resource for resource in stack.current.values() if resource.finding)
    return sorted(found, key=lambda resource: (not resource.drifted, resource.id))


def _shown(value: Value) -> Value:
    size = len(to_json(masked := mask(value)))
    return masked if size <= _MAX_VALUE_BYTES else MASK if marks(value) else f"({size} bytes)"
