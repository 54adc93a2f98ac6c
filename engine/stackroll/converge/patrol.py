"""Scheduled checks. One is no operation: it changes no status, and gives way to every job.

Only the time at which the next is due is stored, and that moves on when one has ended. So a check
that a crash or an operation has cut short is still due, and begins again.
"""

from collections import deque

from stackroll.converge import findings, repairs
from stackroll.converge.operations import Operations
from stackroll.converge.state import Checks, Resource
from stackroll_schemas.values import reveal
from stackroll_workers.guests.errands import RunByAgent
from stackroll_workers.resource_type import Managed

AT_ONCE = 16
"""So that a large stack's checks never fill the queues that other stacks' tasks wait in."""
WITH_AGENTS_AT_ONCE = 256
"""Those wait in no queue, and each takes as long as its agent's next poll."""
PATIENCE_SECONDS = 300


class Patrol:
    def __init__(self, operations: Operations) -> None:
        self._operations, self._stack, self._actions = operations, operations.stack, operations.actions
        self._ahead: deque[Resource] | None = None

    def set_out(self) -> None:
        stack, header = self._stack, self._stack.header
        checks, busy = header.checks, self._ahead is not None or header.running
        if busy or not checks or checks.due_at is None or checks.due_at > stack.now:
            return
        if header.suspended or stack.operation.action == "DELETE":  # Nothing is meant to be as it was.
            self._put_off(checks)
        else:
            self._ahead = deque(stack.current.values())

    def give_way(self) -> None:
        """Before each job. If that begins no operation, the check goes on."""
        stopped = self._actions.stop_looking()
        if self._ahead is not None:
            self._ahead.extendleft(stopped)

    def advance(self) -> None:
        stack, actions, checks = self._stack, self._actions, self._stack.header.checks
        if actions.looking:
            actions.give_up_overdue_looks()
        if self._ahead is None:
            return
        if stack.header.running or not checks or not checks.every:
            self._ahead = None
            return
        while self._ahead and self._has_room():
            if self._is_checked(resource := self._ahead.popleft()):
                actions.look(resource, stack.now + PATIENCE_SECONDS)
        if not actions.looking:
            self._ahead, checks.checked_at = None, stack.now
            findings.count(stack)
            self._put_off(checks)
            if checks.repair and checks.drifted:
                self._repair()

    def _has_room(self) -> bool:
        with_agents = len(self._actions.waits.pending)  # No operation is running, so none is another's.
        return len(self._actions.looking) - with_agents < AT_ONCE and with_agents < WITH_AGENTS_AT_ONCE

    def _has_check(self, resource: Resource) -> bool:
        kind = self._operations.catalog.get(resource.type)
        if kind and issubclass(kind, RunByAgent):
            # A finding must not outlast the script that made it.
            return bool(resource.finding) or kind.runs_on("check", reveal(resource.properties))
        return bool(kind and issubclass(kind, Managed) and kind.check is not Managed.check)

    def _is_checked(self, resource: Resource) -> bool:
        at_rest = resource.id in self._stack.resources and not resource.task
        sound = not resource.broken or resource.failed_its_check
        return bool(at_rest and sound and resource.established and not resource.external) and self._has_check(
            resource
        )

    def _put_off(self, checks: Checks) -> None:
        checks.due_at, self._stack.changes.header = self._stack.now + (checks.every or 0), True

    def _repair(self) -> None:
        """Whatever a person has to decide is left to one: a pause, a failed update or repair, lost state."""
        stack, header = self._stack, self._stack.header
        if header.paused or header.unfinished or repairs.hindrance(header) or header.confined_to:
            return
        needy = repairs.in_need(stack)
        if not repairs.at_risk(self._operations.catalog, needy):
            for resource in needy:
                if resource.drifted and not resource.failed_its_check:
                    findings.report(stack, resource, resource.finding)
            self._operations.repair([], consent=False)
