"""What the workers act on. It keeps its own record, and judges each action as it happens."""

import asyncio
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any

from stackroll_workers.resource_type import (
    Done,
    Drift,
    ForcesReplacement,
    Managed,
    PermanentError,
    PropertyModel,
)
from stackroll_workers.software.model import OVER_SSH, Instance, InstanceProperties, Reachable
from tests.simulation.chaos import LEASE
from tests.simulation.loop import current_process

TAMPERED = "tampered"


@dataclass
class Object:
    id: str
    key: str
    stack_id: str
    path: str
    properties: dict
    stale: bool = False
    """A run that had been given up made or changed it last."""


class Properties(PropertyModel):
    value: Any = None
    image: Annotated[Any, ForcesReplacement] = None
    uses: list[Any] = []
    """The ids of the objects that it needs."""
    seconds: float | None = None
    fail: bool = False


class Volume(Managed[Properties]):
    """The world takes the idempotency key, and so never makes it twice."""

    name, Properties, attributes = "Sim::Volume", Properties, {"id": ""}

    async def create(self, ctx, want):
        return await current_process().world.perform(ctx.task, keyed=True)

    async def update(self, ctx, have, want):
        return await self.create(ctx, want)

    async def delete(self, ctx, have):
        await self.create(ctx, have)


class Server(Volume):
    """It looks for its key first and then makes a new id, so two runs at once make two objects."""

    name = "Sim::Server"

    async def create(self, ctx, want):
        return await current_process().world.perform(ctx.task, keyed=False)


class Host(Reachable, Volume):
    """It can have components, and can be checked."""

    name = "Sim::Host"

    @classmethod
    def reach(cls, properties):
        return f"ssh://image-{properties['image']}"

    async def check(self, ctx, have):
        await current_process().world.check(ctx.task)


class Installed(Instance[InstanceProperties]):
    """A component, in place of the type that would log in to its server."""

    name = OVER_SSH
    create, update, delete = Volume.create, Volume.update, Volume.delete


def _uses(properties):
    return properties["uses"] if "uses" in properties else [properties["server"]]


class World:
    def __init__(self, chaos, stored):
        """`stored` gives a task's resource as the store has it, to tell a stale run from a current one."""
        self._chaos, self._stored = chaos, stored
        self.objects: dict[str, Object] = {}
        self.started = []
        """The time, the process and the task of each run."""
        self.watchers = []
        """Each is called with a task that an operation has asked for, before it touches anything."""
        self.busy = set()
        """The keys of the objects that are being changed or deleted."""
        self._runs, self._attempts, self._ids = {}, set(), count(1)

    @property
    def running(self):
        return any(process.alive for process in self._runs.values())

    async def perform(self, task, *, keyed):
        self._runs[run := object()] = current_process()
        try:
            return await self._perform(task, keyed)
        finally:
            del self._runs[run]

    async def _perform(self, task, keyed):
        chaos, attempt = self._chaos, (task.key, task.resource, task.step, task.attempt)
        chaos.note("starts", task.verb, task.stack, task.path, f"#{task.attempt}")
        chaos.require(attempt not in self._attempts, "P3", "one attempt ran twice:", task.verb, task.path)
        self._attempts.add(attempt)
        self.started.append((chaos.now, current_process(), task))
        if self._is_asked_for(task):
            for watch in self.watchers:
                watch(task)
            self._check_order(task)
            self.busy.add(task.key)
        found = self._look_up(task.key) if task.verb == "create" and self._is_current(task) else None
        await asyncio.sleep(self._duration(task))
        await chaos.peril("before an effect", weight=12)  # That is how a run comes to be stale.
        done = self._take_effect(task, task.key if keyed else found)
        if keyed:  # Cut short here, a run cannot say what it made. Only a key finds that again.
            await chaos.peril("after an effect")
            await asyncio.sleep(0.001)
        if task.properties.get("fail") and task.verb != "delete":
            raise PermanentError(f"it rejects the value {task.properties['value']}")
        return done

    async def check(self, task):
        self._chaos.note("checks", task.stack, task.path)
        await asyncio.sleep(self._duration(task))
        await self._chaos.peril("during a check")
        if (found := self.objects.get(task.physical_id)) is None:
            raise Drift.gone()
        if found.properties["value"] != task.properties["value"]:
            raise Drift(found={"value": found.properties["value"]})

    def of(self, stack_id):
        return [item for item in self.objects.values() if item.stack_id == stack_id]

    def _duration(self, task):
        if (seconds := task.properties.get("seconds")) is not None:
            return seconds
        return self._chaos.rng.choice([0.005, 0.005, 0.005, 0.005, 0.005, 0.3, 0.3, 0.7 * LEASE])

    def _look_up(self, key):
        found = [item.id for item in self.objects.values() if item.key == key]
        for spare in found[1:]:
            del self.objects[spare]
        return found[0] if found else None

    def _take_effect(self, task, found):
        stale = not self._is_current(task)
        self._chaos.note("STALE" if stale else "does", task.verb, task.stack, task.path)
        if stale:
            self._chaos.faults["stale run"] += 1
            current_process().spared = True
        self.busy.discard(task.key)
        if task.verb == "delete":
            doomed = [o.id for o in self.objects.values() if o.key == task.key or o.id == task.physical_id]
            for object_id in doomed:
                del self.objects[object_id]
            return None
        if task.verb == "update" and task.physical_id not in self.objects:
            self._chaos.require(stale, "P3", "the object to update is gone:", task.path)
            raise PermanentError("it is gone")
        object_id = task.physical_id or found or f"object-{next(self._ids)}"
        self.objects[object_id] = Object(
            object_id, task.key, task.stack_id, task.path, task.properties, stale
        )
        return Done(object_id, {"id": object_id})

    def _check_order(self, task):
        require = self._chaos.require
        if task.verb != "delete":
            missing = [used for used in _uses(task.properties) if used not in self.objects]
            return require(not missing, "P2", task.verb, task.path, "starts without", missing)
        users = [
            o.path for o in self.objects.values() if task.physical_id in _uses(o.properties) and not o.stale
        ]
        return require(not users, "P2", task.path, "is deleted while it is used by", users)

    def _is_current(self, task):
        resource = self._stored(task)
        running = resource and resource.steps == task.step and resource.task
        return bool(running) and running.attempt == task.attempt

    def _is_asked_for(self, task):
        """Not a stale run, nor the clean-up after one, which alone has a reason while it is in progress."""
        return self._is_current(task) and not self._stored(task).reason
