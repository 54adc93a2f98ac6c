"""Reasons, found by counting, why no placement exists. Finding none proves nothing."""

from collections import Counter
from collections.abc import Iterator

from stackroll.placement.hosts import Host
from stackroll.placement.problem import Problem, Rule


def broken_already(problem: Problem) -> Iterator[str]:
    """The hard rules that the servers which stay do not keep."""
    remedy = "existing servers stay put, so retire the ones to move, with --replace"
    for rule in problem.rules:
        counts = problem.occupancy(rule)
        if rule.soft or not counts:
            continue
        if rule.max_per is None and len(counts) > 1:
            yield f"{rule} has servers in {_count(len(counts), rule.level)}; {remedy}"
        elif rule.max_per is not None and (most := max(counts.values())) > rule.max_per:
            yield f"{rule} has {most} servers in one {rule.level}; {remedy}"


def shortages(problem: Problem) -> Iterator[str]:
    for cohort, paths in problem.cohorts.items():
        if cohort.pin is not None and sum(problem.candidates(cohort).values()) < len(paths):
            yield f"{paths[0]} is pinned to {cohort.pin!r}, which cannot take it with flavor {cohort.flavor}"
    for flavor, needed in Counter(server.flavor for server in problem.servers).items():
        if (room := sum(problem.room[flavor].values())) < needed:
            yield f"{_count(needed, 'server')} of flavor {flavor} must be placed; there is room for {room}"
    for rule in problem.rules:
        if not rule.soft:
            yield from _short_for(problem, rule)


def _short_for(problem: Problem, rule: Rule) -> Iterator[str]:
    cohorts = [cohort for cohort in problem.cohorts if rule in cohort.rules and cohort.must_keep(rule)]
    needed = sum(len(problem.cohorts[cohort]) for cohort in cohorts)
    if not needed:
        return
    flavors = sorted({cohort.flavor for cohort in cohorts})
    what = f"room for flavor {' or '.join(flavors)}"
    if not any(rule.level in host.domains for host in problem.hosts.values()):
        yield f"{rule.policy} goes by {rule.level!r}, which is no level of the inventory's topology"
        return
    # A host may take some of each flavor, so the sum is a bound that never refuses what could fit.
    slots: Counter[Host] = Counter()
    for flavor in flavors:
        slots.update(problem.room[flavor])
    room: Counter[str] = Counter()
    for host, count in slots.items():
        if rule.level in host.domains:
            room[host.domains[rule.level]] += count
    taken = problem.occupancy(rule)
    if rule.max_per is None:
        if (most := max((room[domain] for domain in taken or room), default=0)) < needed:
            where = f"its {rule.level}" if taken else f"one {rule.level}"
            yield f"{rule.policy} needs {what} {_count(needed, 'time')} in {where}; the most is {most}"
        return
    fits = sum(min(count, max(0, rule.max_per - taken[domain])) for domain, count in room.items())
    if fits < needed and rule.max_per == 1:
        more = _count(needed, f"more {rule.level}" if taken else rule.level)
        yield f"{rule.policy} needs {more} with {what}; {fits} {'has' if fits == 1 else 'have'} it"
    elif fits < needed:
        limit = f"at most {rule.max_per} per {rule.level}"
        yield f"{rule.policy} needs {what} {_count(needed, 'time')}, {limit}; {fits} fit"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
