"""Which members a group should have, given what it remembers."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

from stackroll.converge.reading import member_order
from stackroll.converge.state import Resource
from stackroll.template.groups import Group
from stackroll_schemas.values import Secret, Value, reveal

_MAX_ADOPTED_DIGITS = 6


def target_size(group: Group, have: Resource, adopted: Collection[str] = ()) -> int:
    """A size that a signal or `retire` set stands until the template asks for another."""
    remembered = len(adopted) if adopted and group.bounds else have.remembered("size")
    unchanged = adopted or group.size is None or group.size == have.remembered("declared")
    size: int = remembered if unchanged and remembered is not None else group.size or 0
    return min(max(size, group.bounds[0]), group.bounds[1]) if group.bounds else size


def free_names(data: Mapping[str, Any], taken: Collection[str]) -> Iterator[str]:
    unusable = {*data.get("removed", ()), *data.get("retired", ())}
    return (
        name for name in map(str, count(data.get("next", 0))) if name not in unusable and name not in taken
    )


@dataclass(slots=True)
class Membership:
    """Choosing again from what it leaves in `data` gives the same names, also after a crash."""

    group: Group
    have: Resource
    members: Mapping[str, Resource]
    adopted: Collection[str]
    reference: Callable[[str], Value]
    is_sound: Callable[[Resource], bool]
    data: dict[str, Any] = field(init=False)
    """What the group is to remember."""
    strangers: list[str] = field(default_factory=list)
    """The entries of `removal_policies` that name no member."""

    def choose(self) -> list[str]:
        group, size = self.group, target_size(self.group, self.have, self.adopted)
        self.data = (self.have.data or {}) | {"declared": group.size, "size": size}
        if (fixed := group.fixed_names) is not None:
            names = fixed
        elif group.oldest_leaves_first:
            names = self._newest(size)
            self.data |= {"positional": True, "bounds": list(group.bounds or ()), "cooldown": group.cooldown}
        else:
            names = self._lowest(size)
        self.data["leaving"] = sorted(self.members.keys() - set(names), key=member_order)
        return names

    def _lowest(self, size: int) -> list[str]:
        have, entries = self.have, dict.fromkeys(self.group.removals)
        earlier, by_id = set(have.remembered("removed", ())), self._named_by_id(entries)
        removed = {*have.remembered("retired", ()), *by_id.values(), *self._adopted_gaps()}
        removed |= earlier if self.group.remembers_removals else set()
        removed |= {
            name
            for name in entries
            if name in self.members or name in earlier or (name.isdecimal() and not have.established)
        }
        names: list[str] = []
        for name in free_names({"removed": removed}, ()):
            if len(names) == size:
                break
            if name in entries:  # If it were made now, the same template would remove it next time.
                removed.add(name)
            else:
                names.append(name)
        self.strangers = [entry for entry in entries if entry not in removed and entry not in by_id]
        self.data["removed"] = sorted(removed, key=member_order)
        self.data["removed_ids"] = Secret(by_id) if by_id else None  # A RandomString's id is its value.
        return names

    def _named_by_id(self, entries: Collection[str]) -> dict[str, str]:
        """An id is remembered for as long as it is listed, since its member is soon gone."""
        known: dict[str, str] = {}
        if entries:
            known = {str(reveal(self.reference(member.path))): name for name, member in self.members.items()}
            known |= reveal(self.have.remembered("removed_ids")) or {}
        return {entry: known[entry] for entry in entries if entry in known and entry not in self.members}

    def _adopted_gaps(self) -> set[str]:
        numbers = {int(n) for n in self.adopted if n.isdecimal() and len(n) <= _MAX_ADOPTED_DIGITS}
        return {str(gap) for gap in range(max(numbers, default=0)) if gap not in numbers}

    def _newest(self, size: int) -> list[str]:
        """Failed members leave first, and then the oldest. No name is used twice."""
        data, members = self.data, self.members
        gone = {*data.get("retired", ()), *data.get("spares", ())}
        kept = sorted({*members, *self.adopted} - gone, key=member_order)
        if len(kept) > size:
            leaving = set(data.get("leaving", ()))
            kept.sort(key=lambda n: (n not in leaving, n not in members or self.is_sound(members[n])))
            kept = kept[len(kept) - size :]
        added = list(islice(free_names(data, {*members, *kept}), size - len(kept)))
        numbers = [int(name) + 1 for name in (*members, *kept, *added) if name.isdecimal()]
        data["next"] = max([data.get("next", 0), *numbers])
        return sorted(kept + added, key=member_order)
