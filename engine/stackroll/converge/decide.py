"""What it takes to make one resource as its template wants it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

from stackroll.converge.state import Finding, Resource
from stackroll_schemas.values import Value, is_unknown, reveal, same
from stackroll_workers.placed import PLACEMENT
from stackroll_workers.resource_type import Change, ResourceType
from stackroll_workers.software.model import Reachable


@dataclass(frozen=True, slots=True)
class Decision:
    action: Literal["keep", "create", "update", "replace", "restore"]
    changed: Set[str] = frozenset()
    reason: str = ""
    certain: bool = True
    """False if it rests on a value that a plan does not know."""
    acts: bool = True
    """False for an update of the metadata alone."""
    original: Resource | None = None
    wipes: bool = False


KEEP, CREATE = Decision("keep"), Decision("create")


def decide(
    kind: type[ResourceType[Any]],
    have: Resource,
    properties: dict[str, Value],
    metadata: dict[str, Value] | None,
    former: Sequence[Resource],
) -> Decision:
    if not have.established:
        return CREATE
    decision = _compare(kind, have, properties)
    if decision.action == "keep":
        if kind.placeholder or same(reveal(have.metadata), reveal(metadata)):
            return KEEP
        return Decision("update", reason="its metadata changes", certain=not is_unknown(metadata), acts=False)
    for copy in former:
        if copy.established and not copy.task and _compare(kind, copy, properties) is KEEP:
            return Decision(
                "restore", decision.changed, "the copy that it replaced still exists", original=copy
            )
    return decision


def changed_properties(old: Mapping[str, Value], new: Mapping[str, Value]) -> set[str]:
    old, new = reveal(old), reveal(new)
    return {
        name for name in (old.keys() | new.keys()) - {PLACEMENT} if not same(old.get(name), new.get(name))
    }


def wipes(kind: type[ResourceType[Any]], properties: dict[str, Value], changed: Set[str]) -> bool:
    return issubclass(kind, Reachable) and kind.wipes(reveal(properties), changed)


def repair(
    kind: type[ResourceType[Any]], have: Resource, finding: Finding, properties: dict[str, Value]
) -> Decision:
    changed = changed_properties(have.properties, properties) | finding.found.keys()
    plain = reveal(properties)
    in_place = finding.kind == "changed" and kind.change(plain, changed) is not Change.REPLACE
    in_place = in_place and not kind.outgrows(reveal(have.properties), plain)
    return Decision("update" if in_place else "replace", changed, finding.reason)


def _compare(kind: type[ResourceType[Any]], have: Resource, properties: dict[str, Value]) -> Decision:
    if have.kind != "leaf" or have.type != kind.name:
        return Decision("replace", reason=f"its type changes from {have.type} to {kind.name}")
    if have.external:
        return Decision("replace", reason="it is no longer external")
    if have.finding and have.drifted and have.failed_its_check:
        return repair(kind, have, have.finding, properties)
    if not have.broken and same(have.properties, properties):
        return KEEP
    changed, plain = changed_properties(have.properties, properties), reveal(properties)
    if type(have.attributes) is dict:
        changed.difference_update(kind.respelled(plain, reveal(have.attributes)))
    needed = kind.change(plain, changed) if changed else Change.RECORD
    if needed is Change.UPDATE and kind.outgrows(reveal(have.properties), plain):
        return Decision("replace", changed, "a value changes that it cannot take in place")
    if have.broken:
        past_mending = have.finding and have.finding.kind in ("gone", "broken")
        mended_after = {"UPDATE": kind.retried_in_place, "DELETE": kind.mended_after_failed_delete}
        retried = mended_after.get(have.action) and not past_mending
        in_place = retried and Change.REPLACE not in (needed, kind.change(plain, set()))
        return Decision(
            "update" if in_place else "replace", changed, f"its last {have.action.lower()} failed"
        )
    if needed is Change.RECORD:
        return KEEP
    known = {name for name in changed if not is_unknown(properties.get(name))}
    at_least = plain | {name: reveal(have.properties.get(name)) for name in changed - known}
    certain = known == changed or (bool(known) and kind.change(at_least, known) is needed)
    return Decision("update" if needed is Change.UPDATE else "replace", changed, certain=certain)
