"""A resource with others inside it. It runs twice: to open, and to close once its contents are done."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stackroll.converge.decide import CREATE, Decision
from stackroll.converge.node import Deferred, Node
from stackroll.converge.state import Resource
from stackroll.errors import suggest
from stackroll.template.document import TemplateError
from stackroll.template.scope import child_path
from stackroll.template.sharing import SharedParameters
from stackroll.template.template import Template
from stackroll.template.wanted import Wanted, refuse_external
from stackroll_schemas.values import UNKNOWN, Value, is_unknown, reveal, same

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
            if not self.may_pass():
                return None
            refuse_external(wanted := self.evaluate())
            if not self.open(wanted):
                return None
            self.require_adopted()
            self.wanted = wanted
        return None if self.blockers else self.close()

    def prepare(self, wanted: Wanted) -> Resource | None:
        """Create the container itself, if need be. None if it may not begin yet."""
        have = self.resource
        if not self._fits(have) or have.physical_id is None:
            if self.walk.between_batches:
                raise Deferred
            if not self.may_change("replace" if have.established else "create"):
                return None
            have = self._take_place_of(have)
            self.begin_change()
        self.describe(have, wanted)
        return have

    def _fits(self, resource: Resource) -> bool:
        """A template stays what it is when its file is renamed."""
        return resource.kind == self.kind and (self.kind != "group" or resource.type == self.type)

    def _take_place_of(self, have: Resource) -> Resource:
        walk, stack = self.walk, self.walk.stack
        original = next((old for old in stack.former(self.path) if self._fits(old) and old.physical_id), None)
        if original:
            decision = Decision("restore", reason="the copy that it replaced still exists")
        elif have.established:
            decision = Decision("replace", reason=f"its type changes from {have.type} to {self.type}")
        else:
            decision = CREATE
        walk.observer.decided(self, have, decision, {})
        if original:
            stack.restore(taken := original)
        else:
            taken = have if have.action == "INIT" else self.new_incarnation()
            taken.kind, taken.type = self.kind, self.type
            taken.physical_id = UNKNOWN if walk.observer.rehearsing else stack.key(taken)
            if adopted := stack.operation.adopt.get(self.path):
                taken.pseudo_parameters = reveal(adopted).get("pseudo_parameters") or None
        if taken is not have and have.kind != "leaf":
            # What keeps its path is moved over. It still uses, and is used by, what it was before.
            taken.earlier_needs = (*(taken.earlier_needs or ()), *(have.earlier_needs or ()), *have.needs)
            have.needs = (*have.needs, taken.id)
        return taken

    def shares(self, template: Template) -> SharedParameters | None:
        """What its nested templates have in common, if they are alike."""
        return None

    def require_adopted(self) -> None:
        """A misspelt path would leave the object behind, and have another made in its place."""
        adopted = self.walk.stack.operation.adopt.get(self.path)
        if adopted and self.nodes and self.path not in self.walk.adopted and reveal(adopted)["physical_id"]:
            hint: str | None = (
                "Heat exports an OS::Heat::Stack apart: put that export in the place of this entry"
            )
            raise TemplateError(f"{self.path!r} is to be adopted, but not its resources", hint=hint)
        for name in self.walk.adopted.get(self.path, ()):
            if name not in self.nodes:
                path, hint = child_path(self.path, name), suggest(name, self.nodes)
                raise TemplateError(
                    f"{path!r} is to be adopted, but the template has no such resource", hint=hint
                )

    def trail(self, path: str) -> list[Node]:
        """The nodes from here down to a path, as far as the walk has made them."""
        nodes: list[Node] = [self]
        for name in path.split("/"):
            if not (isinstance(owner := nodes[-1], Container) and name in owner.nodes):
                break
            nodes.append(owner.nodes[name])
        return nodes

    def lacks(self, path: str) -> bool:
        """Whether the walk has come far enough to see that there is no such resource."""
        last = self.trail(path)[-1]
        return last.path != path and isinstance(last, Container) and last.wanted is not None

    def leaving(self) -> list[Resource]:
        children = self.walk.stack.children(self.resource)
        return [child for child in children if child.current and child.name not in self.nodes]

    def defer_if_unknown(self, values: Value) -> None:
        """Between batches a value may come from what the main walk has not made yet."""
        if self.walk.between_batches and not self.walk.observer.rehearsing and is_unknown(values):
            raise Deferred

    def begin_change(self) -> None:
        """Called when something inside is about to change, so that an untouched container has no events."""
        if self._changing or not self.parent:
            return
        self._changing = True
        self.parent.begin_change()
        stack, resource = self.walk.stack, self.resource
        under_way = resource.status == "IN_PROGRESS" and resource.operation == stack.operation.id
        if not under_way or resource.action == "DELETE":  # A signal may call back a member that was leaving.
            resource.operation = stack.operation.id
            adopting = self.path in stack.operation.adopt or self.path in self.walk.adopted
            action: Any = "UPDATE" if resource.established else "ADOPT" if adopting else "CREATE"
            stack.report(resource, action, "IN_PROGRESS")

    def may_shed(self) -> bool:
        """Losing a resource is a change like any other, so in a pool it waits for its batch."""
        if all(child.action == "INIT" for child in self.leaving()):
            return True
        if self.walk.between_batches or not self.parent:
            return True
        if not self.may_change("update"):
            return False
        self.begin_change()
        return True

    def conclude(
        self, properties: dict[str, Value], attributes: Value, data: dict[str, Any] | None, remark: str = ""
    ) -> None:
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
            stack.report(resource, resource.action, "COMPLETE", remark)
            self.walk.observer.concluded(self, resource)
        self._changing = False
        self.complete(resource)
