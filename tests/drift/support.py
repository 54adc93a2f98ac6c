"""Changes to the bench's world, behind the engine's back."""

from stackroll.converge.facts import CheckDue


def lose(bench, *paths):
    for path in paths:
        del bench.world[bench.stack.current[path].physical_id]


def edit(bench, *paths, **properties):
    for path in paths:
        item = bench.world[bench.stack.current[path].physical_id]
        item.properties = item.properties | properties


def changes(bench):
    return [entry for entry in bench.log if not entry.startswith("check ")]


def findings(bench):
    return {path: resource.finding.kind for path, resource in bench.stack.current.items() if resource.finding}


def tick(bench, seconds=0):
    """As a server's timer does."""
    bench.log.clear()
    bench.wait(seconds)
    bench._turn(CheckDue())
