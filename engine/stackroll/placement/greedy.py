"""The fast search: each server in turn takes its best host. It may miss a placement that exists."""

from collections import Counter
from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from stackroll.placement.hosts import Host
from stackroll.placement.problem import Cohort, Problem, Rule, Solution

Rank = tuple[int, int, str]
"""Lower is better: more preferred tags, then more room, then the name."""


def place_greedily(problem: Problem) -> Solution | None:
    search = _Search(problem)

    def difficulty(cohort: Cohort) -> tuple[bool, bool, int, int]:
        hard = sum(map(cohort.must_keep, cohort.rules))
        return cohort.temporary, cohort.pin is None, len(problem.room[cohort.flavor]), -hard

    for cohort in sorted(problem.cohorts, key=difficulty):
        if not search.place(cohort, problem.cohorts[cohort]):
            return None
    return search.solution


class _Search:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.solution: Solution = {}
        self._used: dict[Host, Counter[str]] = {}
        self._counts = {rule: problem.occupancy(rule) for rule in problem.rules}
        self._leavers = {rule: problem.occupancy(rule, problem.leaving) for rule in problem.rules}
        self._packed = {rule: set(self._counts[rule]) for rule in problem.rules if rule.max_per is None}
        self._ranked: dict[str, list[Rank]] = {}
        self._by_domain: dict[tuple[str, str], dict[str, list[Host]]] = {}

    def place(self, cohort: Cohort, paths: list[str]) -> bool:
        paths = [path for path in paths if not self._stay_near_predecessor(cohort, path)]
        packs = [rule for rule in cohort.rules if rule.max_per is None]
        if paths and not all(self._packed[rule] or self._widen(rule, cohort) or rule.soft for rule in packs):
            return False
        while paths := self._fill(cohort, paths):
            if not any(rule.soft and self._widen(rule, cohort) for rule in packs):
                return False
        return True

    def _stay_near_predecessor(self, cohort: Cohort, path: str) -> bool:
        """A replacement in its predecessor's domains keeps every rule at each step of a rollout."""
        old = self._problem.hosts.get(self._problem.leaving.get(path, ""))
        if old is None or not cohort.rules:
            return False
        levels = [rule.level for rule in cohort.rules]
        near = self._domains(cohort.flavor, levels[0]).get(old.domains.get(levels[0], ""), [])
        same = [
            host
            for host in near
            if all(host.domains.get(level) == old.domains.get(level) for level in levels)
        ]
        allowed = [host for host in same if self._allows(cohort, host) and not self._is_full(cohort, host)]
        if allowed:
            self._assign(cohort, path, min(allowed, key=lambda host: self._rank(cohort.flavor, host)))
        return bool(allowed)

    def _fill(self, cohort: Cohort, paths: list[str]) -> list[str]:
        """Gives the paths that found no host.

        A host only ever gets worse, so one is looked at again only when it reaches the top of the heap.
        """
        supply, drawn = self._supply(cohort), []
        choices: list[tuple[int, Rank]] = []
        pending = paths[::-1]
        while pending and (choices or supply):
            if supply and (not choices or (0, supply[0]) < choices[0]):
                drawn.append(rank := heappop(supply))
                heappush(choices, (0, rank))
            listed = heappop(choices)
            host = self._problem.hosts[listed[1][2]]
            if self._allows(cohort, host):
                if (actual := (self._crowding(cohort, host), self._rank(cohort.flavor, host))) == listed:
                    self._assign(cohort, pending.pop(), host)
                heappush(choices, actual)
        for rank in drawn:
            heappush(supply, self._rank(cohort.flavor, self._problem.hosts[rank[2]]))
        return pending[::-1]

    def _supply(self, cohort: Cohort) -> list[Rank]:
        """A heap of the hosts worth trying. Cohorts that may go anywhere share their flavor's."""
        flavor, room = cohort.flavor, self._problem.room[cohort.flavor]
        pack = next((rule for rule in cohort.rules if self._packed.get(rule) and not rule.soft), None)
        if cohort.pin is not None:
            hosts = list(self._problem.candidates(cohort))
        elif pack:
            hosts = [
                host
                for name in self._packed[pack]
                for host in self._domains(flavor, pack.level).get(name, ())
            ]
        elif flavor in self._ranked:
            return self._ranked[flavor]
        else:
            hosts = list(room)
        heapify(ranks := [self._rank(flavor, host) for host in hosts])
        if cohort.pin is None and not pack:
            self._ranked[flavor] = ranks
        return ranks

    def _widen(self, rule: Rule, cohort: Cohort) -> bool:
        """Let a pack use one more domain: of those with room for it all, the one with the best host."""
        flavor, needed = cohort.flavor, len(rule.members) - self._counts[rule].total()

        def merits() -> Iterator[tuple[int, Rank, str]]:
            for name, hosts in self._domains(flavor, rule.level).items():
                if name not in self._packed[rule] and (
                    cohort.pin is None or any(h.name == cohort.pin for h in hosts)
                ):
                    room = sum(self._slots(flavor, host) for host in hosts)
                    yield -min(room, needed), min(self._rank(flavor, host) for host in hosts), name

        if best := min(merits(), default=None):
            self._packed[rule].add(best[2])
        return best is not None

    def _allows(self, cohort: Cohort, host: Host) -> bool:
        if cohort.pin not in (None, host.name) or not self._slots(cohort.flavor, host):
            return False
        for rule in cohort.rules:
            if (domain := host.domains.get(rule.level)) is None:
                if not rule.soft:
                    return False
            elif rule.max_per is None:
                if self._packed[rule] and domain not in self._packed[rule]:
                    return False
            elif cohort.must_keep(rule) and self._counts[rule][domain] >= rule.max_per:
                return False
        return True

    def _is_full(self, cohort: Cohort, host: Host) -> bool:
        """Whether a soft spread has all that it wants in the host's domain."""
        spreads = (rule for rule in cohort.rules if rule.soft and rule.max_per and rule.level in host.domains)
        return any(self._counts[rule][host.domains[rule.level]] >= (rule.max_per or 0) for rule in spreads)

    def _crowding(self, cohort: Cohort, host: Host) -> int:
        """How far the host goes against soft rules, and against hard ones while old members still exist."""
        cost = 0
        for rule in cohort.rules:
            if (domain := host.domains.get(rule.level)) is None:
                cost += len(rule.members)
            elif rule.max_per is not None:
                cost += (self._counts[rule][domain] + self._leavers[rule][domain]) // rule.max_per
        return cost

    def _assign(self, cohort: Cohort, path: str, host: Host) -> None:
        self.solution[path] = host.name
        if host not in self._used:
            self._used[host] = Counter(self._problem.used(host))
        self._used[host].update(self._problem.flavors[cohort.flavor].resources)
        for rule in cohort.rules:
            if (domain := host.domains.get(rule.level)) is not None:
                self._counts[rule][domain] += 1
                if rule.max_per is None:
                    self._packed[rule].add(domain)

    def _slots(self, flavor: str, host: Host) -> int:
        if host in self._used:
            return host.slots(self._problem.flavors[flavor].resources, self._used[host])
        return self._problem.room[flavor][host]

    def _rank(self, flavor: str, host: Host) -> Rank:
        return (
            -len(host.tags.intersection(self._problem.flavors[flavor].prefers)),
            -self._slots(flavor, host),
            host.name,
        )

    def _domains(self, flavor: str, level: str) -> dict[str, list[Host]]:
        if (flavor, level) not in self._by_domain:
            index = self._by_domain[flavor, level] = {}
            for host in self._problem.room[flavor]:
                if level in host.domains:
                    index.setdefault(host.domains[level], []).append(host)
        return self._by_domain[flavor, level]
