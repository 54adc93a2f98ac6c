"""The placement stage: before an operation creates anything, each new server is given a host.

A rehearsal of the operation tells which servers it would create, and which would be left at its end.
The decisions are not stored, since a new run makes them again for whatever is still to be created.
The room that they need is claimed, so that it can.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stackroll.converge.placements import Placements, placement_of, shares_of
from stackroll.converge.stack import Stack
from stackroll.errors import Refused, suggest
from stackroll.placement.market import Claim, Market
from stackroll.placement.policy import PlacementPolicy
from stackroll.placement.problem import Problem, Rule, Server, Unplaceable
from stackroll.placement.shortages import broken_already
from stackroll.placement.solver import solve
from stackroll.template.scope import lineage
from stackroll_schemas.inventory import Placement
from stackroll_schemas.values import Value, reveal

_MAX_REASONS = 10


@dataclass(frozen=True, slots=True)
class Stage:
    market: Market
    """It must count nothing of this stack's."""
    pins: Mapping[str, str]
    seconds: float
    strict: bool = False
    """Refuse if the servers that stay break a rule. Only a new revision is held to that."""

    def place(self, stack: Stack, rehearsed: Stack, needs: Placements) -> Placements:
        """Raises Refused."""
        market, existing = self.market, shares_of(map(placement_of, stack.resources.values()))
        servers = [
            Server(
                path, self._flavor(path, flavor), self.pins.get(path), temporary=path not in rehearsed.current
            )
            for path, flavor in needs.asked.items()
        ]
        before, staying = _hosts(stack), _hosts(rehearsed)
        leaving = {path: host for path, host in before.items() if path not in staying}
        rules = list(_rules(needs.policies, [*staying, *needs.asked]))
        usage = market.after({}, existing).usage
        problem = Problem(
            stack.project, market.hosts, market.inventory.flavors, usage, servers, rules, staying, leaving
        )
        try:
            if self.strict and (reasons := [*self._wrong_pins(staying), *broken_already(problem)]):
                raise Unplaceable("; ".join(reasons[:_MAX_REASONS]))
            hosts = solve(problem, self.seconds)
        except Unplaceable as error:
            raise Refused(f"cannot place the servers: {error}") from None
        decided = {server.path: self._placement(hosts[server.path], server.flavor) for server in servers}
        domains: dict[str, Mapping[str, str]] = {}
        for path, host in (*sorted(before.items()), *hosts.items()):
            for around in lineage(path):
                domains.setdefault(around, market.hosts[host].domains)
        claim = Claim(existing + shares_of(decided.values()), market)
        return Placements(decided, domains, claim, policies=needs.policies)

    def _flavor(self, path: str, flavor: Value) -> str:
        known = self.market.inventory.flavors
        if not isinstance(flavor, str):
            raise Refused(
                f"the flavor of {path!r} must be known before anything is created, and be no secret"
            )
        if flavor not in known:
            hint = suggest(flavor, known) or "an admin defines flavors, with `stackroll inventory load`"
            raise Refused(f"{path!r} has the unknown flavor {flavor!r}; {hint}")
        return flavor

    def _wrong_pins(self, staying: Mapping[str, str]) -> Iterator[str]:
        for path, host in self.pins.items():
            if staying.get(path, host) != host:
                yield f"{path} is pinned to {host!r}, and is on {staying[path]!r}; servers stay put"

    def _placement(self, host: str, flavor: str) -> Placement:
        provider = self.market.inventory.providers[host]
        return Placement(
            host=host,
            address=provider.address_or(host),
            connect=provider.connect,
            topology=provider.topology,
            flavor=flavor,
            resources=self.market.inventory.flavors[flavor].resources,
        )


def _hosts(stack: Stack) -> dict[str, str]:
    return {
        path: placed.host for path, resource in stack.current.items() if (placed := placement_of(resource))
    }


def _rules(policies: Mapping[str, Value], servers: list[str]) -> Iterator[Rule]:
    under: dict[str, list[str]] = {}
    for path in servers:
        for around in lineage(path):
            under.setdefault(around, []).append(path)
    for name, settings in policies.items():
        policy = PlacementPolicy.model_validate(reveal(settings))
        members = frozenset(path for target in policy.targets for path in under.get(target, ()))
        if spread := policy.spread:
            yield Rule(name, spread.by, spread.max_per, members, policy.soft or spread.soft)
        if pack := policy.pack:
            yield Rule(name, pack.by, None, members, policy.soft or pack.soft)
