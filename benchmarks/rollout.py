"""Rolls a large group through gated batches on an embedded engine with default settings.

    python -m benchmarks.rollout [--members 10000] [--batches 100]

Each member's update goes through a worker, and each batch waits for a verdict, which is submitted as a job.
The total runs from submitting the update to its outcome, so it includes the plan that vets it.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

from stackroll.logs import configure_logging
from stackroll.service.access import Caller
from stackroll.service.engine import running_engine
from stackroll.service.session import Session
from stackroll.settings import Settings
from stackroll_schemas.jobs import ApplyJob, VerdictJob
from stackroll_workers.heat.simulated import SimulatedResource


class Updates:
    """Notes when the worker begins each update."""

    def __init__(self, batch_size: int) -> None:
        self.times: list[float] = []
        self.batch_begun = asyncio.Event()
        self._batch_size = batch_size

    def note(self) -> None:
        self.times.append(time.perf_counter())
        if len(self.times) % self._batch_size == 0:
            self.batch_begun.set()


def release(value: str, members: int, batch_size: int) -> ApplyJob:
    member = {"type": "OS::Heat::TestResource", "properties": {"value": value}}
    web = {"type": "OS::Heat::ResourceGroup", "properties": {"count": members, "resource_def": member}}
    policy = {
        "type": "rollout",
        "targets": ["web"],
        "steps": [batch_size],
        "min_in_service": members - batch_size,
        "gates": {"check": {"when": "after_batch"}},
    }
    template = {
        "heat_template_version": "2027-01-01",
        "resources": {"web": web},
        "policies": {"roll": policy},
    }
    return ApplyJob(stack="web", template=template)


async def finish(session: Session, job: ApplyJob) -> None:
    reply = await session.outcome(job.id)
    if reply.status != "completed":
        raise SystemExit(f"the job ended as {reply.status}: {reply.reason}")


async def approve_each(session: Session, updates: Updates, batches: int) -> list[float]:
    """Gives the time at which each verdict was submitted."""
    submitted = []
    for _ in range(batches):
        async with asyncio.timeout(120):
            await updates.batch_begun.wait()
        updates.batch_begun.clear()
        while not (gates := await session.gates("web")):
            await asyncio.sleep(0.002)
        submitted.append(time.perf_counter())
        await session.submit(VerdictJob(gate=gates[0].gate, verdict="approve"))
    return submitted


async def measure(home: Path, members: int, batches: int) -> None:
    size = members // batches
    updates, update = Updates(size), SimulatedResource.update

    async def noted_update(*args: Any) -> Any:
        updates.note()
        return await update(*args)

    with mock.patch.object(SimulatedResource, "update", noted_update):
        async with running_engine(Settings(home)) as engine:
            session = Session(engine, Caller.admin())
            await session.submit(first := release("old", members, size))
            await finish(session, first)
            started, cpu = time.perf_counter(), time.process_time()
            await session.submit(second := release("new", members, size))
            verdicts = await approve_each(session, updates, batches)
            await finish(session, second)
            total, cpu = time.perf_counter() - started, time.process_time() - cpu

    if len(updates.times) != members:
        raise SystemExit(f"{len(updates.times)} members were updated, not {members}")
    delays = [task - verdict for verdict, task in zip(verdicts, updates.times[size::size], strict=False)]
    median = statistics.median(delays) * 1e3
    print(f"{members} members in {batches} gated batches: {total:.2f} s, {cpu:.2f} s of CPU (target: 10 s)")
    print(f"verdict to the next batch's first task: median {median:.1f} ms (target: 10 ms)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--members", type=int, default=10_000)
    parser.add_argument("--batches", type=int, default=100)
    options = parser.parse_args()
    if options.batches < 2 or options.members < 1 or options.members % options.batches:
        parser.error("--batches must be at least 2, and divide --members")
    configure_logging("WARNING", as_json=False)  # As the embedded commands do.
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(measure(Path(home), options.members, options.batches))


if __name__ == "__main__":
    main()
