"""The inventory with its usage, in the form that searches and the solver read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from stackroll_schemas.inventory import HOST_LEVEL, Flavor, Inventory, NovaHost

Amounts = Mapping[str, int]
Usage = Mapping[str, Amounts]
"""By host, and then by class."""

_ANY_NUMBER = 1 << 40
_NOTHING: Amounts = {}


@dataclass(frozen=True, slots=True, eq=False)
class Host:
    name: str
    capacity: Amounts
    tags: frozenset[str]
    domains: Mapping[str, str]
    """By level, the host's own included."""
    projects: frozenset[str] | None = None
    disabled: bool = False
    nova: NovaHost | None = None

    def is_open_to(self, project: str) -> bool:
        return not self.disabled and (self.projects is None or project in self.projects)

    def suits(self, flavor: Flavor) -> bool:
        return self.tags.issuperset(flavor.requires) and self.tags.isdisjoint(flavor.forbids)

    def takes(self, flavor: Flavor) -> bool:
        return (self.nova is None) == (flavor.nova is None) and self.suits(flavor)

    def slots(self, needs: Amounts, used: Amounts) -> int:
        """How many more servers with these needs it has room for."""
        fewest = _ANY_NUMBER
        for name, amount in needs.items():
            if amount:
                fewest = min(fewest, (self.capacity.get(name, 0) - used.get(name, 0)) // amount)
        return max(fewest, 0)


def hosts_of(inventory: Inventory) -> dict[str, Host]:
    """In the order of their names."""
    return {
        name: Host(
            name,
            {kind: capacity.usable for kind, capacity in provider.resources.items()},
            frozenset(provider.tags),
            provider.topology | {HOST_LEVEL: name},
            None if provider.projects is None else frozenset(provider.projects),
            provider.disabled,
            provider.nova,
        )
        for name, provider in sorted(inventory.providers.items())
    }


def find(hosts: Iterable[Host], usage: Usage, wanted: Flavor) -> list[Host]:
    """Those with room and the right tags. More preferred tags come first, and ties keep their order."""
    found = [
        host
        for host in hosts
        if not host.disabled
        and host.suits(wanted)
        and host.slots(wanted.resources, usage.get(host.name, _NOTHING))
    ]
    return (
        sorted(found, key=lambda host: -len(host.tags.intersection(wanted.prefers)))
        if wanted.prefers
        else found
    )
