"""What goes on around a `Hosted` stack: a guest that signals, a meddler, and a schedule that repairs."""

import asyncio
from itertools import count

from stackroll_schemas.jobs import CheckJob, SignalJob
from tests.simulation.chaos import LEASE
from tests.simulation.world import TAMPERED


class Tending:
    def __init__(self, cluster, promises, stack):
        self._cluster, self._chaos, self._promises, self._stack = cluster, cluster.chaos, promises, stack
        self._numbers, self._sent, self._heard, self._ended = count(1), set(), set(), False
        self._scheduled = set()
        cluster.world.watchers.append(self._check_it_waited)
        self._task = asyncio.create_task(self._tend())

    async def end(self):
        """Call once the faults have ended and the stack has converged. All drift must then be mended."""
        await self._cluster.until(lambda: self._live_id() in self._scheduled, "the schedule")
        self._tamper()
        await self._cluster.until(lambda: not self._tampered(), "a scheduled repair")
        await self._run(CheckJob, every=0)

    async def stop(self):
        self._ended = True
        await self._task

    async def _tend(self):
        rng = self._chaos.rng
        while not self._ended:
            await asyncio.sleep(rng.uniform(0, LEASE))
            if not (stack_id := self._live_id()):
                continue
            if stack_id not in self._scheduled and await self._run(CheckJob, every=2 * LEASE, repair=True):
                self._scheduled.add(stack_id)
            if self._chaos.chances and rng.random() < 0.1:
                self._tamper()
            await self._signal(stack_id)

    async def _signal(self, stack_id):
        """A signal that was acknowledged is never sent again, so the condition times out if one is lost."""
        rows = self._cluster.resources(stack_id)
        for handle in (row for row in rows if row.path == "handle" and row.established):
            for number in range(self._stack.signals):
                if (signal := (stack_id, handle.id, number)) not in self._heard:
                    self._sent.add(number)
                    if await self._run(SignalJob, resource="handle", data={"id": number}):
                        self._heard.add(signal)

    async def _run(self, model, **fields):
        job = model(id=f"tending-{next(self._numbers)}", stack=self._stack.name, **fields)
        self._promises.note_job(job)
        return (await self._cluster.run(job)).status == "completed"

    def _live_id(self):
        return next((key for key, header in self._cluster.headers().items() if not header.gone), None)

    def _tampered(self):
        return [
            item for item in self._cluster.world.objects.values() if item.properties.get("value") == TAMPERED
        ]

    def _tamper(self):
        hosts = [item for item in self._cluster.world.objects.values() if item.path.startswith("web/")]
        if hosts and not self._tampered():
            host = self._chaos.rng.choice(hosts)
            self._chaos.note("tampers with", host.path)
            host.properties = host.properties | {"value": TAMPERED}

    def _check_it_waited(self, task):
        if task.path == "after" and task.verb != "delete":
            enough = len(self._sent) >= task.properties["value"]
            self._chaos.require(enough, "P2", "'after' starts before its condition has had its signals")
