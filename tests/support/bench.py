"""The pure core on a bench: a clock that tests move, a world of plain objects, and a store of bytes."""

import json
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any

from stackroll.converge.facts import HookTold, JobArrived, WorkerReported
from stackroll.converge.machine import Machine
from stackroll.converge.plan import make_plan
from stackroll.converge.stack import Stack
from stackroll.converge.state import Gate, Header, Resource
from stackroll.limits import Limits
from stackroll.sandbox import sandbox
from stackroll.store.codec import Codec
from stackroll.template.check import check
from stackroll.template.definition import Definition
from stackroll_schemas.jobs import JOB_MODELS, TemplateJob
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.tasks import Lease
from stackroll_schemas.values import reveal
from stackroll_workers.catalog import load_catalog
from stackroll_workers.performing import result_of
from stackroll_workers.resource_type import ForcesReplacement, Managed, PropertyModel
from stackroll_workers.software.model import Reachable

STACK_ID = "5eed5eed-0000-4000-8000-000000000000"
LEASE = 10


class ThingProperties(PropertyModel):
    value: Any = None
    image: Annotated[Any, ForcesReplacement] = None
    holds: Annotated[str | None, ForcesReplacement] = None
    stateful: bool = False
    fail: bool = False


class Thing(Managed[ThingProperties]):
    """The bench plays its worker."""

    name = "Test::Thing"
    Properties = ThingProperties
    attributes = {"value": "", "image": "", "id": ""}

    @classmethod
    def holdings(cls, properties):
        return {properties["holds"]} if properties.get("holds") else set()

    @classmethod
    def is_stateful(cls, properties):
        return properties["stateful"]

    @classmethod
    def foresee(cls, properties):
        return {"value": properties["value"], "image": properties["image"]}

    async def create(self, ctx, want):
        raise NotImplementedError

    async def check(self, ctx, have):
        raise NotImplementedError


class Balancer(Thing):
    """An update of it that fails does no harm, and is tried again."""

    name = "Test::Balancer"
    retried_in_place = True


class Server(Reachable, Thing):
    """It can host components."""

    name = "Test::Server"

    @classmethod
    def reach(cls, properties):
        return f"ssh://{properties.get('value') or properties.get('image')}"  # A new image is a new machine.

    @classmethod
    def wipes(cls, new, changed):
        return "value" in changed


CATALOG = {**load_catalog(), Thing.name: Thing, Balancer.name: Balancer, Server.name: Server}


@dataclass
class Object:
    path: str
    properties: dict


