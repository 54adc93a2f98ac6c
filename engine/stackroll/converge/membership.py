"""Which members a group should have, given what it remembers."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import count, islice
from typing import Any

from stackroll.converge.reading import member_order
from stackroll.converge.state import Resource
from stackroll.template.groups import Group
from stackroll_schemas.values import Value, reveal


def target_size(group: Group, have: Resource) -> int:
    """A size that a signal or `retire` set stands until the template asks for another."""
    remembered = have.remembered("size")
    unchanged = group.size is None or group.size == have.remembered("declared")
    size: int = remembered if unchanged and remembered is not None else group.size or 0
    return min(max(size, group.bounds[0]), group.bounds[1]) if group.bounds else size


def choose_members(
    group: Group,
    have: Resource,
    members: Mapping[str, Resource],
    operation: int,
    reference: Callable[[str], Value],
    adopted: Collection[str],
) -> tuple[list[str], dict[str, Any]]:
    """The names, and what to remember. Choosing again in the same operation gives the same names."""
    size = target_size(group, have)
    data = (have.data or {}) | {"declared": group.size, "size": size}
    if group.oldest_leaves_first:
        names = _newest(data, size, members, adopted)
        data |= {"positional": True, "bounds": list(group.bounds or ()), "cooldown": group.cooldown}
    else:
        older = {name: member for name, member in members.items() if 0 < member.established < operation}
        data["removed"] = _removed(group, have, older, reference, adopted)
        names = list(islice(free_names(data, ()), size))
    return names, data | {"leaving": sorted(members.keys() - set(names), key=member_order)}


def free_names(data: Mapping[str, Any], taken: Collection[str]) -> Iterator[str]:
    unusable = {*data.get("removed", ()), *data.get("retired", ())}
    return (
        name for name in map(str, count(data.get("next", 0))) if name not in unusable and name not in taken
    )


def _removed(
    group: Group,
    have: Resource,
    members: Mapping[str, Resource],
    reference: Callable[[str], Value],
    adopted: Collection[str],
) -> list[str]:
    earlier: list[str] = have.remembered("removed", [])
    removed = set(earlier) if group.remembers_removals else set()
    by_reference = (
        {str(reveal(reference(m.path))): name for name, m in members.items()} if group.removals else {}
    )
    for entry in group.removals:
        if entry in members or entry in earlier or not have.established:
            removed.add(entry)
        elif entry in by_reference:
            removed.add(by_reference[entry])
    if numbers := {int(name) for name in adopted if name.isdecimal() and len(name) < 7}:
        removed |= {str(gap) for gap in range(max(numbers)) if gap not in numbers}
    return sorted(removed | set(have.remembered("retired", ())), key=member_order)


def _newest(
    data: dict[str, Any], size: int, members: Mapping[str, Resource], adopted: Collection[str]
) -> list[str]:
    """Failed members leave first, and then the oldest. No name is used twice."""
    gone = {*data.get("retired", ()), *data.get("spares", ())}
    candidates = [name for name in {*members, *adopted} if name not in gone]
    candidates.sort(key=lambda name: (name not in members or not members[name].broken, member_order(name)))
    kept = candidates[max(0, len(candidates) - size) :]
    added = list(islice(free_names(data, members), size - len(kept)))
    if added:
        data["next"] = int(added[-1]) + 1
    return sorted(kept + added, key=member_order)
