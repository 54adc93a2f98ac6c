"""Actions that wait for a signal. Each is only a row, so it holds no worker and survives a coordinator.

They are apart from the actions that workers run, and so leave room for the servers that will answer them.
"""

import heapq
from collections.abc import Callable
from typing import Any

from stackroll.converge import conditions, errands
from stackroll.converge.addresses import Token
from stackroll.converge.objects import Objects
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource, Wait, split_id
from stackroll.errors import Refused
from stackroll_schemas.values import reveal
from stackroll_workers.guests.errands import Outcome, RunByAgent
from stackroll_workers.guests.wait_conditions import Handle
from stackroll_workers.resource_type import Catalog


class Waits:
    def __init__(
        self, stack: Stack, catalog: Catalog, objects: Objects, conclude: Callable[[Resource, Outcome], None]
    ) -> None:
        self._stack, self._catalog, self._objects, self._conclude = stack, catalog, objects, conclude
        self.pending: dict[int, Resource] = {}
        self._by_handle: dict[int, dict[int, Resource]] = {}
        self._deadlines: list[tuple[float, int]] = []  # A heap, with those of ended waits left in it.
        for resource in stack.resources.values():
            if resource.task and resource.task.wait:
                self._add(resource)

    @property
    def next_deadline(self) -> float | None:
        return self._deadlines[0][0] if self._deadlines and self.pending else None

    def begin(self, resource: Resource) -> bool:
        """False if the action is for a worker after all."""
        assert resource.task
        kind = self._catalog[resource.type]
        if issubclass(kind, RunByAgent):
            step = errands.begin(self._stack, resource, kind, self._server_of(resource))
        else:
            step = conditions.begin(self._stack, resource, self.handle_of(resource))
        if isinstance(step, Wait):
            resource.task.wait = step
            self._add(resource)
        elif step:
            self._conclude(resource, step)
        return step is not None

    def _add(self, resource: Resource) -> None:
        wait = _wait_of(resource)
        self.pending[resource.id] = resource
        if wait.handle:
            self._by_handle.setdefault(wait.handle, {})[resource.id] = resource
        if wait.until:
            heapq.heappush(self._deadlines, (wait.until, resource.id))

    def end(self, resource: Resource, wait: Wait) -> None:
        del self.pending[resource.id]
        if wait.handle:
            del self._by_handle[wait.handle][resource.id]

    def takes_signals(self, resource: Resource) -> bool:
        kind = self._catalog.get(resource.type, object)
        return issubclass(kind, RunByAgent) or (issubclass(kind, Handle) and bool(resource.established))

    def signal(self, resource: Resource, data: dict[str, Any], run: str | None, max_bytes: int) -> None:
        """As in Heat, one for a run that does not wait is ignored: agents repeat theirs."""
        stack, kind = self._stack, self._catalog[resource.type]
        if issubclass(kind, Handle):
            if run:  # It came by the signed URL, and not from a member.
                conditions.require_open(stack)
            conditions.collect(stack, resource, kind, data, max_bytes)
            for condition in list(self._by_handle.get(resource.id, {}).values()):
                if outcome := conditions.look(stack, condition, resource):
                    self._conclude(condition, outcome)
        elif issubclass(kind, RunByAgent) and resource.id in self.pending and resource.guest_run:
            if run in (None, errands.run_id(stack.key(resource), resource.guest_run)):
                self._conclude(resource, errands.take_signal(stack, resource, kind, data))

    def expire(self) -> None:
        while self._deadlines and self._deadlines[0][0] <= self._stack.now:
            until, resource_id = heapq.heappop(self._deadlines)
            if (resource := self.pending.get(resource_id)) and _wait_of(resource).until == until:
                self.give_up(resource, "timed out")

    def checks(self) -> list[Resource]:
        return [row for row in self.pending.values() if row.task and row.task.verb == "check"]

    def is_inherited(self, resource: Resource) -> bool:
        return resource.id in self.pending and resource.operation != self._stack.operation.id

    def carry_on(self, resource: Resource) -> None:
        """The running operation wants what an earlier one is waiting for, so that is not run twice."""
        resource.operation = self._stack.operation.id
        self._stack.touch(resource)

    def give_up(self, resource: Resource, why: str) -> None:
        wait, addresses = _wait_of(resource), self._stack.addresses
        if handle := self._stack.resources.get(wait.handle or -1):
            detail = f" ({conditions.progress(resource, handle)})"
        else:
            detail = f", which must reach {addresses.base}" if addresses else ""
        errands.call_off(resource)
        self._conclude(resource, Outcome({}, f"{why}, waiting for a signal from {wait.source}{detail}"))

    def give_up_all(self, why: str, chosen: Callable[[Resource], object] = lambda resource: True) -> None:
        for resource in list(filter(chosen, self.pending.values())):
            self.give_up(resource, why)

    def _server_of(self, resource: Resource) -> Resource | None:
        return self._objects.find(reveal(resource.aimed_at["server"]))

    def handle_of(self, condition: Resource) -> Resource | None:
        """By its id or, for a handle whose reference is that, its URL."""
        named = reveal(condition.aimed_at["handle"])
        token = Token.parse(named.rpartition("/")[2])
        found = self._objects.find(named)
        if token and split_id(token.owner)[0] == self._stack.id:
            found = self._stack.resources.get(split_id(token.owner)[1])
        kind = found and self._catalog.get(found.type)
        return found if kind and issubclass(kind, Handle) else None


def signal_too_large(limit: int) -> Refused:
    return Refused(f"the signal is past the limit max_attribute_bytes ({limit})", "too_large")


def _wait_of(resource: Resource) -> Wait:
    wait = resource.task and resource.task.wait
    assert wait
    return wait
