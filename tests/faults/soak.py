"""Faults at random, on a cluster that never stops creating, rolling and deleting stacks.

    python -m tests.faults.soak --seed 1 --faults 200

The seed fixes the faults and their lengths, though not where the work has got to when each strikes.
It fails on the first thing that is stuck, lost, doubled or orphaned, a gate passed by, or a gap in events.
"""

import argparse
import asyncio
import itertools
import logging
import random
import signal
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests.faults.cluster import Cluster, private_rabbit
from tests.faults.outsiders import PATIENCE
from tests.faults.world import BAD_RELEASE
from tests.support.services import PrivatePostgres
from tests.support.waiting import eventually

LEASE = 3
STACKS_AT_ONCE = 4
_MEMORY_COLUMNS = 10


@dataclass
class Findings:
    faults: Counter = field(default_factory=Counter)
    operations: int = 0
    scripts: int = 0
    events: int = 0
    seconds: float = 0
    memory: dict[str, list[float]] = field(default_factory=dict)
    """MiB after each fault."""

    def __str__(self):
        lines = [f"{count:5} {fault}" for fault, count in self.faults.most_common()]
        lines.append(
            f"{self.faults.total()} faults in {self.seconds:.0f} s, during {self.operations} operations, "
            f"{self.scripts} scripts and {self.events} events. Every audit passed."
        )
        lines.append(
            "Resident MiB, from the first fault to the last. Only those numbered 1 are ever restarted."
        )
        for name, sizes in self.memory.items():
            picks = [sizes[n * (len(sizes) - 1) // _MEMORY_COLUMNS] for n in range(_MEMORY_COLUMNS + 1)]
            lines.append(f"{name:14}{''.join(f'{size:7.1f}' for size in picks)}")
        return "\n".join(lines)


def faults_of(cluster, dice):
    """Each with its weight. The first coordinator and worker are never ended, so that a leak would show."""
    coordinator, worker = dice.choice(cluster.coordinators), dice.choice(cluster.workers)
    return [
        (5, "coordinator killed", cluster.coordinators[1].killed),
        (2, "coordinator terminated", cluster.coordinators[1].terminated),
        (5, "coordinator frozen", coordinator.frozen),
        (3, "coordinator cut from the broker", lambda: coordinator.cut_from("broker")),
        (3, "coordinator cut from the database", lambda: coordinator.cut_from("database")),
        (2, "coordinator deaf to the broker", lambda: coordinator.deaf_to("broker")),
        (2, "coordinator deaf to the database", lambda: coordinator.deaf_to("database")),
        (5, "worker killed", cluster.workers[1].killed),
        (2, "worker terminated", cluster.workers[1].terminated),
        (5, "worker frozen", worker.frozen),
        (3, "worker cut from the broker", lambda: worker.cut_from("broker")),
        (2, "worker deaf to the broker", lambda: worker.deaf_to("broker")),
        (1, "broker killed", lambda: cluster.down(cluster.rabbit)),
        (0.5, "broker restarted", lambda: cluster.down(cluster.rabbit, signal.SIGTERM)),
        (0.5, "broker out of disk", cluster.broker_alarm),
        (2, "database killed", lambda: cluster.down(cluster.postgres)),
        (1, "database restarted", lambda: cluster.down(cluster.postgres, signal.SIGINT)),
        (1, "database out of disk", cluster.database_disk_full),
    ]


async def soak(cluster, seed, count, say=lambda line: None):
    findings, began, names = Findings(), time.monotonic(), (f"s{n}" for n in itertools.count())

    async def work(dice):
        while findings.faults.total() < count:
            stack = next(names)
            for release in ("v1", "v2", dice.choice(("v3", BAD_RELEASE)), None):
                await cluster.take_to(stack, release, dice.choice((None, *cluster.coordinators)))
                findings.operations += 1
            findings.scripts += sum(line[0] == "end" for line in cluster.world.journal(stack))

    def progress():
        return sum(path.stat().st_size for path in (cluster.world.folder / "journals").iterdir())

    async def strike(dice):
        while findings.faults.total() < count:
            weights, titles, faults = zip(*faults_of(cluster, dice), strict=True)
            [choice] = dice.choices(range(len(faults)), weights)
            seconds = LEASE * dice.choice((dice.uniform(0, 0.5), dice.uniform(0, 0.5), dice.uniform(1, 1.7)))
            title, elapsed = titles[choice], time.monotonic() - began
            say(f"{elapsed:5.0f} s  {findings.faults.total() + 1:3}  {title}, {seconds:.1f} s")
            async with faults[choice]():
                await asyncio.sleep(seconds)
            # The next fault strikes work that is moving, though the last victim may still be starting.
            await eventually(lambda was=progress(): progress() > was, "work to go on", PATIENCE)  # noqa: B008
            await asyncio.sleep(dice.uniform(0, 0.5))
            findings.faults[title] += 1
            for member in cluster.members:
                resident = psutil.Process(member.process.pid).memory_info().rss
                findings.memory.setdefault(member.name, []).append(resident / (1 << 20))

    async with asyncio.TaskGroup() as tasks:
        for lane in range(STACKS_AT_ONCE):
            tasks.create_task(work(random.Random(f"{seed} {lane}")))
        tasks.create_task(strike(random.Random(seed)))
    findings.events, findings.seconds = await cluster.audit(), time.monotonic() - began
    return findings


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="stackroll-soak-"))
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)
    print(f"Logs and journals are in {folder}", flush=True)
    with PrivatePostgres() as postgres, private_rabbit() as rabbit:
        async with Cluster(folder, postgres, rabbit, lease=LEASE, pause=0.3).running() as cluster:
            print(await soak(cluster, options.seed, options.faults, lambda line: print(line, flush=True)))


if __name__ == "__main__":
    asyncio.run(main())
