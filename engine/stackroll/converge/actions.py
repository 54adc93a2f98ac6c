"""Actions on resources: starting them, their leases, and their results."""

from dataclasses import replace
from typing import Any

from stackroll.converge import errands, findings, lost_runs
from stackroll.converge.leases import Leases
from stackroll.converge.ledger import Ledger
from stackroll.converge.mending import mend
from stackroll.converge.stack import Stack
from stackroll.converge.state import Finding, Resource, Running
from stackroll.converge.steps import Step
from stackroll.converge.tasks import task_for
from stackroll.converge.waits import Waits
from stackroll_schemas.base import Action
from stackroll_schemas.tasks import Lease, Result, TaskRef, Verb
from stackroll_schemas.values import Value, reveal
from stackroll_workers.guests.errands import Outcome
from stackroll_workers.resource_type import Catalog, Computed, Managed

MAX_LOSSES = 5
"""A task that takes down this many workers is not given to another."""

_ACTION_OF: dict[Verb, Action] = {
    "create": "CREATE",
    "update": "UPDATE",
    "delete": "DELETE",
    "suspend": "SUSPEND",
    "resume": "RESUME",
    "check": "CHECK",
}


class Actions:
    """Outlives operations: a newer request lets running actions finish."""

    def __init__(self, stack: Stack, catalog: Catalog, lease: float, ledger: Ledger | None = None) -> None:
        self._stack, self._catalog = stack, catalog
        self.running = {key: row for key, row in stack.resources.items() if row.task and not row.task.wait}
        """The actions that are with the workers."""
        self._waiting: dict[int, list[Step]] = {}
        self._leases = Leases(lease)
        self.ledger = ledger or Ledger(stack, catalog)
        self.waits = Waits(stack, catalog, self.ledger.objects, self._conclude)
        self.looking = {
            key: row
            for key, row in (self.running | self.waits.pending).items()
            if row.task and row.task.scheduled
        }
        """The actions that a scheduled check has out, with workers or with agents."""

    @property
    def next_expiry(self) -> float | None:
        return self._leases.next_check if self.running else None

    def take_over(self, workers_survive: bool, *, overdue: bool = False) -> None:
        """Pick up the actions that another coordinator left running."""
        self._leases.note_movement(self._stack.now)
        lost_runs.forget_old(self._stack)
        for resource in list(self.running.values()):
            assert resource.task
            if not resource.task.held:
                self._send(resource)
            elif workers_survive:
                self._leases.inherit(resource.id, self._stack.now, overdue=overdue)
            else:
                self._retry(resource)

    def start(self, resource: Resource, verb: Verb, properties: dict[str, Value] | None = None) -> None:
        """`properties` are the new ones of an update. The action may be over when this returns."""
        stack, kind = self._stack, self._catalog.get(resource.type) if resource.kind == "leaf" else None
        needs_worker = resource.kind == "leaf" and not (kind and issubclass(kind, Computed))
        if verb == "delete" and (
            (resource.intact and not resource.established) or self.ledger.objects.is_shared(resource)
        ):
            needs_worker = False
        deadline = stack.operation.deadline(stack.now)
        before = (resource.action, resource.status)
        resource.task = Running(verb, deadline, before, properties, intact=resource.intact)
        self.begin(resource, verb)
        if kind and verb == "create":
            self.ledger.introduce(resource, kind)
        if needs_worker and kind and kind.awaits_signals:
            self._await(resource)
        elif needs_worker:
            self._dispatch(resource)
        elif kind and issubclass(kind, Computed) and verb in ("create", "update"):
            attributes = self.ledger.computed_for(resource, kind)
            self._succeed(resource, resource.physical_id or self.ledger.new_id(resource), attributes)
        else:
            self._succeed(resource, None, None)

    def look(self, resource: Resource, deadline: float) -> None:
        """Start a check that leaves the resource's status alone. An agent's has a deadline of its own."""
        task = resource.task = Running("check", deadline, (resource.action, resource.status), scheduled=True)
        self.looking[resource.id] = resource
        self._stack.touch(resource)
        if self._catalog[resource.type].awaits_signals:
            self._await(resource)
        else:
            self._dispatch(resource)
        if task.wait and task.wait.until:
            task.deadline = task.wait.until

    def stop_looking(self) -> list[Resource]:
        stopped = list(self.looking.values())
        for resource in stopped:
            errands.call_off(resource)
            self._end(resource)
            self._stack.touch(resource)
            self._mend(resource.id)
        return stopped

    def give_up_overdue_looks(self) -> None:
        for resource in [r for r in self.looking.values() if r.task and r.task.deadline <= self._stack.now]:
            self._fail(resource, f"no worker for {resource.type} answered in time")
            self._mend(resource.id)

    def begin(self, resource: Resource, verb: Verb) -> None:
        """Show the action as in progress, unless it is already."""
        begun = (self._stack.operation.id, _ACTION_OF[verb], "IN_PROGRESS")
        if (resource.operation, resource.action, resource.status) != begun:
            resource.operation = self._stack.operation.id
            self._stack.report(resource, _ACTION_OF[verb], "IN_PROGRESS")

    def forget(self, resource: Resource, reason: str) -> None:
        """Take a resource out of the stack, and leave its object alone."""
        if resource.action != "INIT":
            resource.operation = self._stack.operation.id
            self._stack.report(resource, "DELETE", "COMPLETE", reason)
        lost_runs.forget(self._stack, resource.id)
        self.ledger.remove(resource)

    def wait(self, resource: Resource, step: Step) -> None:
        """Run the step again when the resource's action ends. An older request's wait ends at once."""
        self._waiting.setdefault(resource.id, []).append(step)
        if self.waits.is_inherited(resource):
            self.waits.give_up(resource, "superseded by a newer request")

    def drop_waiting(self) -> None:
        self._waiting.clear()

    def withdraw(self, why: str, *, harmless_too: bool) -> None:
        """End the actions that provably have not begun, and those that only wait."""
        for resource in self.waits.checks():
            errands.call_off(resource)
            self._withdraw(resource, why)
        for resource in list(self.running.values()):
            task, kind = resource.task, self._managed(resource)
            assert task
            claimed = kind is None or kind.claimed
            if (
                (claimed and not task.hosts)
                or (kind and kind.interruptible)
                or task.verb == "check"
                or (harmless_too and not claimed)
            ):
                self._withdraw(resource, why)

    def on_lease(self, lease: Lease, worker: str, host: str) -> None:
        resource = self._awaiting(lease)
        task = resource and resource.task
        if not resource or not task or task.attempt != lease.attempt or task.claim not in (None, lease.run):
            self._stack.changes.directive(worker).revoked.append(lease.run)
            return
        if not task.held or (lease.claim and not task.claim):
            task.held = True
            self._leases.note_movement(self._stack.now)
            if lease.claim:
                task.claim, task.hosts = lease.run, (*task.hosts, host)
            self._stack.touch(resource)
        if lease.claim:  # Said again on each renewal, in case it was lost.
            self._stack.changes.directive(worker).granted.append(lease.run)
        self._leases.extend(resource.id, self._stack.now)

    def on_result(self, result: Result, worker: str, host: str) -> None:
        """Repeated and late reports are routine."""
        if resource := self._awaiting(result):
            self._take_result(resource, result, worker)
        if result.resource in self._stack.header.lost_runs:
            lost_runs.note_report(self._stack, result, host)
            self._mend(result.resource)

    def expire_leases(self) -> None:
        for resource_id in self._leases.expired(self._stack.now):
            resource = self.running[resource_id]
            assert resource.task
            # Only its own machine could undo a local action, and there the local types fence stale runs out.
            if (kind := self._managed(resource)) and not kind.local:
                lost_runs.remember(self._stack, resource)
            resource.task.losses += 1
            self._stack.changes.expired_leases += 1
            if resource.task.losses < MAX_LOSSES:
                self._retry(resource)
            else:
                self._fail(resource, f"{MAX_LOSSES} workers in turn were lost while they ran it")
                self._mend(resource_id)
        if self.running and self._leases.stalled(self._stack.now):
            for resource in [r for r in self.running.values() if r.task and not r.task.held]:
                self._send(resource)

    def renew_leases(self) -> None:
        """In a time in which no renewal could have reached us."""
        self._leases.postpone(self._stack.now)

    def _await(self, resource: Resource) -> None:
        if not self.waits.begin(resource):
            self._dispatch(resource)

    def _conclude(self, resource: Resource, outcome: Outcome) -> None:
        if outcome.failure:
            outcome = replace(outcome, failure=self._masked(resource, outcome.failure))
        if outcome.failure and outcome.found is not None:
            return self._checked(resource, Finding("changed", outcome.failure, outcome.found))
        physical_id = reveal(resource.physical_id) or self.ledger.new_id(resource)
        if outcome.attributes:
            self.ledger.add_attributes(resource, outcome.attributes)
        if outcome.failure:
            return self._fail(resource, outcome.failure, physical_id)
        return self._succeed(resource, physical_id, outcome.attributes)

    def _dispatch(self, resource: Resource) -> None:
        resource.steps += 1
        self.running[resource.id] = resource
        self._leases.note_movement(self._stack.now)
        self._send(resource)

    def _send(self, resource: Resource) -> None:
        self._stack.changes.tasks.append(task_for(self._stack, resource))

    def _retry(self, resource: Resource) -> None:
        stack, task = self._stack, resource.task
        assert task
        task.attempt, task.held, task.claim = task.attempt + 1, False, None
        if stack.header.running:
            task.deadline = max(task.deadline, stack.operation.deadline(stack.now))
        self._leases.end(resource.id)
        self._leases.note_movement(stack.now)
        stack.touch(resource)
        self._send(resource)

    def _withdraw(self, resource: Resource, why: str) -> None:
        task = self._end(resource)
        self._stack.report(resource, resource.action, "FAILED", f"withdrawn: {why}")
        (resource.action, resource.status), resource.intact = task.before, task.intact
        resource.reason = resource.reason if resource.status == "FAILED" else ""
        if resource.finding and resource.failed_its_check:
            resource.reason = resource.finding.reason
        if resource.action == "INIT" and self._stack.former(resource.path):
            self.ledger.remove(resource)
        self._mend(resource.id)

    def _take_result(self, resource: Resource, result: Result, worker: str) -> None:
        task = resource.task
        assert task
        outrun = task.attempt != result.attempt and (result.outcome != "succeeded" or len(task.hosts) > 1)
        if outrun or task.claim not in (None, result.run):
            return None  # Another run has been allowed to start, and its word will count.
        if result.outcome == "returned":
            return self._retry(resource)
        if task.hosts:
            self._stack.changes.directive(worker).settled.append(result.run)
        self._leases.note_movement(self._stack.now)
        if resource.guest_run and result.attributes:
            outcome = errands.from_worker(resource, self._catalog[resource.type], result.attributes)
            if result.outcome == "succeeded":
                return self._conclude(resource, outcome)
            result = result.model_copy(update={"attributes": outcome.attributes})
        if result.outcome == "succeeded":
            if task.verb == "create" and task.hosts and (kind := self._managed(resource)) and kind.local:
                resource.remember(made_on=task.hosts[-1])
            return self._succeed(resource, result.physical_id, result.attributes)
        result = result.model_copy(update={"reason": self._masked(resource, result.reason)})
        if result.attributes:
            self.ledger.add_attributes(resource, result.attributes)
        if task.verb == "check":
            return self._checked(resource, findings.finding_in(self._stack, resource, result))
        if result.drift:
            resource.finding = findings.finding_in(self._stack, resource, result)
        return self._fail(resource, result.reason, result.physical_id)

    def _masked(self, resource: Resource, reason: str) -> str:
        return self._stack.secrets.masker_for(resource).mask(reason)

    def _mend(self, resource_id: int) -> None:
        """Undo what lost runs may have done, now that they have reported and the resource is at rest."""
        stack = self._stack
        while resource_id not in self.running and (run := lost_runs.take_reported(stack, resource_id)):
            if resource := mend(stack, self._catalog, self.ledger, resource_id, run):
                self._dispatch(resource)

    def _awaiting(self, ref: TaskRef) -> Resource | None:
        resource = self.running.get(ref.resource)
        return resource if resource and resource.steps == ref.step else None

    def _succeed(self, resource: Resource, physical_id: Value, attributes: Value) -> None:
        if resource.task and resource.task.verb == "check":
            return self._checked(resource, None)
        task = self._end(resource)
        if task.properties is not None:
            resource.properties = task.properties
        if task.verb in ("create", "update"):
            resource.finding = None
            self.ledger.identify(resource, physical_id)
            resource.attributes = self.ledger.concealed(resource, attributes)
        self._stack.report(resource, resource.action, "COMPLETE")
        return self.ledger.remove(resource) if task.verb == "delete" else None

    def _fail(self, resource: Resource, reason: str, physical_id: str | None = None) -> None:
        if resource.task and resource.task.verb == "check":
            return self._checked(resource, findings.unchecked(reason))
        for step in self._waiting.pop(resource.id, ()):
            step.agenda.hurry(step)
        self._end(resource)
        if physical_id:
            self.ledger.identify(resource, physical_id)
        return self._stack.report(resource, resource.action, "FAILED", reason)

    def _checked(self, resource: Resource, finding: Finding | None) -> None:
        record = findings.note if self._end(resource).scheduled else findings.report
        record(self._stack, resource, finding)

    def _end(self, resource: Resource) -> Running:
        task, resource.task = resource.task, None
        assert task
        if task.wait:
            self.waits.end(resource, task.wait)
        if task.wait or self.running.pop(resource.id, None):
            self._leases.end(resource.id)
            self.looking.pop(resource.id, None)
            for step in self._waiting.pop(resource.id, ()):
                step.wake()
        return task

    def _managed(self, resource: Resource) -> type[Managed[Any]] | None:
        kind = self._catalog.get(resource.type)
        return kind if kind and issubclass(kind, Managed) else None
