"""One operation being carried out. All of it is in memory, and a new one picks up from the stored state."""

from collections.abc import Iterable

from stackroll.converge.actions import Actions
from stackroll.converge.confined import ConfinedWalk
from stackroll.converge.deploying import OutsideConfigs
from stackroll.converge.heat_hooks import Hooks
from stackroll.converge.nested import Top
from stackroll.converge.node import Deferred, Node
from stackroll.converge.observer import Observer
from stackroll.converge.pools import Pools
from stackroll.converge.reading import Reader
from stackroll.converge.repairs import is_stateful
from stackroll.converge.shedding import Shedding
from stackroll.converge.site import Site, break_deadlock
from stackroll.converge.stack import Stack
from stackroll.converge.state import ROOT, SWEPT, Resource
from stackroll.converge.steps import Agenda, Halt, Step
from stackroll.converge.sweep import Sweep
from stackroll.converge.walk import Walk
from stackroll.template.definition import Definition
from stackroll.template.scope import lineage
from stackroll_schemas.tasks import Verb
from stackroll_workers.resource_type import Catalog


class Run:
    def __init__(
        self,
        stack: Stack,
        actions: Actions,
        catalog: Catalog,
        observer: Observer,
        definition: Definition | None,
        former: dict[int, Definition],
    ) -> None:
        self.stack, self.actions, self.catalog, self.observer = stack, actions, catalog, observer
        self.agenda = Agenda()
        self.reader = Reader(stack, catalog)
        self.hooks = Hooks(stack)
        self.configs = OutsideConfigs()
        self.pools = Pools(self)
        self.shedding = Shedding(self)
        self.pooled_sites: list[Site] = []
        self.confined = ConfinedWalk(self, definition) if definition and stack.header.confined_to else None
        self.top = Top(self.confined or Walk(self, definition)) if definition else None
        self.former = former
        """By number, the revisions that have a pool's target which this one may lack."""
        self.reached = self.top.walk.reached if self.top else set()
        self._sweeps: list[Sweep] = []
        self._last: Step | None = None
        if self.top:
            self.top.wake()

    @property
    def done(self) -> bool:
        return self._last is not None and self._last.done

    def has_work(self, max_running: int) -> bool:
        return bool(self.agenda.ready) and len(self.actions.running) < max_running

    def advance(self, budget: int, max_running: int) -> None:
        """Run up to `budget` steps. Raises Halt."""
        ready, running = self.agenda.ready, self.actions.running
        self.pools.sound_alarms()
        while budget and len(running) < max_running:
            if ready:
                if not (step := ready.popleft()).done:
                    step.run()
                    budget -= 1
            elif not self._find_work():
                return

    def _find_work(self) -> bool:
        if self._last is None and (self.top is None or self.top.done):
            rows = self._for_last_sweep()
            if not self.observer.rehearsing and self.shedding.begin(rows):
                self._last = self.shedding
            else:
                self._last = self.sweep(SWEPT.get(self.stack.operation.action, "delete"), rows)
            return True
        waits = self.actions.waits
        if self.actions.running or self.done or self.configs.missing:
            return False
        if not all(map(waits.is_inherited, waits.pending.values())):
            return False
        if self.agenda.unstall():
            return True
        if (
            self.hooks.waiting
            or self.pools.sleeping
            or any(g.status == "open" for g in self.stack.gates.values())
        ):
            return False
        if any(sweep.break_cycle() for sweep in self._sweeps if not sweep.done):
            return True
        if break_deadlock(self.pooled_sites):
            return True
        raise Halt("the operation can make no progress; this is a bug in stackroll")

    def _for_last_sweep(self) -> list[Resource]:
        """Deleting comes last, so that until all else has succeeded there is something to go back to."""
        resources = [resource for resource in self.stack.resources.values() if resource.id != ROOT]
        action = self.stack.operation.action
        if self.top or action == "DELETE":
            unreached = [resource for resource in resources if resource.id not in self.reached]
            return self.confined.deletable(unreached) if self.confined else unreached
        # Only a retry of the same work may clear a failure. The next update must see any other.
        retried = ("CHECK",) if action == "CHECK" else ("SUSPEND", "RESUME")
        existing = (r for r in resources if r.current and r.established and not r.external)
        return [r for r in existing if not r.broken or (r.action in retried and not r.remembered("marked"))]

    def sweep(self, verb: Verb, resources: Iterable[Resource], later: Iterable[Resource] = ()) -> Sweep:
        begun = Sweep(self, verb, resources, later)
        self._sweeps = [*(sweep for sweep in self._sweeps if not sweep.done), begun]
        return begun

    def passes_hook(self, step: Step, resource: Resource, hook: str) -> bool:
        skipped = self.observer.rehearsing or self.stack.operation.abandon
        return skipped or self.hooks.passes(step, resource, hook, resource.hooks)

    def vouches_for(self, original: Resource, step: Step) -> bool:
        """Check a replaced copy before going back to it. If False, the step runs again and decides anew."""
        checked = (original.operation, original.action) == (self.stack.operation.id, "CHECK")
        if not (checked or original.external):
            self.actions.start(original, "check")
        if original.task:
            self.actions.wait(original, step)
        elif original.finding and not original.drifted:  # It may be sound or gone, and neither is safe.
            raise Halt(f"{original.path}: its replaced copy is needed, and {original.reason}")
        return not original.task

    def vacates(self, server: Resource, node: Node) -> bool:
        """Delete the components on a server that goes early or is wiped. If True, the node runs again."""
        hosted = (row for path in lineage(server.path) for row in self.stack.hosted(path))
        if instances := [row for row in hosted if row.server == server.id]:
            if node.walk.between_batches:
                raise Deferred
            for instance in instances:
                instance.retain = server.retain
                self.stack.touch(instance)
            node.wait_for(self.sweep("delete", instances))
        return bool(instances)

    def discard(self, resource: Resource, *, retained: bool) -> None:
        """Start to take a resource out of the stack and, unless it is to be left, out of the world."""
        operation = self.stack.operation
        adopted = resource.established == 1 and resource.path in self.stack.header.adopted
        retained = retained or (adopted and operation.action == "ROLLBACK")
        if resource.action == "INIT" or retained or resource.external or operation.abandon:
            return self.actions.forget(resource, "left in place")
        server = self.stack.resources.get(resource.server) if resource.server else None
        if server and server.finding and server.finding.kind == "gone":  # No script could reach it.
            return self.actions.forget(resource, "its server is gone")
        if operation.spares_state and is_stateful(self.catalog, resource):
            reason = f"{resource.path} is stateful, and rolling back would delete it"
            raise Halt(
                f"{reason}; to go on, run the rollback with consent (--yes, or allow_destroy)", hold=True
            )
        return self.actions.start(resource, "delete")
