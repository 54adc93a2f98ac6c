"""What the placement stage is given, and what it hands on to a run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from stackroll.converge.state import Resource
from stackroll.placement.market import Claim, Market, Share
from stackroll.template.scope import lineage
from stackroll_schemas.inventory import Placement
from stackroll_schemas.values import Value
from stackroll_workers.placed import PLACEMENT, Wish


@dataclass(frozen=True, slots=True)
class Stage:
    market: Market
    """It must count nothing of this stack's."""
    pins: Mapping[str, str]
    seconds: float
    strict: bool = False
    """Refuse if the servers that stay break a rule. Only a new revision is held to that."""


@dataclass(slots=True)
class Placements:
    decided: dict[str, Placement] = field(default_factory=dict)
    """For the servers that are to be created, by path."""
    domains: dict[str, Mapping[str, str]] = field(default_factory=dict)
    """For each server and each resource around one, its host's domains by level."""
    claim: Claim | None = None
    """None in the rehearsal that comes before any decision, which fills in the next two."""
    asked: dict[str, Wish] = field(default_factory=dict)
    """Of each server that it would create or resize."""
    policies: dict[str, Value] = field(default_factory=dict)
    targets: set[str] = field(default_factory=set)
    """Of the policies and the pins."""
    left_to_nova: set[str] = field(default_factory=set)
    """The new servers that have no decision, and each resource around one."""

    def is_ours(self, path: str, wish: Wish) -> bool:
        """Whether the server is the stage's to place."""
        return not wish.of_nova or not self.targets.isdisjoint(lineage(path))

    def as_reached_now(self, stored: Value) -> Value:
        """A placement with its provider's present `connect`, which an admin may change or take away."""
        market = self.claim.market if self.claim else None
        if market is None or type(stored) is not dict or stored.get("binding"):
            return stored
        return stored | {"connect": market.inventory.providers[stored["host"]].connect}


def placement_of(resource: Resource) -> Placement | None:
    stored = resource.properties.get(PLACEMENT) if resource.kind == "leaf" else None
    return Placement.model_validate(stored) if type(stored) is dict else None


def shares_of(placements: Iterable[Placement | None]) -> Counter[Share]:
    return Counter(
        Share(p.charged_to or p.host, p.flavor, tuple(sorted(p.resources.items()))) for p in placements if p
    )
