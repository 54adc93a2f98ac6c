"""Actions on resources: starting them, their leases, and their results."""

from typing import Any

from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource, Running
from stackroll.converge.steps import Step
from stackroll_schemas.base import Action
from stackroll_schemas.tasks import Lease, Result, Task, TaskRef, Verb
from stackroll_schemas.values import HAS_SECRET, Secret, Value, conceal, marks, reveal, secret_texts
from stackroll_workers.resource_type import Catalog, Computed, Managed, ResourceType

MAX_LOSSES = 5
"""A task that takes down this many workers is not given to another."""

_OVERDUE_SHARE = 0.4
"""Of a lease. When a stack has had no owner for a whole one, its living workers' renewals are waiting."""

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

    def __init__(self, stack: Stack, catalog: Catalog, lease: float) -> None:
        self._stack, self._catalog, self._lease = stack, catalog, lease
        self.running = {resource.id: resource for resource in stack.resources.values() if resource.task}
        self._waiting: dict[int, list[Step]] = {}
        self._expiries: dict[int, float] = {}  # In order of time, as every lease is equally long.
        self._owners: dict[tuple[str, str], list[Resource]] = {}
        for resource in stack.resources.values():
            self._note_object(resource)

    @property
    def next_expiry(self) -> float | None:
        return next(iter(self._expiries.values()), None)

    def take_over(self, workers_survive: bool, *, overdue: bool = False) -> None:
        """Pick up the actions that another coordinator left running."""
        for resource in list(self.running.values()):
            assert resource.task
            if not resource.task.held:
                self._send(resource)
            elif workers_survive:
                self._expiries[resource.id] = self._stack.now + self._lease * (
                    _OVERDUE_SHARE if overdue else 1
                )
            else:
                self._retry(resource)

    def start(self, resource: Resource, verb: Verb, properties: dict[str, Value] | None = None) -> None:
        """`properties` are the new ones of an update. The action may be over when this returns."""
        stack, kind = self._stack, self._catalog.get(resource.type) if resource.kind == "leaf" else None
        needs_worker = resource.kind == "leaf" and not (kind and issubclass(kind, Computed))
        if verb == "delete" and ((resource.intact and not resource.established) or self._is_shared(resource)):
            needs_worker = False
        deadline = stack.operation.deadline(stack.now)
        resource.task = Running(verb, deadline, (resource.action, resource.status), properties)
        self.begin(resource, verb)
        if needs_worker:
            resource.steps += 1
            self.running[resource.id] = resource
            self._send(resource)
        elif kind and issubclass(kind, Computed) and verb in ("create", "update"):
            attributes = self._compute(kind, resource.properties if properties is None else properties)
            self._succeed(resource, resource.physical_id or self._new_id(resource), attributes)
        else:
            self._succeed(resource, None, None)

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
        self._remove(resource)

    def take_on(self, resource: Resource, action: Action, physical_id: Value, attributes: Value) -> None:
        """Record an object that exists already."""
        resource.operation, resource.physical_id = self._stack.operation.id, physical_id
        resource.attributes = self._concealed(resource, attributes)
        self._note_object(resource)
        self._stack.report(resource, action, "COMPLETE")

    def wait(self, resource: Resource, step: Step) -> None:
        """Run the step again when the resource's action ends."""
        self._waiting.setdefault(resource.id, []).append(step)

    def drop_waiting(self) -> None:
        self._waiting.clear()

    def withdraw(self, why: str, *, harmless_too: bool) -> None:
        """End the actions that provably have not begun, and those that only wait."""
        for resource in list(self.running.values()):
            task, kind = resource.task, self._managed(resource)
            assert task
            claimed = kind is None or kind.claimed
            if (
                (claimed and not task.hosts)
                or (kind and kind.interruptible)
                or (harmless_too and not claimed)
            ):
                self._end(resource)
                self._stack.report(resource, resource.action, "FAILED", f"withdrawn: {why}")
                resource.action, resource.status = task.before
                resource.reason = resource.reason if resource.status == "FAILED" else ""
                if resource.action == "INIT" and self._stack.former(resource.path):
                    self._remove(resource)

    def on_lease(self, lease: Lease, worker: str, host: str) -> None:
        resource = self._awaiting(lease)
        task = resource and resource.task
        if not resource or not task or task.attempt != lease.attempt or task.claim not in (None, lease.run):
            self._stack.changes.directive(worker).revoked.append(lease.run)
            return
        if not task.held or (lease.claim and not task.claim):
            task.held = True
            if lease.claim:
                task.claim, task.hosts = lease.run, (*task.hosts, host)
            self._stack.touch(resource)
        if lease.claim:  # Said again on each renewal, in case it was lost.
            self._stack.changes.directive(worker).granted.append(lease.run)
        self._extend(resource)

    def on_result(self, result: Result, worker: str) -> None:
        resource = self._awaiting(result)
        task = resource and resource.task
        if not resource or not task:
            return  # Repeated and late reports are routine.
        if result.outcome == "returned":
            if task.attempt == result.attempt and task.claim in (None, result.run):
                self._retry(resource)
            return
        if task.claim not in (None, result.run) or (
            task.attempt != result.attempt and result.outcome == "failed"
        ):
            return  # Another run has been allowed to start, and its word will count.
        if task.hosts:
            self._stack.changes.directive(worker).settled.append(result.run)
        if result.outcome == "succeeded":
            self._succeed(resource, result.physical_id, result.attributes)
        else:
            self._fail(resource, result.reason, result.physical_id)

    def expire_leases(self) -> None:
        while (expiry := self.next_expiry) is not None and expiry <= self._stack.now:
            resource = self.running[next(iter(self._expiries))]
            assert resource.task
            resource.task.losses += 1
            if resource.task.losses < MAX_LOSSES:
                self._retry(resource)
            else:
                self._fail(resource, f"{MAX_LOSSES} workers in turn were lost while they ran it")

    def renew_leases(self) -> None:
        """After a time in which no renewal could have reached us."""
        self._expiries = dict.fromkeys(self._expiries, self._stack.now + self._lease)

    def foreseen(self, kind: type[ResourceType[Any]], properties: dict[str, Value]) -> dict[str, Value]:
        """The attributes that are known with no trip to a worker."""
        return (
            self._compute(kind, properties)
            if issubclass(kind, Computed)
            else kind.foresee(reveal(properties))
        )

    def mark_again(self, resource: Resource) -> None:
        """Bring the secrecy of the attributes in line with that of the properties."""
        kind = self._catalog[resource.type]
        if issubclass(kind, Computed):
            resource.attributes = self._compute(kind, resource.properties)
        else:
            resource.attributes = self._concealed(resource, resource.attributes)
        self._stack.touch(resource)

    def _concealed(self, resource: Resource, attributes: Value) -> Value:
        """The attributes, with those marked that the type calls secret or that repeat a secret property."""
        kind = self._catalog.get(resource.type)
        if type(attributes) is not dict or kind is None or issubclass(kind, Computed):
            return attributes
        if marks(resource.properties) & HAS_SECRET:
            secrets = secret_texts(resource.properties)
            attributes = {name: conceal(value, secrets) for name, value in attributes.items()}
        for name in kind.secret_attributes & attributes.keys():
            attributes = attributes | {name: Secret(reveal(attributes[name]))}
        return attributes

    def _compute(self, kind: type[Computed[Any]], properties: dict[str, Value]) -> dict[str, Value]:
        attributes = kind.compute(kind.Properties.model_validate(reveal(properties)))
        if not marks(properties) & HAS_SECRET:
            return attributes
        # What only repeats a property keeps its marks. Anything else may be derived from a secret.
        secrets = secret_texts(properties)
        return {
            name: properties[name]
            if name in properties and reveal(properties[name]) == value
            else Secret(value, secrets)
            for name, value in attributes.items()
        }

    def _new_id(self, resource: Resource) -> Value:
        return self._stack.key(resource)

    def _send(self, resource: Resource) -> None:
        stack, task = self._stack, resource.task
        assert task
        properties = resource.properties if task.properties is None else task.properties
        sensitive = [properties, resource.properties, resource.attributes]
        is_sensitive = marks(sensitive) & HAS_SECRET
        message = Task(
            stack_id=stack.id,
            resource=resource.id,
            step=resource.steps,
            attempt=task.attempt,
            project=stack.project,
            stack=stack.name,
            operation=resource.operation,
            path=resource.path,
            type=resource.type,
            verb=task.verb,
            key=stack.key(resource),
            properties=reveal(properties) if is_sensitive else properties,
            previous=reveal(resource.properties) if task.verb == "update" else None,
            physical_id=reveal(resource.physical_id),
            attributes=reveal(resource.attributes),
            secrets=sorted(secret_texts(sensitive)) if is_sensitive else None,
            earlier_hosts=list(task.hosts) if task.hosts else None,
            deadline=task.deadline,
        )
        stack.changes.tasks.append(message)

    def _retry(self, resource: Resource) -> None:
        stack, task = self._stack, resource.task
        assert task
        task.attempt, task.held, task.claim = task.attempt + 1, False, None
        if stack.header.running:
            task.deadline = max(task.deadline, stack.operation.deadline(stack.now))
        self._expiries.pop(resource.id, None)
        stack.touch(resource)
        self._send(resource)

    def _extend(self, resource: Resource) -> None:
        self._expiries.pop(resource.id, None)
        self._expiries[resource.id] = self._stack.now + self._lease

    def _awaiting(self, ref: TaskRef) -> Resource | None:
        resource = self.running.get(ref.resource)
        return resource if resource and resource.steps == ref.step else None

    def _succeed(self, resource: Resource, physical_id: Value, attributes: Value) -> None:
        task = self._end(resource)
        if task.properties is not None:
            resource.properties = task.properties
        if task.verb in ("create", "update"):
            self._identify(resource, physical_id)
            resource.attributes = self._concealed(resource, attributes)
        self._stack.report(resource, resource.action, "COMPLETE")
        if task.verb == "delete":
            self._remove(resource)

    def _fail(self, resource: Resource, reason: str, physical_id: str | None = None) -> None:
        self._end(resource)
        if physical_id:
            self._identify(resource, physical_id)
        self._stack.report(resource, resource.action, "FAILED", reason)

    def _end(self, resource: Resource) -> Running:
        task, resource.task = resource.task, None
        assert task
        if self.running.pop(resource.id, None):
            self._expiries.pop(resource.id, None)
            for step in self._waiting.pop(resource.id, ()):
                step.wake()
        return task

    def _identify(self, resource: Resource, physical_id: Value) -> None:
        if physical_id == reveal(resource.physical_id):
            return
        self._drop_object(resource)
        if marks(resource.properties) & HAS_SECRET and physical_id != self._stack.key(resource):
            physical_id = conceal(physical_id, secret_texts(resource.properties))
        resource.physical_id = physical_id
        for other in self._note_object(resource):
            if other is not resource and not other.external and not other.task:
                other.operation = 0  # Not this operation's failure, but the next must not trust it.
                self._stack.report(other, "CHECK", "FAILED", f"{resource.path!r} has taken over its object")

    # Two resources can name one object, as when a file's resource is renamed. Only the last deletes it.

    def _object(self, resource: Resource) -> tuple[str, str] | None:
        kind = self._managed(resource)
        physical_id = reveal(resource.physical_id) if kind and kind.claimed else None
        return (resource.type, physical_id) if isinstance(physical_id, str) else None

    def _note_object(self, resource: Resource) -> list[Resource]:
        if (key := self._object(resource)) is None:
            return []
        self._owners.setdefault(key, []).append(resource)
        return self._owners[key]

    def _drop_object(self, resource: Resource) -> None:
        if key := self._object(resource):
            self._owners[key].remove(resource)
            if not self._owners[key]:
                del self._owners[key]

    def _is_shared(self, resource: Resource) -> bool:
        return (key := self._object(resource)) is not None and len(self._owners[key]) > 1

    def _remove(self, resource: Resource) -> None:
        self._drop_object(resource)
        self._stack.remove(resource)

    def _managed(self, resource: Resource) -> type[Managed[Any]] | None:
        kind = self._catalog.get(resource.type)
        return kind if kind and issubclass(kind, Managed) else None
