import random
from collections import Counter
from itertools import product

import pytest

from stackroll.placement.greedy import place_greedily
from stackroll.placement.hosts import Host, find
from stackroll.placement.problem import Problem, Rule, Server, Unplaceable
from stackroll.placement.solver import solve
from stackroll_schemas.inventory import Flavor

ONE = {"small": Flavor(resources={"VCPU": 1})}


def host(name, vcpu=4, tags=(), **domains):
    return Host(name, {"VCPU": vcpu}, frozenset(tags), domains | {"host": name})


def problem(hosts, count, *rules, flavors=ONE, **more):
    servers = [Server(f"db/{n}", next(iter(flavors))) for n in range(count)]
    members = frozenset({*(server.path for server in servers), *more.get("staying", ())})
    made = [Rule("db", level, max_per, members, *soft) for level, max_per, *soft in rules]
    return Problem("p", {h.name: h for h in hosts}, flavors, {}, servers, made, **more)


def random_problem(rng):
    hosts = {}
    for name in "abcd"[: rng.randint(2, 4)]:
        domains = {
            level: rng.choice("xyz"[:n]) for level, n in (("rack", 3), ("zone", 2)) if rng.random() < 0.95
        }
        capacity = {"VCPU": rng.randint(2, 7), "RAM": rng.randint(2, 7)}
        tags = frozenset(tag for tag in ("ssd", "avx") if rng.random() < 0.7)
        projects = rng.choice([None] * 12 + [frozenset("p"), frozenset("q")])
        hosts[name] = Host(name, capacity, tags, domains | {"host": name}, projects, rng.random() < 0.04)
    flavors = {
        name: Flavor(
            resources={"VCPU": rng.randint(1, 3), "RAM": rng.randint(0, 3)},
            requires=rng.choice([[], [], ["ssd"]]),
            forbids=rng.choice([[]] * 7 + [["avx"]]),
            prefers=rng.choice([[], ["avx"]]),
        )
        for name in "fgh"
    }
    servers = [
        Server(f"s{n}", rng.choice("fgh"), rng.choice([None] * 14 + ["a"]), rng.random() < 0.1)
        for n in range(rng.randint(2, 5))
    ]
    staying = {"old": rng.choice(list(hosts))} if rng.random() < 0.4 else {}
    leaving = {"s0": rng.choice(list(hosts))} if rng.random() < 0.3 else {}
    paths = [*(server.path for server in servers), *staying]
    rules = [
        Rule(
            f"rule{n}",
            rng.choice(["rack", "zone", "host"]),
            rng.choice([None, 1, 2]),
            frozenset(rng.sample(paths, rng.randint(2, min(3, len(paths))))),
            rng.random() < 0.25,
        )
        for n in range(rng.randint(0, 3))
    ]
    usage = {name: {"VCPU": rng.randint(0, 1)} for name in hosts}
    return Problem("p", hosts, flavors, usage, servers, rules, staying, leaving)


def is_valid(problem, solution):
    """Written from the manual, and sharing no code with the solver."""
    load = Counter()
    for server in problem.servers:
        where, flavor = problem.hosts[solution[server.path]], problem.flavors[server.flavor]
        if where.disabled or (where.projects is not None and "p" not in where.projects):
            return False
        if (
            server.pin not in (None, where.name)
            or set(flavor.requires) - where.tags
            or set(flavor.forbids) & where.tags
        ):
            return False
        load.update({(where.name, kind): amount for kind, amount in flavor.resources.items()})
    for (name, kind), amount in load.items():
        if amount + problem.usage[name].get(kind, 0) > problem.hosts[name].capacity[kind]:
            return False
    spares = {server.path for server in problem.servers if server.temporary}
    for rule in (rule for rule in problem.rules if not rule.soft):
        at = {p: problem.hosts[(solution | problem.staying)[p]].domains.get(rule.level) for p in rule.members}
        if any(domain is None for path, domain in at.items() if path in solution):
            return False
        counts = Counter(
            d for path, d in at.items() if d is not None and (rule.max_per is None or path not in spares)
        )
        if len(counts) > 1 if rule.max_per is None else max(counts.values(), default=0) > rule.max_per:
            return False
    return True


