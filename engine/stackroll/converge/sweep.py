"""One verb over many stored resources, ordered by what each was using. It needs no template."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from stackroll.converge.state import ROOT, Resource
from stackroll.converge.steps import Halt, Step
from stackroll_schemas.tasks import Verb

if TYPE_CHECKING:
    from stackroll.converge.run import Run


class Sweep(Step):
    """Users go before what they use, except on `resume`. A container starts first and ends last."""

    def __init__(self, owner: Run, verb: Verb, resources: Iterable[Resource]) -> None:
        super().__init__(owner.agenda)
        self.owner, self.verb = owner, verb
        self.chosen = {resource.id: resource for resource in resources}
        self._first: dict[int, Step] = {}
        self._last: dict[int, Step] = {}
        known = owner.stack.resources
        for resource in self.chosen.values():
            self._add(resource)
        for user in self._first:
            for needed in known[user].needs if verb != "check" else ():
                if needed in self._first:
                    earlier, later = (needed, user) if verb == "resume" else (user, needed)
                    self._first[later].wait_for(self._last[earlier])
        for step in self._first.values():
            step.wake()
        self.wake()

    def break_cycle(self) -> bool:
        """Revisions that failed half-way can leave copies that seem to use each other. The newest goes."""
        stuck = [resource_id for resource_id, step in self._first.items() if not step.done]
        free = [key for key in stuck if self._parent_is_open(key)]
        if free:
            self._first[max(free)].run()
        return bool(free)

    def _parent_is_open(self, resource_id: int) -> bool:
        resource = self.owner.stack.resources.get(resource_id)
        return not resource or resource.parent not in self._first or self._first[resource.parent].done

    def _add(self, resource: Resource) -> None:
        if resource.id in self._first:
            return
        last = _Act(self, resource) if resource.id in self.chosen else Step(self.agenda)
        first = last
        if resource.kind != "leaf":
            first = _Enter(self, resource) if resource.id in self.chosen else Step(self.agenda)
            last.wait_for(first)
        self._first[resource.id], self._last[resource.id] = first, last
        parent = self.owner.stack.resources.get(resource.parent) if resource.parent != ROOT else None
        if parent:
            self._add(parent)
            first.wait_for(self._first[parent.id])
        (self._last[parent.id] if parent else self).wait_for(last)


class _Enter(Step):
    __slots__ = ("resource", "sweep")

    def __init__(self, sweep: Sweep, resource: Resource) -> None:
        super().__init__(sweep.agenda)
        self.sweep, self.resource = sweep, resource

    def run(self) -> None:
        run, resource = self.sweep.owner, self.resource
        if resource.action != "INIT":
            if self.sweep.verb == "delete" and not run.passes_hook(self, resource, "pre-delete"):
                return
            run.actions.begin(resource, self.sweep.verb)
        self.finish()


class _Act(_Enter):
    __slots__ = ()

    def run(self) -> None:
        run, verb, resource = self.sweep.owner, self.sweep.verb, self.resource
        if resource.task:
            return run.actions.wait(resource, self)
        tried = resource.operation == run.stack.operation.id and resource.action == verb.upper()
        if resource.id not in run.stack.resources or (tried and resource.status == "COMPLETE"):
            return self.finish()
        if tried and resource.status == "FAILED":
            if verb == "check":  # One finding must not hide the others.
                return self.finish()
            raise Halt(f"{resource.path}: {resource.reason}")
        if verb != "delete":
            run.actions.start(resource, verb)
        elif (
            resource.kind != "leaf"
            or resource.action == "INIT"
            or run.passes_hook(self, resource, "pre-delete")
        ):
            run.discard(resource, retained=self._retained(resource))
        else:
            return None
        return self.run()

    def _retained(self, resource: Resource | None) -> bool:
        while resource and not resource.retain:
            resource = self.sweep.chosen.get(resource.parent)
        return resource is not None
