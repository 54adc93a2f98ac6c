"""What the placement stage must know of Nova: where its servers are, and how far a decision can bind one.

An admin names a host. Anyone else names a zone, in which Nova chooses, so a rule holds only if the zone
settles the domain. Such a server's room is claimed on the solver's host all the same, which nobody is shown.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from stackroll.errors import Refused, suggest
from stackroll.placement.hosts import Host
from stackroll.placement.market import Market
from stackroll.placement.problem import Rule
from stackroll_schemas.authority import Authority
from stackroll_schemas.inventory import HOST_LEVEL, ZONE_LEVEL, Binding, Placement
from stackroll_workers.placed import Whereabouts


@dataclass(frozen=True, slots=True)
class Location:
    host: str | None
    """A provider. If only the zone is known, any that is in it."""
    domains: Mapping[str, str]
    """Only those that are certain."""
    zone: str | None = None
    of_nova: bool = False


class Nova:
    def __init__(self, market: Market, authority: Authority | None) -> None:
        self._market, self._authority, cloud = market, authority, market.inventory.cloud
        stated = (cloud.id, cloud.region) if cloud.id else None
        self._is_elsewhere = bool(stated and authority and stated != (authority.cloud, authority.region))
        self.names_hosts = bool(authority and set(cloud.host_roles).intersection(authority.roles))

    @cached_property
    def zones(self) -> dict[str, list[Host]]:
        """A provider that stands for a whole zone counts only until the zone's hosts are known."""
        zones: dict[str, list[Host]] = {}
        for host in () if self._is_elsewhere else self._market.hosts.values():
            if host.nova and host.nova.zone:
                zones.setdefault(host.nova.zone, []).append(host)
        return {zone: list(filter(_is_real, hosts)) or hosts for zone, hosts in zones.items()}

    @cached_property
    def _settled(self) -> dict[str, dict[str, str]]:
        """For each zone, the domains that all of its hosts share."""
        return {
            zone: {
                level: domain
                for level, domain in first.domains.items()
                if all(other.domains.get(level) == domain for other in others)
                and (level != HOST_LEVEL or _is_real(first))
            }
            for zone, (first, *others) in self.zones.items()
        }

    @cached_property
    def _flavors(self) -> dict[str, str]:
        known = [(label, f.nova) for label, f in self._market.inventory.flavors.items() if f.nova]
        return {nova.name or label: label for label, nova in known} | {
            nova.id: label for label, nova in known
        }

    def open_hosts(self) -> Mapping[str, Host]:
        """The market's, as the solver is to see them."""
        return {name: self._opened(host) if host.nova else host for name, host in self._market.hosts.items()}

    def _opened(self, host: Host) -> Host:
        """It is reserved by Keystone's project, whatever the stack's is called here."""
        assert host.nova
        project = self._authority.project_id if self._authority else None
        is_open = host.projects is None or project in host.projects
        tags = host.tags | {zone_tag(host.nova.zone or "")}
        return replace(host, projects=None if is_open else frozenset(), tags=tags)

    def flavor(self, path: str, name_or_id: str) -> str:
        """Its label in the inventory."""
        if self._is_elsewhere:
            raise Refused(f"{path!r} cannot be placed: the inventory is of another cloud or region")
        if name_or_id not in self._flavors:
            public = (
                label for label, f in self._market.inventory.flavors.items() if f.nova and not f.is_private
            )
            hint = suggest(name_or_id, public) or "an admin reads Nova's with `stackroll inventory import`"
            raise Refused(
                f"{path!r} is under a placement rule, and the inventory has no flavor {name_or_id!r}; {hint}"
            )
        return self._flavors[name_or_id]

    def locate(self, seen: Whereabouts, placed: Placement | None) -> Location:
        """What Nova last said comes before what was decided, since a server can be migrated."""
        bound = placed.binding if placed else None
        for name in (seen.node, bound and bound.node):
            host = None if self._is_elsewhere else self._market.hosts.get(name or "")
            if host and host.nova and seen.zone in (None, host.nova.zone):
                return Location(host.name, host.domains, host.nova.zone, of_nova=True)
        zone = seen.zone or (bound and bound.zone) or None
        if zone in self.zones:
            return Location(self.zones[zone][0].name, self._settled[zone], zone, of_nova=True)
        return Location(None, {ZONE_LEVEL: zone} if zone else {}, zone, of_nova=True)

    def unmatched(self, rules: Iterable[Rule]) -> Rule | None:
        """A hard rule that naming zones could not keep."""
        for rule in (rule for rule in rules if not rule.soft):
            for zone, hosts in self.zones.items():
                if rule.level not in self._settled[zone] and any(
                    rule.level in host.domains for host in hosts
                ):
                    return rule
        return None

    def bind(self, placed: Placement, *, by_host: bool) -> Placement:
        nova = self._market.hosts[placed.host].nova
        assert nova
        if by_host and nova.host:
            return placed.model_copy(
                update={"binding": Binding(zone=nova.zone, host=nova.host, node=placed.host)}
            )
        if not nova.zone:
            raise Refused(
                "cannot place the servers: a host has no zone, and these credentials cannot name it"
            )
        settled = {level: name for level, name in self._settled[nova.zone].items() if level != HOST_LEVEL}
        shown = {"host": nova.zone, "address": "", "connect": None, "topology": settled}
        return placed.model_copy(
            update=shown | {"binding": Binding(zone=nova.zone), "charged_to": placed.host}
        )

    def refuse_unless_zones_match(self, rules: Iterable[Rule]) -> None:
        if rule := self.unmatched(rules):
            why = (
                "the inventory has no hosts to name"
                if self.names_hosts
                else f"naming a host takes the role {' or '.join(self._market.inventory.cloud.host_roles)}"
            )
            other_way = "use an OS::Nova::ServerGroup" if rule.level == HOST_LEVEL else "go by zone"
            raise Refused(
                f"cannot place the servers: {rule.policy} goes by {rule.level!r}, {why}, and an availability "
                f"zone has more than one {rule.level}; {other_way}, or make the rule soft"
            )

    @cached_property
    def binds_by_host(self) -> bool:
        return self.names_hosts and any(map(_is_real, self._market.hosts.values()))


def zone_tag(zone: str) -> str:
    """No tag in an inventory has a '='."""
    return f"zone={zone}"


def _is_real(host: Host) -> bool:
    return bool(host.nova and host.nova.host)