def test_on_random_cases_it_agrees_with_brute_force_and_every_answer_checks():
    kinds = Counter()
    for seed in range(3000):
        case = random_problem(random.Random(seed))
        paths = [server.path for server in case.servers]
        every = (dict(zip(paths, hosts, strict=True)) for hosts in product(case.hosts, repeat=len(paths)))
        feasible = any(is_valid(case, solution) for solution in every)
        try:
            solution, reason = solve(case, 60), ""
        except Unplaceable as refusal:
            solution, reason = None, str(refusal)
        assert (solution is not None) == feasible, seed
        assert solution is None or is_valid(case, solution), seed
        assert "ssd" not in reason
        assert "avx" not in reason
        kinds[feasible, place_greedily(case) is None if feasible else "together" in reason] += 1
    assert len(kinds) == 4
    assert min(kinds.values()) > 30, kinds


def test_a_refusal_gives_the_rule_and_the_numbers():
    hosts = [host("a", rack="1"), host("b", rack="2"), host("c", 0, rack="3")]
    with pytest.raises(Unplaceable, match=r"^db needs 3 racks with room for flavor small; 2 have it$"):
        solve(problem(hosts, 3, ("rack", 1)), 60)


def test_a_conflict_names_only_the_rules_that_matter():
    hosts = [host("a", rack="1", zone="x"), host("b", rack="2", zone="y")]
    with pytest.raises(Unplaceable) as refusal:
        solve(problem(hosts, 2, ("host", 2), ("rack", 1), ("zone", None)), 60)
    assert str(refusal.value).endswith(
        "under db (2 servers, at most 1 per rack) and db (2 servers, in one zone)"
    )


def test_running_out_of_time_is_not_called_impossible():
    hosts = [host("a", 9, rack="1", zone="x"), host("b", rack="2", zone="y"), host("c", rack="3", zone="y")]
    case = problem(hosts, 2, ("rack", 1), ("zone", None))
    assert set(solve(case, 60).values()) == {"b", "c"}
    with pytest.raises(Unplaceable, match="ran out of time"):
        solve(case, 0)


def test_a_soft_spread_is_as_even_as_room_allows_and_comes_before_preferred_tags():
    hosts = [host("a", 9, ["avx"], rack="1"), host("b", 9, rack="2"), host("c", 1, rack="3")]
    flavors = {"f": Flavor(resources={"VCPU": 1}, prefers=["avx"])}
    assert Counter(solve(problem(hosts, 6, ("rack", 1, True), flavors=flavors), 60).values()) == {
        "a": 3,
        "b": 2,
        "c": 1,
    }
    assert set(solve(problem(hosts, 6, flavors=flavors), 60).values()) == {"a"}


def test_a_soft_pack_uses_as_few_domains_as_it_can():
    hosts = [host("a", 2, rack="1"), host("b", 3, rack="2"), host("c", 1, rack="3")]
    assert set(solve(problem(hosts, 3, ("rack", None, True)), 60).values()) == {"b"}
    assert set(solve(problem(hosts, 5, ("rack", None, True)), 60).values()) == {"a", "b"}


def test_replacements_stay_in_their_predecessors_domains():
    hosts = [host(name, rack=name) for name in "abc"]
    leaving = {"db/0": "c", "db/1": "a", "db/2": "b"}
    assert solve(problem(hosts, 3, ("rack", 1), leaving=leaving), 60) == leaving


def test_a_search_ranks_by_preferred_tags_and_then_keeps_its_order():
    hosts = [
        host("a", 4, "s"),
        host("b", 4, "sxy"),
        host("c", 4, "sx"),
        host("d", 4, "xy"),
        host("e", 4, "s"),
        host("f", 4, "sxy"),
    ]
    wanted = Flavor(resources={"VCPU": 2}, requires=["s"], prefers=["x", "y"])
    assert [found.name for found in find(hosts, {"f": {"VCPU": 3}}, wanted)] == ["b", "c", "a", "e"]
