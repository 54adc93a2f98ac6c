"""What stacks have claimed of the inventory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stackroll.placement.hosts import Host, Usage
from stackroll_schemas.inventory import Inventory


class Share(NamedTuple):
    """What one server takes. Its amounts stay as they were, whatever becomes of its flavor."""

    host: str
    flavor: str
    amounts: tuple[tuple[str, int], ...]


Shares = Mapping[Share, int]
"""How many servers have each share."""


@dataclass(frozen=True, slots=True)
class Market:
    """The inventory and its usage at one moment."""

    generation: int
    inventory: Inventory
    hosts: Mapping[str, Host]
    usage: Usage

    def after(self, released: Shares, claimed: Shares) -> "Market":
        usage = add_shares(
            self.usage, [*((share, -count) for share, count in released.items()), *claimed.items()]
        )
        return Market(self.generation, self.inventory, self.hosts, usage)


@dataclass(frozen=True, slots=True)
class Claim:
    """All that a stack is to hold. It is committed with the stack's other changes, if there is still room."""

    shares: Shares
    market: Market | None = None
    """What the decisions were made on. None if the stack only gives back."""
    added: Shares = field(default_factory=dict)
    """The new ones, which alone must fit: an import can show a host to be fuller than it may be."""

    def fits(self, usage: Usage) -> bool:
        assert self.market
        grown = {(share.host, kind) for share in self.added for kind, amount in share.amounts if amount}
        hosts = self.market.hosts
        return all(
            usage.get(host, {}).get(kind, 0) <= hosts[host].capacity.get(kind, 0) for host, kind in grown
        )


def add_shares(usage: Usage, shares: Iterable[tuple[Share, int]]) -> Usage:
    changed: dict[str, Counter[str]] = {}
    for share, count in shares:
        if share.host not in changed:
            changed[share.host] = Counter(usage.get(share.host, {}))
        for kind, amount in share.amounts:
            changed[share.host][kind] += amount * count
    return {**usage, **changed}


def _overcommitted(hosts: Mapping[str, Host], usage: Usage) -> Iterator[str]:
    for name, used in usage.items():
        for kind, amount in used.items():
            if (
                (host := hosts.get(name))
                and not host.nova
                and amount > (capacity := host.capacity.get(kind, 0))
            ):
                yield f"provider {name!r} would have {capacity} {kind}, and {amount} are in use"


def stranded(
    inventory: Inventory, hosts: Mapping[str, Host], held: list[tuple[str, Share, int]]
) -> Iterator[str]:
    """Why an inventory cannot hold the servers that exist. Each share comes with its project."""
    for project, share, _ in held:
        host, flavor = hosts.get(share.host), inventory.flavors.get(share.flavor)
        if host is None:
            yield f"provider {share.host!r} is missing, and has servers; disable it until they are gone"
        elif host.nova:
            continue  # The cloud has the last word on what its hosts hold.
        elif flavor is None:
            yield f"flavor {share.flavor!r} is missing, and is in use"
        elif not host.takes(flavor):
            yield f"the tags of provider {share.host!r} would not suit its servers of flavor {share.flavor!r}"
        elif host.projects is not None and project not in host.projects:
            yield f"provider {share.host!r} would be closed to {project!r}, which has servers on it"
    yield from _overcommitted(hosts, add_shares({}, ((share, count) for _, share, count in held)))
