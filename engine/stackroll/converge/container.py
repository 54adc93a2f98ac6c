"""A resource with others inside it. It runs twice: to open, and to close once its contents are done."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stackroll.converge.decide import Decision
from stackroll.converge.node import Deferred, Node
from stackroll.converge.state import Resource
from stackroll.template.wanted import Wanted
from stackroll_schemas.values import Value, reveal, same

if TYPE_CHECKING:
    from stackroll.converge.walk import Walk


class Container(Node):
    __slots__ = ("_changing", "nodes", "wanted")

    def __init__(
        self, walk: Walk, parent: Container | None, name: str, path: str, declared_type: str
    ) -> None:
        super().__init__(walk, parent, name, path, declared_type)
        self.wanted: Wanted | None = None
        """Set once it is open."""
        self.nodes: dict[str, Node] = {}
        self._changing = False

    def open(self, wanted: Wanted) -> bool:
        """Spawn what is inside and wait for it. False if it may not begin yet."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def wanted_of(self, name: str) -> Wanted:
        raise NotImplementedError

    def visit(self) -> None:
        if self.wanted is None:
            have = self.resource
            if have.task:
                return self.walk.actions.wait(have, self)
            wanted = self.evaluate()
            if not self.open(wanted):
                return None
            self.wanted = wanted
        return None if self.blockers else self.close()

    def prepare(self, wanted: Wanted) -> Resource | None:
        """Create the container itself, if need be. None if it may not begin yet."""
        stack, have = self.walk.stack, self.resource
        other_kind = have.kind != self.kind or (self.kind == "group" and have.type != self.type)
        if other_kind or have.physical_id is None:
            if self.walk.between_batches:
                raise Deferred
            if not self.may_change("replace" if have.established else "create"):
                return None
            reason = f"its type changes from {have.type} to {self.type}" if have.established else ""
            self.walk.observer.decided(
                self, have, Decision("replace" if reason else "create", reason=reason), {}
            )
            have = self.new_incarnation() if other_kind and have.action != "INIT" else have
            have.kind, have.type, have.physical_id = self.kind, self.type, stack.key(have)
            self.begin_change()
        # What is deleted from inside it later may still use what it needed before.
        needed = (stack.resources.get(old) for old in have.needs)
        stale = [old.id for old in needed if old and (not old.current or not self._is_sibling(old))]
        self.describe(have, wanted, (*stale, *self.needed_ids()))
        return have

    def begin_change(self) -> None:
        """Called when something inside is about to change, so that an untouched container has no events."""
        if self._changing or not self.parent:
            return
        self._changing = True
        self.parent.begin_change()
        stack, resource = self.walk.stack, self.resource
        if resource.status != "IN_PROGRESS" or resource.operation != stack.operation.id:
            resource.operation = stack.operation.id
            adopting = self.path in stack.operation.adopt
            action: Any = "UPDATE" if resource.established else "ADOPT" if adopting else "CREATE"
            stack.report(resource, action, "IN_PROGRESS")

    def may_shed(self) -> bool:
        """Losing a resource is a change like any other, so in a pool it waits for its batch."""
        children = self.walk.stack.children(self.resource)
        if not any(
            child.current and child.name not in self.nodes and child.action != "INIT" for child in children
        ):
            return True
        if self.walk.between_batches or not self.parent:
            return True
        if not self.may_change("update"):
            return False
        self.begin_change()
        return True

    def conclude(self, properties: dict[str, Value], attributes: Value, data: dict[str, Any] | None) -> None:
        stack, resource = self.walk.stack, self.resource
        metadata = (self.wanted and self.wanted.metadata) or None
        stored = [resource.properties, resource.metadata, resource.type, resource.attributes, resource.data]
        final = [properties, metadata, self.type, attributes, data]
        if not same(stored, final):
            if resource.established and not same(reveal(stored[:2]), reveal(final[:2])):
                self.begin_change()
            resource.properties, resource.metadata, resource.type = properties, metadata, self.type
            resource.attributes, resource.data = attributes, data
            stack.touch(resource)
        if self.parent and (resource.status != "COMPLETE" or not resource.established):
            self.begin_change()
            stack.report(resource, resource.action, "COMPLETE")
            self.walk.observer.concluded(self, resource)
        self._changing = False
        self.complete(resource)

    def _is_sibling(self, other: Resource) -> bool:
        return self.parent is not None and other.name in self.parent.nodes
