"""Scripted runs on the simulated cluster: no random faults, the default settings, and virtual time."""

import asyncio
import inspect
from functools import wraps

from stackroll_schemas.jobs import ApplyJob
from tests.simulation.chaos import Chaos
from tests.simulation.cluster import simulate
from tests.simulation.promises import Promises
from tests.support.templates import group, hot


def scene(test):
    """Run an async test, whose first parameter is the cluster. The world must end as the store says."""

    @wraps(test)
    def run(**fixtures):
        async def story(cluster):
            await test(cluster, **fixtures)
            await cluster.settle()
            Promises(cluster).check_world()

        simulate(story, Chaos(0))

    del run.__wrapped__
    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    return run


def server(seconds=0.005, **properties):
    return {"type": "Sim::Server", "properties": {"seconds": seconds, **properties}}


def apply(resources, stack="app", **sections):
    return ApplyJob(stack=stack, template=hot(resources, **sections), allow_destroy=True)


def many(count, seconds, stack="huge"):
    return apply({"all": group(count, server(seconds))}, stack)


async def begun(cluster, runs=1):
    """Wait until that many runs have started, and give the worker of the last."""
    while len(cluster.world.started) < runs:
        await asyncio.sleep(0.01)
    return cluster.world.started[runs - 1][1]


async def outcome(cluster, job):
    await cluster.until(lambda: cluster.reply(job.id).final, "the outcome")
    return cluster.reply(job.id)
