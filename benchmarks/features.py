"""Times each feature through each interface at two sizes, and shows how time and memory grow.

    python -m benchmarks.features [--size 10000] [--shapes group ...] [--doors http ...]

A cell has the time at a tenth of the size and at the size. Each is one run, on a new seed.
Memory is the peak of the command or, where there is none, of the server.
"""

import asyncio
import json
import random

import yaml

from benchmarks.doors import DOORS
from benchmarks.heat_api import graph_plan, group_plan, layers, words
from benchmarks.setups import duration, parser_for, print_heading, print_row
from stackroll import Client
from stackroll_schemas.jobs import ApplyJob
from tests.support.templates import attr, group, hot, simulated
from tests.support.waiting import wait_until


def grouped(size, seed, release):
    """A group of nested templates, which an update rolls in ten batches."""
    plan = group_plan(size // 4, str(seed), release)
    return plan.template, plan.files


def graph(size, seed, release):
    """One file with every resource, in a random layered graph. It may be too large for one job."""
    rng = random.Random(seed)
    return graph_plan(layers(rng, size), [release + word for word in words(rng, size)]).template, {}


def deep(size, seed, release):
    """Groups in templates that are nested 14 deep."""

    def level(depth):
        resources = {"all": group(size // 14, simulated(value={"get_param": "value"}))}
        if depth < 13:
            resources["inner"] = {
                "type": f"{depth + 1}.yaml",
                "properties": {"value": attr("all", "resource.0.output")},
            }
        return hot(resources, parameters={"value": {"type": "string", "default": f"{release}{seed}"}})

    return level(0), {f"{depth}.yaml": json.dumps(level(depth)) for depth in range(1, 14)}


def crossed(size, seed, release):
    """Every member of one group is given the whole of another's attribute, and takes its own item."""
    member = hot(
        {"app": simulated(value={"get_param": ["peers", {"get_param": "index"}]})},
        parameters={"peers": {"type": "json"}, "index": {"type": "number"}},
    )
    given = {"peers": attr("first", "output"), "index": "%index%"}
    first = group(size // 3, simulated(value=f"{release}{seed}-%index%"))
    second = group(size // 3, {"type": "member.yaml", "properties": given})
    return hot({"first": first, "second": second}), {"member.yaml": json.dumps(member)}


def placed(size, seed, release):
    """Servers spread over the racks of 1,000 hosts. An update replaces them all."""
    spread = {"type": "placement", "targets": ["all"], "spread": {"by": "rack", "max_per": size // 40}}
    return hot({"all": group(size, _server(release))}, policies={"apart": spread}), {}


def hosted(size, seed, release):
    """A script on each of a tenth as many servers, run on this machine."""
    app = {"config": 'printf %s "$given"', "inputs": {"given": f"{release}{seed}"}}
    return hot({"all": group(size // 10, _server("a"))}, components={"app": app}, hosting={"app": "all"}), {}


def _server(flavor):
    return {"type": "Fleet::Server", "properties": {"flavor": flavor}}


def life(door, shape, size, seed):
    old, new = (dict(zip(("template", "files"), shape(size, seed, release), strict=True)) for release in "ab")
    for label, feature, source in (
        ("validate", "validate", old),
        ("plan a create", "plan", old),
        ("create", "apply", old),
        *((view, view, None) for view in ("show", "outputs", "resources", "events", "check")),
        ("no-op", "apply", old),
        ("plan an update", "plan", new),
        ("update", "apply", new),
        ("rollback", "rollback", None),
        ("delete", "delete", None),
    ):
        yield label, door.ask(feature, "app", source)


def stacks(door, shape, size, seed):
    """A store that has that many stacks already."""
    source = {"template": hot({"a": simulated(value=str(seed))}), "files": {}}

    async def fill(url):
        async with Client(url) as client:
            for start in range(0, size, 20):
                await asyncio.gather(
                    *(client.run(ApplyJob(stack=f"s{start + n}", **source)) for n in range(20))
                )

    filler = door.command.serve("--no-auth")
    asyncio.run(fill(filler.url))
    filler.terminate()
    filler.wait()
    for feature in ("apply", "list", "show", "events", "delete"):
        yield feature, door.ask(feature, "app", source if feature == "apply" else None)


def killed(door, shape, size, seed):
    """An embedded `up` again after `kill -9`, when all that is left is one resource of half a second."""
    command, mark = door.command, door.command.folder / "mark"
    resources = {
        "all": group(size, simulated(value=str(seed))),
        "mark": {"type": "Local::File", "properties": {"path": str(mark)}, "depends_on": "all"},
        "last": simulated(wait_secs=0.5) | {"depends_on": "mark"},
    }
    source = {"template": hot(resources), "files": {}}
    first = command.start("up", "app", "-t", command.write("stack.yaml", yaml.safe_dump(source["template"])))
    wait_until(mark.exists)
    first.kill()
    assert first.wait() < 0, "it ended before the kill"
    yield "resume", door.ask("apply", "app", source)


TEMPLATES = {
    "group": grouped,
    "graph": graph,
    "deep": deep,
    "crossed": crossed,
    "placed": placed,
    "hosted": hosted,
}
SHAPES = TEMPLATES | {"stacks": stacks, "killed": killed}
INVENTORY = {
    "providers": {
        f"h{n}": {"resources": {"VCPU": 1000}, "topology": {"rack": f"r{n % 100}"}, "connect": "local"}
        for n in range(1000)
    },
    "flavors": {name: {"resources": {"VCPU": 1}} for name in "ab"},
}


def costs(kind, shape, size, seed):
    with kind.setup() as command:
        door = kind(command)
        if shape in (placed, hosted):
            command("inventory", "load", command.write("inventory.yaml", json.dumps(INVENTORY)))
        warm_up = {"template": hot({"a": simulated()}), "files": {}}
        door.ask("apply", "warm-up", warm_up)
        return dict((life if shape in TEMPLATES.values() else shape)(door, shape, size, seed))


def cell(small, large):
    return f"{duration(small.seconds)}, {duration(large.seconds)} ({large.seconds / small.seconds:.1f}x)"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="resources, or stacks")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--doors", nargs="+", choices=DOORS, default=DOORS)
    options = parser.parse_args()
    sizes = (options.size // 10, options.size)
    for name in options.shapes:
        kinds = [DOORS[door] for door in (["embedded"] if name == "killed" else options.doors)]
        columns = [[costs(kind, SHAPES[name], size, options.seed) for size in sizes] for kind in kinds]
        print_heading(f"{name}: {sizes[0]:,} and {sizes[1]:,}", *(kind.name for kind in kinds))
        for label in columns[0][0]:
            print_row(
                label, *(cell(small[label], large[label]) if small[label] else "" for small, large in columns)
            )
        peaks = [[max(cost.mebibytes for cost in run.values() if cost) for run in pair] for pair in columns]
        print_row("peak MiB", *(f"{small:.0f}, {large:.0f}" for small, large in peaks))


if __name__ == "__main__":
    main()
