"""What the solver is asked."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from stackroll.errors import StackrollError
from stackroll.placement.hosts import Amounts, Host, Usage
from stackroll_schemas.inventory import Flavor

Solution = dict[str, str]
"""A host's name for each new server's path."""


class Unplaceable(StackrollError):
    """No placement exists, or none was found in time. The message is for any user, so it names no tag."""


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    policy: str
    level: str
    max_per: int | None
    """None packs the members into one domain."""
    members: frozenset[str]
    soft: bool = False

    def __str__(self) -> str:
        how = f"in one {self.level}" if self.max_per is None else f"at most {self.max_per} per {self.level}"
        return f"{self.policy} ({len(self.members)} servers, {how})"


@dataclass(frozen=True, slots=True)
class Server:
    """One to be placed."""

    path: str
    flavor: str
    pin: str | None = None
    temporary: bool = False
    """A spare for a rollout. It keeps a spread if it can, and the spread holds once it is gone."""


@dataclass(frozen=True, slots=True)
class Cohort:
    """Servers that are alike to the solver."""

    flavor: str
    pin: str | None
    temporary: bool
    rules: tuple[Rule, ...]

    def must_keep(self, rule: Rule) -> bool:
        return not rule.soft and not (self.temporary and rule.max_per is not None)


@dataclass
class Problem:
    project: str
    hosts: Mapping[str, Host]
    flavors: Mapping[str, Flavor]
    usage: Usage
    """All that is taken, by this stack's existing servers too."""
    servers: list[Server]
    rules: list[Rule] = field(default_factory=list)
    staying: Mapping[str, str] = field(default_factory=dict)
    """The host of each existing server that remains."""
    leaving: Mapping[str, str] = field(default_factory=dict)
    """The host of each that is replaced or removed, and so counts only for a while."""

    @cached_property
    def cohorts(self) -> dict[Cohort, list[str]]:
        rules: dict[str, list[Rule]] = {}
        for rule in self.rules:
            for path in rule.members:
                rules.setdefault(path, []).append(rule)
        cohorts: dict[Cohort, list[str]] = {}
        for server in self.servers:
            cohort = Cohort(server.flavor, server.pin, server.temporary, tuple(rules.get(server.path, ())))
            cohorts.setdefault(cohort, []).append(server.path)
        return cohorts

    @cached_property
    def room(self) -> dict[str, dict[Host, int]]:
        """For each flavor in use, how many of it each host could take if nothing else were placed."""
        open_hosts = [host for host in self.hosts.values() if host.is_open_to(self.project)]
        return {
            name: {
                host: slots
                for host in open_hosts
                if host.takes(self.flavors[name])
                and (slots := host.slots(self.flavors[name].resources, self.used(host)))
            }
            for name in sorted({server.flavor for server in self.servers})
        }

    def used(self, host: Host) -> Amounts:
        return self.usage.get(host.name) or {}

    def candidates(self, cohort: Cohort) -> dict[Host, int]:
        """The part of `room` that a cohort's pin and the levels of its rules allow."""
        room = self.room[cohort.flavor]
        if cohort.pin is not None:
            room = {host: room[host]} if (host := self.hosts.get(cohort.pin)) and host in room else {}
        levels = {rule.level for rule in cohort.rules if not rule.soft}
        return {host: slots for host, slots in room.items() if host.domains.keys() >= levels}

    def occupancy(self, rule: Rule, hosts: Mapping[str, str] | None = None) -> Counter[str]:
        """How many of a rule's existing members each domain has. By default, of those that stay."""
        hosts = self.staying if hosts is None else hosts
        return Counter(self._domains((hosts[path] for path in rule.members if path in hosts), rule.level))

    def _domains(self, names: Iterable[str], level: str) -> Iterable[str]:
        found = (self.hosts[name].domains.get(level) for name in names if name in self.hosts)
        return [domain for domain in found if domain is not None]
