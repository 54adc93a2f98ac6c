"""Prints the table of stackroll beside its peers, with both sides of each row measured in this run.

    python -m benchmarks.versus [heat] [engines] [tofu] [growth]

Heat runs once for each row. Every other time, ours too, is a median, and a peer gets its best settings.
"""

import asyncio
import random
import statistics
import time

import yaml

from benchmarks import heat_api, peers
from benchmarks.heat_api import graph_plan, line, words
from benchmarks.setups import (
    cluster,
    duration,
    embedded,
    one_server,
    parser_for,
    peak_mebibytes,
    print_heading,
    print_row,
    whole_process,
)
from stackroll import Client
from stackroll_schemas.jobs import ApplyJob

REPEAT, PEER_REPEAT = 7, 3
BESIDE_HEAT = [
    ("tasks", 200, ("create", "delete"), 50),
    ("hops", 200, ("create", "delete"), 50),
    ("dag", 200, ("create", "delete"), 50),
    ("group", 30, ("create",), 50),
    ("rolling", 20, ("update",), 50),
    ("noop", 200, ("update",), 50),
    ("touch", 200, ("update",), 50),
    ("many", 50, ("create",), 20),
    ("read", 20, ("resource list", "event list"), 5),
    ("validate", 200, ("validate",), 5),
]


def compare(work, peer, theirs, ours, target):
    ratio = theirs / ours
    figure = f"{ratio:.3g}x" if ratio < 1000 else f"{ratio:.0f}x"
    print_row(work, peer, duration(theirs), duration(ours), figure, f"{target:g}x", _verdict(ratio >= target))


def _verdict(met):
    return "met" if met else "**missed**"


def api_of(command):
    return f"{command.server.url}/v1/default"


def peer_seconds(*cases):
    return min(statistics.median(peers.seconds_of(case) for _ in range(PEER_REPEAT)) for case in cases)


def creating(command, shape, size, seed, repeat=REPEAT):
    return heat_api.measure(api_of(command), shape, size, seed, repeat)["create"]


def heat(seed):
    with peers.heat() as url, one_server() as command:
        for shape, size, phases, target in BESIDE_HEAT:
            ours = heat_api.measure(api_of(command), shape, size, seed, REPEAT)
            theirs = heat_api.measure(url, shape, size, seed, 1)
            for phase in phases:
                compare(f"{shape}={size}, {phase}", "Heat", theirs[phase], ours[phase], target)


async def chains_by_amqp(command, rng):
    plans = {f"s{word}": graph_plan(line(5), words(rng, 5), kinds=1) for word in words(rng, 200)}
    jobs = [ApplyJob(stack=name, template=plan.template) for name, plan in plans.items()]
    async with Client(command.broker) as producer, Client(command.server.url) as reader:
        await producer.run(ApplyJob(stack="warm-up", template=jobs[0].template))
        began = time.perf_counter()
        await asyncio.gather(*map(producer.run, jobs))
        seconds = time.perf_counter() - began
        for name, plan in plans.items():
            assert (await reader.outputs(name)).values == {"result": plan.result}
    return seconds


def engines(seed):
    rng = random.Random(seed)
    with cluster() as command:
        wide, hops = creating(command, "tasks", 1000, seed), creating(command, "hops", 200, seed)
        many = statistics.median(asyncio.run(chains_by_amqp(command, rng)) for _ in range(PEER_REPEAT))
    compare("Cluster, tasks=1000", "Celery", peer_seconds("celery/wide/1000/workers=4"), wide, 3)
    compare("Cluster, 200 chains of five by AMQP", "Celery", peer_seconds("celery/many/200"), many, 2)
    compare("Cluster, hops=200", "Temporal", peer_seconds("temporal/chain/200"), hops, 2)
    compare("Cluster, hops=200", "Celery", peer_seconds("celery/chain/200"), hops, 1)
    with one_server() as command:
        wide, hops = creating(command, "tasks", 1000, seed), creating(command, "hops", 200, seed)
    compare("tasks=1000", "Temporal, local activities", peer_seconds("temporal/wide/1000/local=1"), wide, 3)
    compare("hops=200", "DBOS, steps in process", peer_seconds("dbos/chain/200/local=1"), hops, 1.2)


def whole_up(graph, rng):
    """With no outputs, as OpenTofu's stack has none."""
    plan = graph_plan(graph, words(rng, len(graph)), kinds=1)
    ends = [output["get_attr"][0] for output in plan.template.pop("outputs")["result"]["value"]]
    with embedded() as command:
        command("list")  # As `tofu init` is not timed, neither is the making of an empty store.
        path = command.write("stack.yaml", yaml.safe_dump(plan.template))
        cost, _ = whole_process(command, "up", "app", "-t", path)
        made = {row["path"]: row["attributes"]["output"] for row in command.json("resources", "app")}
        assert [made[name] for name in ends] == plan.result
    return cost.seconds


def tofu(seed):
    rng = random.Random(seed)
    for work, graph, cases, target in (
        ("5,000 independent", [[]] * 5000, ("tofu/wide/5000/parallelism=2", "tofu/wide/5000/count=1"), 4),
        ("a chain of 1,000", line(1000), ("tofu/chain/1000",), 4),
        ("one resource", [[]], ("tofu/wide/1",), 0.1),
    ):
        ours = statistics.median(whole_up(graph, rng) for _ in range(5))
        compare(f"Whole `up` process, {work}", "OpenTofu", peer_seconds(*cases), ours, target)


def growth(seed):
    with one_server() as command:
        small = creating(command, "group", 2500, seed, 3)
    with one_server() as command:
        large, peak = creating(command, "group", 25_000, seed, 1), peak_mebibytes(command.server)
    figures = f"{large / small:.1f}x the time, {peak:.0f} MiB", "12x, 1 GiB"
    met = large <= 12 * small and peak < 1024
    print_row("group=25000", "Our group=2500", duration(small), duration(large), *figures, _verdict(met))


def main():
    parts = {part.__name__: part for part in (heat, engines, tofu, growth)}
    parser = parser_for(__doc__)
    parser.add_argument("parts", nargs="*", help="default: all")
    options = parser.parse_args()
    print(f"seed {options.seed}")
    print_heading("Work", "Peer", "Peer's time", "stackroll", "Ratio", "Target", "", words=2)
    for name in options.parts or parts:
        parts[name](options.seed)


if __name__ == "__main__":
    main()
