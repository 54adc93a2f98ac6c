"""The placement stage: before an operation creates anything, each new server is given a host.

A rehearsal of the operation tells which servers it would create or resize, and which are left at its end.
The decisions are not stored, since a new run makes them again for whatever is still to be created.
The room that they need is claimed, so that it can.
"""

from collections.abc import Iterator, Mapping

from stackroll.converge.binding import Location, Nova, zone_tag
from stackroll.converge.placements import Placements, Stage, placement_of, shares_of
from stackroll.converge.stack import Stack
from stackroll.errors import Refused, suggest
from stackroll.placement.market import Claim
from stackroll.placement.policy import PlacementPolicy
from stackroll.placement.problem import Problem, Rule, Server, Unplaceable
from stackroll.placement.shortages import broken_already
from stackroll.placement.solver import solve
from stackroll.template.scope import lineage
from stackroll_schemas.inventory import HOST_LEVEL, Flavor, Placement
from stackroll_schemas.values import Value, reveal
from stackroll_workers.placed import ScheduledProperties, Wish
from stackroll_workers.resource_type import Catalog

_MAX_REASONS = 10


def place(stage: Stage, stack: Stack, rehearsed: Stack, needs: Placements, catalog: Catalog) -> Placements:
    """Raises Refused."""
    try:
        return _Placing(stage, stack, rehearsed, needs, catalog).decide()
    except Unplaceable as error:
        raise Refused(f"cannot place the servers: {error}") from None


