"""A stack in memory: its stored state, indexes into it, and a note of what has changed."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

from stackroll.converge.addresses import Addresses
from stackroll.converge.changes import Changes
from stackroll.converge.known_secrets import KnownSecrets
from stackroll.converge.placements import Placements, placement_of, shares_of
from stackroll.converge.state import ROOT, Gate, Happening, Header, Kind, Operation, Resource, serial_id
from stackroll.placement.market import Claim
from stackroll_schemas.base import Action, Status
from stackroll_schemas.events import EventKind
from stackroll_schemas.values import mask

_EVENT_OF: dict[Status, EventKind] = {
    "IN_PROGRESS": "resource.started",
    "COMPLETE": "resource.completed",
    "FAILED": "resource.failed",
}


class Stack:
    def __init__(
        self,
        id: str,
        project: str,
        name: str,
        header: Header,
        resources: Iterable[Resource] = (),
        gates: Iterable[Gate] = (),
        sequence: int = 0,
    ) -> None:
        self.id, self.project, self.name, self.header, self.sequence = id, project, name, header, sequence
        self.gates = {gate.id: gate for gate in gates}
        self.now = header.created_at
        """The time of the facts in hand, as the caller gave it."""
        self.changes = Changes()
        self.placements: Placements | None = None
        """For the running operation, once the placement stage has decided."""
        self.addresses: Addresses | None = None
        """None if guests cannot reach the engine."""
        self.rehearsed = False
        self.resources: dict[int, Resource] = {}
        self.secrets = KnownSecrets(self.resources)
        self.current: dict[str, Resource] = {}
        self._former: dict[str, list[Resource]] = {}
        self._children: dict[int, dict[int, Resource]] = {}
        self._hosted: dict[str, dict[int, Resource]] = {}
        for resource in resources:
            self._index(resource)
        if ROOT not in self.resources:
            self._index(Resource(ROOT, "", -1, "template", "", "", self.now, self.now, physical_id=id))

    @property
    def root(self) -> Resource:
        return self.resources[ROOT]

    @property
    def operation(self) -> Operation:
        assert self.header.operation
        return self.header.operation

    def former(self, path: str) -> Sequence[Resource]:
        """The replaced copies at a path that still exist."""
        return self._former.get(path, ())

    def children(self, parent: Resource) -> Iterable[Resource]:
        return self._children.get(parent.id, {}).values()

    def hosted(self, path: str) -> Iterable[Resource]:
        """The instances of components on a host, with their replaced copies."""
        return self._hosted[path].values() if path in self._hosted else ()

    def subtree(self, top: Resource) -> Iterator[Resource]:
        pending = [top]
        while pending:
            yield (resource := pending.pop())
            if resource.kind != "leaf":
                pending += self.children(resource)

    def key(self, resource: Resource) -> str:
        return serial_id(self.id, resource.id)

    def next_serial(self) -> int:
        self.header.serial += 1
        self.changes.header = True
        return self.header.serial

    def add(
        self, path: str, parent: int, kind: Kind, type: str, declared_type: str, host: str | None = None
    ) -> Resource:
        """A new incarnation, not yet started, which becomes the current one at its path."""
        self._demote(path)
        resource = Resource(self.next_serial(), path, parent, kind, type, declared_type, self.now, self.now)
        resource.host = host
        self._index(resource)
        self.touch(resource)
        return resource

    def add_tombstone(self, gone: Resource) -> Resource:
        """Stands where a deleted resource was, so that there is something to signal. It has no object."""
        stone = self.add(gone.path, gone.parent, "leaf", gone.type, gone.declared_type)
        stone.action, stone.operation, stone.intact = "DELETE", gone.operation, True
        stone.needs, stone.hooks = gone.needs, ("post-delete",)
        return stone

    def restore(self, copy: Resource) -> None:
        self._unindex(copy)
        self._demote(copy.path)
        copy.current = True
        self._index(copy)
        self.touch(copy)

    def move(self, resource: Resource, parent: int) -> None:
        self._unindex(resource)
        resource.parent = parent
        self._index(resource)
        self.touch(resource)

    def remove(self, resource: Resource) -> None:
        """If it was to replace another and never came to be, that one is current again."""
        self._unindex(resource)
        self.changes.resources.pop(resource.id, None)
        self.changes.removed.append(resource.id)
        if resource.current and not resource.established and (copies := self.former(resource.path)):
            self.restore(max(copies, key=lambda copy: (not copy.broken, copy.id)))

    def touch(self, resource: Resource) -> None:
        self.changes.resources[resource.id] = resource
        if self.secrets.unread is not None:
            self.secrets.unread[resource.id] = resource

    def report(self, resource: Resource, action: Action, status: Status, reason: str = "") -> None:
        """Give a resource a new status, with its event."""
        resource.action, resource.status, resource.reason = action, status, reason
        resource.updated_at, resource.intact = self.now, False
        if status == "COMPLETE" and not resource.established and action != "DELETE":
            resource.established = resource.operation
        self.touch(resource)
        self.announce(_EVENT_OF[status], resource, reason)

    def announce(self, kind: EventKind, resource: Resource, reason: str, **details: Any) -> None:
        data = {
            "operation": resource.operation,
            "resource": resource.path,
            "type": resource.declared_type,
            "kind": resource.kind,
            "parent": resource.parent,
            "action": resource.action,
            "status": resource.status,
            "reason": reason,
            "physical_id": mask(resource.physical_id),
            **details,
        }
        self.emit(kind, data, resource.path)

    def emit(self, kind: EventKind, data: dict[str, Any], path: str = "") -> None:
        self.sequence += 1
        self.changes.events.append(Happening(self.sequence, self.now, kind, path, data))

    def accept(self, placements: Placements) -> None:
        """The claim is committed with the other changes, and they with it."""
        assert placements.claim
        self.placements, self.changes.claim, self.changes.header = placements, placements.claim, True
        self.header.holds_room, self.header.placement_policies = True, set(placements.policies)

    def give_back_room(self) -> None:
        """Keep only what the servers that exist need."""
        if self.header.holds_room:
            shares, unchecked = shares_of(map(placement_of, self.resources.values())), self.changes.claim
            self.changes.claim = replace(unchecked, shares=shares) if unchecked else Claim(shares)
            self.header.holds_room = bool(shares)

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def clone(self) -> "Stack":
        """A copy to try things on. A resource's values are replaced and never changed, so they are shared."""
        resources = [copy(resource) for resource in self.resources.values()]
        for resource in resources:
            resource.task = resource.task and copy(resource.task)
        twin = Stack(self.id, self.project, self.name, deepcopy(self.header), resources, (), self.sequence)
        twin.now, twin.rehearsed = self.now, True
        return twin

    def _demote(self, path: str) -> None:
        if previous := self.current.get(path):
            self._unindex(previous)
            previous.current = False
            self._index(previous)
            self.touch(previous)

    def _index(self, resource: Resource) -> None:
        self.resources[resource.id] = resource
        self._children.setdefault(resource.parent, {})[resource.id] = resource
        if resource.host:
            self._hosted.setdefault(resource.host, {})[resource.id] = resource
        if resource.current:
            self.current[resource.path] = resource
        else:
            self._former.setdefault(resource.path, []).append(resource)

    def _unindex(self, resource: Resource) -> None:
        del self.resources[resource.id]
        del (siblings := self._children[resource.parent])[resource.id]
        if not siblings:
            del self._children[resource.parent]
        if resource.host:
            del self._hosted[resource.host][resource.id]
        if resource.current:
            del self.current[resource.path]
        else:
            (copies := self._former[resource.path]).remove(resource)
            if not copies:
                del self._former[resource.path]