class Bench:
    def __init__(self, limits=None):
        self.now, self.limits = 1_000_000.0, limits or Limits()
        self.world: dict[str, Object] = {}
        self.log: list[str] = []
        """What was done to the world, as "create web/0"."""
        self.queued = []
        self.running = []
        self.events, self.replies, self.gates, self.directives = [], {}, {}, []
        self._codec, self._numbers = Codec(Keyring(Keyring.new_key())), count(1)
        self._sources, self._rows, self._gate_rows = {}, {}, {}
        self._header = self._codec.pack(Header(created_at=self.now))
        self.crash()

    @property
    def stack(self):
        return self.machine.stack

    @property
    def status(self):
        return f"{self.stack.operation.action}_{self.stack.operation.status}"

    @property
    def outputs(self):
        return reveal(self.stack.root.attributes)

    @property
    def open_gates(self):
        return [gate for gate in self.stack.gates.values() if gate.status == "open"]

    def objects(self, name="value"):
        """A property of each object in the world, by path. It fails if a path has two."""
        found = {item.path: item.properties.get(name) for item in self.world.values()}
        assert len(found) == len(self.world), sorted(item.path for item in self.world.values())
        return found

    def job(self, action, **fields):
        return JOB_MODELS[action](action=action, id=f"job-{next(self._numbers)}", stack="app", **fields)

    def submit(self, action, **fields):
        """Give the core a job, and run no task. Returns its id, the key of `replies`."""
        arrived = self._arrive(action, fields)
        self._turn(arrived)
        return arrived.job.id

    def do(self, action, **fields):
        """Submit a job, run until nothing is left to do, and give the job's latest reply."""
        self.log.clear()
        job = self.submit(action, **fields)
        self.settle()
        return self.replies[job]

    def start(self, template, **fields):
        return self.submit("apply", template=template, **{"allow_destroy": True} | fields)

    def apply(self, template, **fields):
        return self.do("apply", template=template, **{"allow_destroy": True} | fields)

    def plan(self, template, **fields):
        return make_plan(
            self.stack, self._arrive("plan", {"template": template} | fields), CATALOG, self.limits
        )

    def answer(self, verdict, gate=None, **fields):
        job = self.submit("verdict", gate=(gate or self.open_gates[0]).id, verdict=verdict, **fields)
        self.settle()
        return self.replies[job]

    def approve_all(self):
        while self.open_gates:
            self.answer("approve")

    def claim(self, task=None):
        """A worker asks to start a queued task. True if it may."""
        task = task or self.queued[0]
        self.queued.remove(task)
        run = f"run-{next(self._numbers)}"
        lease = Lease(
            **task.model_dump(include={"stack_id", "resource", "step", "attempt"}), run=run, claim=True
        )
        self._turn(WorkerReported("worker", "host", [], [lease]))
        if granted := any(run in directive.granted for directive in self.directives):
            self.running.append((task, run))
        self.directives.clear()
        return granted

    def claim_all(self):
        while self.queued:
            self.claim()

    def finish(self, path=None, *, fail=False):
        """The running task at a path, or else the oldest, acts on the world and reports."""
        entry = next(entry for entry in self.running if path in (None, entry[0].path))
        self.running.remove(entry)
        result = self._act(entry[0], fail)
        result.run = entry[1]
        self.report(result)
        return result

    def report(self, result):
        self._turn(WorkerReported("worker", "host", [result], []))

    def settle(self):
        while self.queued or self.running:
            self.claim() if self.queued else self.finish()

    def wait(self, seconds):
        self.now += seconds
        self._turn()

    def crash(self):
        """Lose all that is in memory and in the queues. Running tasks go on."""
        unpack = self._codec.unpack
        resources = [unpack(Resource, row) for _, row in sorted(self._rows.items())]
        gates = [gate for row in self._gate_rows.values() if not (gate := unpack(Gate, row)).finished]
        stack = Stack(
            STACK_ID, "default", "app", unpack(Header, self._header), resources, gates, len(self.events)
        )
        self.machine, self.queued = Machine(stack, CATALOG, self.limits, LEASE), []
        self.machine.take_over(self.now, workers_survive=True)
        self._turn()

    def check_store(self):
        """What is stored must be what is in memory, or a crash would lose something."""
        unpack = self._codec.unpack
        assert unpack(Header, self._header) == self.stack.header
        stored = {key: repr(unpack(Resource, row)) for key, row in self._rows.items() if key}
        assert stored == {key: repr(resource) for key, resource in self.stack.resources.items() if key}

    def _arrive(self, action, fields):
        if "files" in fields:
            fields["files"] = {
                n: f if isinstance(f, str) else json.dumps(f) for n, f in fields["files"].items()
            }
        job = self.job(action, **fields)
        if isinstance(job, TemplateJob):
            definition = Definition(job.source, CATALOG, self.limits, sandbox=sandbox)
            check(definition)
            definition.problems.refuse_on_errors()
            return JobArrived(job, "tester", definition, str(hash(job.source.model_dump_json())))
        revision = self.machine.revision_for(job)
        return JobArrived(job, "tester", self._definition(revision) if revision else None)

    def _definition(self, revision):
        return Definition(self._sources[revision], CATALOG, self.limits, sandbox=sandbox)

    def _turn(self, *facts):
        machine, facts = self.machine, list(facts)
        while True:
            while facts:
                machine.handle(facts.pop(0), self.now)
            if revision := machine.missing_revision:
                machine.provide(revision, self._definition(revision))
            machine.advance(self.now)
            changes = machine.take_changes()
            self._commit(changes)
            facts = [
                HookTold(gate.id) for gate in changes.gates.values() if gate.outcome and not gate.finished
            ]
            if not facts and (machine.wake_at is None or machine.wake_at > self.now):
                return

    def _commit(self, changes):
        pack = self._codec.pack
        self._header = pack(self.stack.header) if changes.header else self._header
        self._rows |= {key: pack(resource) for key, resource in changes.resources.items()}
        for key in changes.removed:
            self._rows.pop(key, None)
        self._gate_rows |= {key: pack(gate) for key, gate in changes.gates.items()}
        self._sources |= {revision.number: revision.source for revision in changes.revisions}
        self.gates |= changes.gates
        self.events += changes.events
        self.replies |= {reply.id: reply for reply in changes.replies}
        self.queued += changes.tasks
        self.directives += changes.directives.values()

    def _check(self, task):
        if not (item := self.world.get(task.key) or self.world.get(task.physical_id)):
            return result_of(task, "failed", reason="it does not exist", drift="gone")
        if found := {
            name: value for name, value in item.properties.items() if task.properties[name] != value
        }:
            return result_of(task, "failed", reason="it differs", drift="changed", found=found)
        return result_of(task, "succeeded")

    def _act(self, task, fail):
        self.log.append(f"{task.verb} {task.path}")
        if fail or (task.properties.get("fail") and task.verb in ("create", "update")):
            return result_of(task, "failed", reason="it was told to fail")
        if task.verb == "check":
            return self._check(task)
        if task.verb == "delete":
            self.world.pop(task.key, None)
        if task.verb not in ("create", "update"):
            return result_of(task, "succeeded")
        self.world[task.key] = Object(task.path, task.properties)
        kind = CATALOG[task.type]
        made_up = dict.fromkeys(kind.attributes or (), f"made-{task.key}")
        for name in task.properties["outputs"] if "connect" in task.properties else ():  # A component.
            made_up[name] = f"{task.properties['config']} on {task.properties['server']}"
        return result_of(
            task, "succeeded", physical_id=task.key, attributes=made_up | kind.foresee(task.properties)
        )