class _Placing:
    def __init__(
        self, stage: Stage, stack: Stack, rehearsed: Stack, needs: Placements, catalog: Catalog
    ) -> None:
        self._stage, self._market, self._stack, self._rehearsed = stage, stage.market, stack, rehearsed
        self._needs, self._nova = needs, Nova(stage.market, rehearsed.header.authority)
        needs.targets = {
            *stage.pins,
            *(path for policy in _policies(needs.policies).values() for path in policy.targets),
        }
        ours = {path: wish for path, wish in needs.asked.items() if needs.is_ours(path, wish)}
        self._unmoved = {path: placed for path in ours if (placed := self._still_fitting(path, ours[path]))}
        self._asked = {path: wish for path, wish in ours.items() if path not in self._unmoved}
        self._before = dict(self._locate(stack, catalog))
        # What a running action is making is only in the rehearsal, and what Nova said only outside it.
        self._after = {
            path: self._before[path] if self._stays_put(path) else location
            for path, location in self._locate(rehearsed, catalog)
            if path not in self._asked
        }
        self._rules = list(_rules(needs.policies, [*self._after, *self._asked]))
        self._flavors: dict[str, Flavor] = {}

    def decide(self) -> Placements:
        existing = shares_of(map(placement_of, self._stack.resources.values()))
        servers = [self._server(path, wish) for path, wish in self._asked.items()]
        staying = {path: at.host for path, at in self._after.items() if at.host}
        leaving = {path: at.host for path, at in self._before.items() if at.host and path not in staying}
        usage, hosts = self._market.after({}, existing).usage, self._nova.open_hosts()
        problem = Problem(
            self._stack.project, hosts, self._flavors, usage, servers, self._rules, staying, leaving
        )
        if not self._nova.binds_by_host:
            by_nova = {path for path, wish in self._asked.items() if wish.of_nova}
            self._nova.refuse_unless_zones_match(rule for rule in self._rules if rule.members & by_nova)
        reasons = list(self._unlocated())
        if self._stage.strict and not reasons:
            reasons = [*self._wrong_pins(), *broken_already(problem)]
        if reasons:
            raise Unplaceable("; ".join(reasons[:_MAX_REASONS]))
        chosen = solve(problem, self._stage.seconds)
        decided = {server.path: self._placement(server, chosen[server.path]) for server in servers}
        added = shares_of(decided.values())
        needs = self._needs
        needs.decided, needs.domains = decided | self._unmoved, self._domains(decided)
        needs.claim = Claim(existing + added, self._market, added)
        needs.left_to_nova = {
            around for path in needs.asked.keys() - needs.decided.keys() for around in lineage(path)
        }
        return needs

    def _locate(self, stack: Stack, catalog: Catalog) -> Iterator[tuple[str, Location]]:
        for path, resource in stack.current.items():
            placed, kind = placement_of(resource), catalog.get(resource.type)
            if kind and issubclass(kind.Properties, ScheduledProperties):
                if placed or resource.established:
                    seen = kind.Properties.whereabouts(reveal(resource.attributes))
                    yield path, self._nova.locate(seen, placed)
            elif placed:
                yield path, Location(placed.host, self._market.hosts[placed.host].domains)

    def _is_kept(self, path: str) -> bool:
        """Whether the object that is at the path now is still there at the end."""
        now, then = self._stack.current.get(path), self._rehearsed.current.get(path)
        return bool(now and then and now.established and now.id == then.id)

    def _stays_put(self, path: str) -> bool:
        """Not if a resize that is running already is taking it elsewhere."""
        if not self._is_kept(path):
            return False
        return placement_of(self._rehearsed.current[path]) in (None, placement_of(self._stack.current[path]))

    def _still_fitting(self, path: str, wish: Wish) -> Placement | None:
        """A server's placement, if its flavor is only called by another name."""
        placed = placement_of(self._stack.current[path]) if self._is_kept(path) else None
        same = placed and isinstance(wish.flavor, str) and placed.flavor == self._label(path, wish)
        return placed if same else None

    def _server(self, path: str, wish: Wish) -> Server:
        pin, zone = self._stage.pins.get(path), wish.zone
        for name, value in (("flavor", wish.flavor), ("availability zone", zone or "")):
            if not isinstance(value, str):
                raise Refused(
                    f"the {name} of {path!r} must be known before anything is created, and be no secret"
                )
        if wish.of_nova and pin in self._nova.zones:
            if zone not in (None, pin):
                raise Unplaceable(f"{path} is pinned to {pin!r}, and its availability_zone is {zone!r}")
            pin, zone = None, pin
        elif wish.of_nova and pin and not self._nova.binds_by_host:
            raise Unplaceable(
                f"{path} is pinned to {pin!r}, which is no zone, and these credentials name no host"
            )
        if self._is_kept(path):  # Nova keeps a server in its zone through a resize.
            zone = self._before[path].zone
        label = self._label(path, wish)
        flavor = self._market.inventory.flavors[label]
        variant = label + " on a volume" * wish.diskless + (f" in {zone}" if zone else "")
        if variant not in self._flavors:
            resources = {k: n for k, n in flavor.resources.items() if not (wish.diskless and k == "DISK_GB")}
            requires = [*flavor.requires, *([zone_tag(zone)] if zone else [])]
            self._flavors[variant] = flavor.model_copy(update={"resources": resources, "requires": requires})
        return Server(path, variant, pin, temporary=path not in self._rehearsed.current)

    def _label(self, path: str, wish: Wish) -> str:
        if wish.of_nova:
            return self._nova.flavor(path, wish.flavor)
        flavor = self._market.inventory.flavors.get(wish.flavor)
        if flavor is None or flavor.nova:
            known = (label for label, other in self._market.inventory.flavors.items() if not other.nova)
            hint = suggest(wish.flavor, known) or "an admin defines flavors, with `stackroll inventory load`"
            raise Refused(f"{path!r} has the unknown flavor {wish.flavor!r}; {hint}")
        return str(wish.flavor)

    def _unlocated(self) -> Iterator[str]:
        """A rule cannot be kept around a server that Nova has put nobody knows where."""
        for rule in self._rules:
            if not rule.soft and (self._stage.strict or not rule.members.isdisjoint(self._asked)):
                for path in sorted(rule.members.intersection(self._after)):
                    at = self._after[path]
                    if at.of_nova and not (at.host and rule.level in at.domains):
                        known = f"only that it is in the zone {at.zone!r}" if at.zone else "nothing of it yet"
                        yield (
                            f"{rule.policy} needs the {rule.level} of {path}, and Nova and the inventory "
                            f"tell {known}"
                        )

    def _wrong_pins(self) -> Iterator[str]:
        for path, pin in self._stage.pins.items():
            if (at := self._after.get(path)) is None:
                continue
            known = at.domains.get(HOST_LEVEL) if self._nova.names_hosts or not at.of_nova else None
            if pin not in (known, at.zone):
                yield f"{path} is pinned to {pin!r}, and is on {known or at.zone!r}; servers stay put"

    def _placement(self, server: Server, host: str) -> Placement:
        provider, wish = self._market.inventory.providers[host], self._asked[server.path]
        placed = Placement(
            host=host,
            address=provider.address_or(host),
            connect=provider.connect,
            topology=provider.topology,
            flavor=self._label(server.path, wish),
            resources=self._flavors[server.flavor].resources,
        )
        if not wish.of_nova:
            return placed
        by_host = self._nova.binds_by_host
        if by_host and self._is_kept(server.path) and not server.pin:
            # A resize cannot name a host. If its zone will do, that saves the migration that would follow.
            was_bound = placement_of(self._stack.current[server.path]) and self._before[server.path].zone
            by_host = not was_bound or bool(
                self._nova.unmatched(r for r in self._rules if server.path in r.members)
            )
        return self._nova.bind(placed, by_host=by_host)

    def _domains(self, decided: Mapping[str, Placement]) -> dict[str, Mapping[str, str]]:
        new = {
            path: placed.topology | ({} if placed.charged_to else {HOST_LEVEL: placed.host})
            for path, placed in decided.items()
        }
        domains: dict[str, Mapping[str, str]] = {}
        for path, known in (*((path, at.domains) for path, at in sorted(self._before.items())), *new.items()):
            for around in lineage(path):
                domains.setdefault(around, known)
        return domains


def _policies(declared: Mapping[str, Value]) -> dict[str, PlacementPolicy]:
    return {name: PlacementPolicy.model_validate(reveal(settings)) for name, settings in declared.items()}


def _rules(declared: Mapping[str, Value], servers: list[str]) -> Iterator[Rule]:
    under: dict[str, list[str]] = {}
    for path in servers:
        for around in lineage(path):
            under.setdefault(around, []).append(path)
    for name, policy in _policies(declared).items():
        members = frozenset(path for target in policy.targets for path in under.get(target, ()))
        if spread := policy.spread:
            yield Rule(name, spread.by, spread.max_per, members, policy.soft or spread.soft)
        if pack := policy.pack:
            yield Rule(name, pack.by, None, members, policy.soft or pack.soft)
