"""One verb over many stored resources, ordered by what each was using. It needs no template.

An id can reach a resource through others that stay, such as a value or a nested template. Those are
steps too, which do nothing but pass the order on.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from stackroll.converge.state import ROOT, Resource
from stackroll.converge.steps import Halt, Step
from stackroll.template.template import COMPONENT
from stackroll_schemas.tasks import Verb

if TYPE_CHECKING:
    from stackroll.converge.run import Run


class Sweep(Step):
    """Users go before what they use, except on `resume`. A container starts first and ends last."""

    def __init__(
        self, owner: Run, verb: Verb, resources: Iterable[Resource], later: Iterable[Resource]
    ) -> None:
        """If it is only a part of the last sweep, `later` has the rest."""
        super().__init__(owner.agenda)
        self.owner, self.verb = owner, verb
        self.chosen = {resource.id: resource for resource in resources}
        self.later = {resource.id: resource for resource in later}
        self.troubled: dict[int, str] = {}
        """For a container, why something in it failed its check."""
        self._first: dict[int, Step] = {}
        self._last: dict[int, Step] = {}
        self._included: list[Resource] = []
        for resource in self.chosen.values():
            self._add(resource)
        for earlier, following, _ in self._orderings():
            following.wait_for(earlier)
        for step in self._first.values():
            step.wake()
        self.wake()

    def run(self) -> None:
        stack, top = self.owner.stack, self.owner.top
        if top and top.done and not (self.owner.confined or self.later):  # Nothing holds an id from before.
            for resource in stack.resources.values():
                if resource.earlier_needs is not None:
                    resource.earlier_needs = None
                    stack.touch(resource)
        self.finish()

    def going(self, key: int) -> Resource | None:
        return self.chosen.get(key) or self.later.get(key)

    def break_cycle(self) -> bool:
        """After a revision that failed half-way, two resources can seem to use each other.

        Each such circle loses its most doubtful link. What merely waits for the circle keeps its order.
        """
        doubts = {(earlier, later): doubt for earlier, later, doubt in self._orderings()}
        steps = (*self._first.values(), *self._last.values())
        blocker = {follower: step for step in steps for follower in step.followers}
        seen: set[Step] = set()
        broken = False
        for step in steps:
            trail: list[Step] = []
            while step in blocker and step not in seen:
                seen.add(step)
                trail.append(step)
                step = blocker[step]
            if step in trail:
                circle = [*trail[trail.index(step) :], step][::-1]
                earlier, later = max(filter(doubts.__contains__, pairwise(circle)), key=doubts.__getitem__)
                later.stop_waiting_for(earlier)
                later.wake()
                broken = True
        return broken

    def _orderings(self) -> Iterator[tuple[Step, Step, tuple[bool, int]]]:
        """Pairs of steps, each with how doubtful it is that the one must precede the other."""
        known = self.owner.stack.resources
        for user in self._included:  # It grows meanwhile.
            for needed in self._uses(user):
                if needed in known:
                    self._add(known[needed])
                    earlier, later = (needed, user.id) if self.verb == "resume" else (user.id, needed)
                    outdated = user.id in self.chosen and needed not in user.needs
                    yield self._last[earlier], self._first[later], (outdated, needed)

    def _uses(self, user: Resource) -> Iterable[int]:
        if self.verb == "check":
            return ()
        if user.id in self.chosen or not self.owner.top:
            return dict.fromkeys(user.uses)
        # A group in mid-rollout: nothing that it uses is going. A component may go with what it uses.
        if user.id not in self.owner.reached and user.type != COMPONENT:
            return ()
        return user.needs if user.earlier_needs is None else user.earlier_needs

    def _add(self, resource: Resource) -> None:
        if resource.id in self._first:
            return
        last = _Act(self, resource) if resource.id in self.chosen else Step(self.agenda)
        first = last
        if resource.kind != "leaf":
            first = _Enter(self, resource) if resource.id in self.chosen else Step(self.agenda)
            last.wait_for(first)
        self._first[resource.id], self._last[resource.id] = first, last
        self._included.append(resource)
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
        if self.resource.action != "INIT":
            if not self._passes("pre-delete"):
                return
            self.sweep.owner.actions.begin(self.resource, self.sweep.verb)
        self.finish()

    def _stops_at(self, hook: str) -> bool:
        """As in Heat, only when the template that has the resource is deleted, and not when it drops it."""
        sweep, resource = self.sweep, self.resource
        if sweep.verb != "delete" or hook not in resource.hooks or not resource.current:
            return False
        return resource.parent in sweep.chosen or sweep.owner.stack.operation.action == "DELETE"

    def _passes(self, hook: str) -> bool:
        return not self._stops_at(hook) or self.sweep.owner.passes_hook(self, self.resource, hook)


class _Act(_Enter):
    __slots__ = ()

    def run(self) -> None:
        run, verb, resource = self.sweep.owner, self.sweep.verb, self.resource
        if resource.task:
            if resource.task.wait and resource.task.verb == verb and not run.stack.operation.abandon:
                run.actions.waits.carry_on(resource)
            return run.actions.wait(resource, self)
        tried = resource.operation == run.stack.operation.id and resource.action == verb.upper()
        if resource.id not in run.stack.resources or (tried and resource.status == "COMPLETE"):
            return self._end()
        if tried and resource.status == "FAILED":
            if verb == "delete" and self._has_lost_its_server():
                run.actions.forget(resource, f"given up with its server: {resource.reason}")
                return self._end()
            if verb != "check":
                raise Halt(f"{resource.path}: {resource.reason}")
            self.sweep.troubled.setdefault(resource.parent, f"{resource.name}: {resource.reason}")
            return self.finish()  # One finding must not hide the others.
        if resource.id in self.sweep.troubled:
            run.stack.report(resource, "CHECK", "FAILED", self.sweep.troubled[resource.id])
            resource.intact = True
        elif verb != "delete":
            run.actions.start(resource, verb)
        elif resource.kind != "leaf" or resource.action == "INIT" or self._passes("pre-delete"):
            run.discard(resource, retained=self._retained(resource))
        else:
            return None
        return self.run()

    def _has_lost_its_server(self) -> bool:
        """A delete script is tried there too, but must not keep a dead server in the stack for ever."""
        resource = self.resource
        server = self.sweep.owner.stack.resources.get(resource.server) if resource.server else None
        return bool(server and (server.broken or resource.remembered("forced")))

    def _end(self) -> None:
        stack = self.sweep.owner.stack
        if self.resource.action == "DELETE" and self._stops_at("post-delete"):
            if self.resource.id not in stack.resources:
                self.resource = stack.add_tombstone(self.resource)
            if not self._passes("post-delete"):
                return
        if self.sweep.verb == "delete" and self.resource.id in stack.resources:
            stack.remove(self.resource)
        self.finish()

    def _retained(self, resource: Resource | None) -> bool:
        """A server that is left in the world keeps its software."""
        if resource and resource.server and self._retained(self.sweep.going(resource.server)):
            return True
        while resource and not resource.retain:
            resource = self.sweep.going(resource.parent)
        return resource is not None
