"""Shows what more workers and coordinators give, and what one task costs each part of a cluster.

    python -m benchmarks.scaling

The load is 16 stacks, dealt to the coordinators in turn.
"""

import asyncio
import time

import psutil

from benchmarks.setups import cluster, duration, print_heading, print_row
from stackroll import Client
from stackroll_schemas.jobs import ApplyJob
from tests.support.templates import group, hot, simulated

STACKS = 16


async def create_all(command, tasks, wait_secs):
    template = hot({"all": group(tasks // STACKS, simulated(wait_secs=wait_secs))})

    async def create(number):
        async with Client(command.servers[number % len(command.servers)].url) as client:
            await client.run(ApplyJob(stack=f"s{tasks}-{number}", template=template))

    began = time.perf_counter()
    await asyncio.gather(*map(create, range(STACKS)))
    return time.perf_counter() - began


def processor_seconds(command):
    def named(name):
        return [process for process in psutil.process_iter(["name"]) if process.info["name"] == name]

    parts = {
        "Coordinator": [psutil.Process(command.server.pid)],
        "Worker": [psutil.Process(command.workers[0].pid)],
        "PostgreSQL": named("postgres"),
        "RabbitMQ": named("beam.smp"),
    }
    return {part: sum(sum(process.cpu_times()[:4]) for process in found) for part, found in parts.items()}


def main():
    print_heading("2,048 tasks of a second each", "1 worker", "2 workers", "4 workers")
    for coordinators in (1, 2):
        times = []
        for workers in (1, 2, 4):
            with cluster(coordinators, workers) as command:
                times.append(asyncio.run(create_all(command, 2048, 1)))
        print_row(f"{coordinators} coordinator{'s' * (coordinators > 1)}", *map(duration, times))

    tasks = 32_000
    with cluster() as command:
        before = processor_seconds(command)
        seconds = asyncio.run(create_all(command, tasks, 0))
        while psutil.Process(command.server.pid).cpu_percent(0.3) > 10:  # Its events may still be going out.
            pass
        after = processor_seconds(command)
    print_heading(f"{tasks:,} tasks that do not wait, in {duration(seconds)}", "Processor time for each")
    for part in before:
        print_row(part, f"{(after[part] - before[part]) / tasks * 1e6:.0f} µs")


if __name__ == "__main__":
    main()
