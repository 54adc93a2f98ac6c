"""The exact search, by CP-SAT: it finds a placement if one exists, and otherwise the rules in conflict."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from ortools.sat.python import cp_model

from stackroll.placement.hosts import Host
from stackroll.placement.problem import Cohort, Problem, Rule, Solution, Unplaceable

_POLISH_SECONDS = 1.0
"""For preferences, once a placement is known to exist."""


class OutOfTime(Exception):
    pass


def place_exactly(problem: Problem, seconds: float) -> Solution:
    clock = _Clock(seconds)
    hard = [rule for rule in problem.rules if not rule.soft]
    model = _Model(problem, hard)
    try:
        solver = clock.solve(model.model)
    except OutOfTime:
        raise Unplaceable(
            f"the search ran out of time (max_placement_seconds is {seconds:g}); a placement may exist"
        ) from None
    if solver is None:
        raise Unplaceable(_conflict(problem, hard, clock))
    solution = model.read(solver)
    if model.prefer(solver):
        try:
            return model.read(_Clock(_POLISH_SECONDS).solve(model.model) or solver)
        except OutOfTime:
            pass
    return solution


def _conflict(problem: Problem, rules: list[Rule], clock: "_Clock") -> str:
    """Drop each rule without which there is still no placement. Those that are left all matter."""
    try:
        for rule in list(rules):
            others = [other for other in rules if other is not rule]
            if clock.solve(_Model(problem, others).model) is None:
                rules = others
    except OutOfTime:
        pass
    counts = Counter(server.flavor for server in problem.servers)
    servers = ", ".join(f"{count} of flavor {flavor}" for flavor, count in sorted(counts.items()))
    hosts = len({host for room in problem.room.values() for host in room})
    together = (
        f"the new servers ({servers}) do not fit together on the hosts that have room for any ({hosts})"
    )
    return f"{together} under {' and '.join(map(str, rules))}" if rules else together


class _Clock:
    def __init__(self, seconds: float) -> None:
        self._left = seconds

    def solve(self, model: cp_model.CpModel) -> cp_model.CpSolver | None:
        """None means that there is no solution."""
        solver = cp_model.CpSolver()
        solver.parameters.num_workers = 1  # The same problem then gets the same answer.
        solver.parameters.linearization_level = 2  # Counting arguments, which a search by itself is poor at.
        solver.parameters.catch_sigint_signal = False
        solver.parameters.max_time_in_seconds = max(self._left, 0)
        status = solver.solve(model)
        self._left -= solver.wall_time
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE, cp_model.INFEASIBLE):
            raise OutOfTime
        return None if status == cp_model.INFEASIBLE else solver


class _Model:
    """It counts each cohort's servers on each host, since which of them goes where makes no difference."""

    def __init__(self, problem: Problem, rules: Collection[Rule]) -> None:
        self._problem, self.model = problem, cp_model.CpModel()
        self._counts: dict[Cohort, dict[Host, Any]] = {}
        loads: defaultdict[tuple[Host, str], list[Any]] = defaultdict(list)
        for cohort, paths in problem.cohorts.items():
            counts = self._counts[cohort] = {
                host: self.model.new_int_var(0, min(slots, len(paths)), "")
                for host, slots in problem.candidates(cohort).items()
            }
            self.model.add(cp_model.LinearExpr.sum(list(counts.values())) == len(paths))
            for host, count in counts.items():
                for kind, amount in problem.flavors[cohort.flavor].resources.items():
                    if amount:
                        loads[host, kind].append(count * amount)
        for (host, kind), terms in loads.items():
            self.model.add(sum(terms) <= host.capacity[kind] - problem.used(host).get(kind, 0))
        for rule in rules:
            self._require(rule)

    def read(self, solver: cp_model.CpSolver) -> Solution:
        solution: Solution = {}
        for cohort, counts in self._counts.items():
            hosts = [host.name for host, count in counts.items() for _ in range(solver.value(count))]
            paths = list(self._problem.cohorts[cohort])
            for path in list(paths):  # A replacement takes its predecessor's host, if that is among them.
                if (old := self._problem.leaving.get(path)) in hosts:
                    solution[path] = hosts.pop(hosts.index(old))
                    paths.remove(path)
            solution |= zip(paths, hosts, strict=True)
        return solution

    def prefer(self, start: cp_model.CpSolver) -> bool:
        """Add what is only preferred, if anything is: soft rules first, and then tags."""
        problem, tags = self._problem, []
        for cohort, counts in self._counts.items():
            for host, count in counts.items():
                self.model.add_hint(count, start.value(count))
                if liked := len(host.tags.intersection(problem.flavors[cohort.flavor].prefers)):
                    tags.append(count * liked)
        breaches = [breach for rule in problem.rules if rule.soft for breach in self._breaches(rule)]
        weight = 1 + sum(len(problem.flavors[server.flavor].prefers) for server in problem.servers)
        self.model.minimize(weight * sum(breaches) - sum(tags))
        return bool(breaches or tags)

    def _by_domain(self, rule: Rule) -> dict[str, Any]:
        terms: defaultdict[str, list[Any]] = defaultdict(list)
        for cohort, counts in self._counts.items():
            if rule in cohort.rules and (rule.soft or cohort.must_keep(rule)):
                for host, count in counts.items():
                    if rule.level in host.domains:
                        terms[host.domains[rule.level]].append(count)
        return {domain: sum(parts) for domain, parts in terms.items()}

    def _require(self, rule: Rule) -> None:
        taken = self._problem.occupancy(rule)
        if rule.max_per is None:
            self.model.add(cp_model.LinearExpr.sum(self._breaches(rule)) <= (0 if taken else 1))
        else:
            for domain, count in self._by_domain(rule).items():
                self.model.add(count <= max(0, rule.max_per - taken[domain]))

    def _breaches(self, rule: Rule) -> list[Any]:
        """For a pack, each further domain that it uses. For a spread, the servers too many in each."""
        taken, size, breaches = self._problem.occupancy(rule), len(rule.members), []
        for domain, count in self._by_domain(rule).items():
            if rule.max_per is not None:
                breaches.append(excess := self.model.new_int_var(0, size, ""))
                self.model.add(excess >= count + taken[domain] - rule.max_per)
            elif domain not in taken:
                breaches.append(used := self.model.new_bool_var(""))
                self.model.add(count <= size * used)
        return breaches
