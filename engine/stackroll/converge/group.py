"""A group in use. Its members join the one flat graph, and a pool decides when each may change."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from stackroll.converge.container import Container
from stackroll.converge.membership import choose_members, free_names, target_size
from stackroll.converge.node import Deferred, Node
from stackroll.converge.state import Resource
from stackroll.template.groups import Group, GroupType, refuse_oversize
from stackroll.template.scope import child_path
from stackroll.template.wanted import Wanted
from stackroll_schemas.values import same

if TYPE_CHECKING:
    from stackroll.converge.walk import Walk


class GroupNode(Container):
    __slots__ = ("group", "implementation")
    kind = "group"
    group: Group

    def __init__(
        self,
        walk: Walk,
        parent: Container,
        name: str,
        path: str,
        declared_type: str,
        implementation: type[GroupType[Any]],
    ) -> None:
        super().__init__(walk, parent, name, path, declared_type)
        self.implementation = implementation

    @property
    def type(self) -> str:
        return self.implementation.name

    def wanted_of(self, name: str) -> Wanted:
        return self.group.wanted(name)

    def open(self, wanted: Wanted) -> bool:
        walk = self.walk
        self.group = group = self.implementation.read(wanted, repr(self.path))
        if walk.between_batches and group.rolling_update:
            raise Deferred
        if not (have := self.prepare(wanted)):
            return False
        refuse_oversize(target_size(group, have), walk.definition.limits.max_resources, wanted.place)
        members = {child.name: child for child in walk.stack.children(have) if child.current}
        operation = walk.stack.operation
        adopted = [
            path.rpartition("/")[2] for path in operation.adopt if path.rpartition("/")[0] == self.path
        ]
        names, data = choose_members(group, have, members, operation.id, walk.reader.reference, adopted)
        if members.keys() != set(names):
            if walk.between_batches:
                raise Deferred
            if have.established and not self.may_change("update"):
                return False
            self.begin_change()
        self._remember(have, data)
        nodes = [self.spawn(name) for name in names]
        if group.sequential:
            for earlier, later in pairwise(nodes):
                later.needs = (earlier.name,)
                later.wait_for(earlier)
        if not walk.enrol(self):
            for node in nodes:
                self.wait_for(node)
        for node in nodes:
            node.wake()
        return True

    def spawn(self, name: str) -> Node:
        self.nodes[name] = self.walk.spawn(self, name, self.group.type_of(name), self.group.member.place)
        return self.nodes[name]

    def spare_names(self) -> Iterator[str]:
        have = self.resource
        taken = {*self.nodes, *(child.name for child in self.walk.stack.children(have))}
        return free_names(have.data or {}, taken)

    def spawn_spare(self, name: str) -> Node:
        have = self.resource
        spares = sorted({*have.remembered("spares", ()), name})
        self._remember(have, (have.data or {}) | {"spares": spares})
        return self.spawn(name)

    def leaving(self) -> list[Resource]:
        children = self.walk.stack.children(self.resource)
        return [child for child in children if child.current and child.name not in self.nodes]

    def close(self) -> None:
        walk, have = self.walk, self.resource
        header, leaving = walk.stack.header, self.leaving()
        if leaving or header.withdrawn or header.unverified:
            staying = {child_path(self.path, name) for name in self.nodes}
            header.withdrawn -= staying
            header.unverified -= staying
            header.withdrawn.update(member.path for member in leaving)
            walk.stack.changes.header = True
        walk.reader.forget(have)
        data = {key: item for key, item in (have.data or {}).items() if key != "spares" or leaving}
        # The cooldown that follows a signal is its policy's to set.
        if self.group.cooldown and have.status != "COMPLETE" and not walk.stack.operation.signalled:
            data["cool_until"] = max(data.get("cool_until", 0), walk.stack.now + self.group.cooldown)
        self.conclude({}, None, data | {"settled": len(self.nodes)})

    def _remember(self, have: Resource, data: dict[str, Any]) -> None:
        if not same(have.data, data):
            have.data = data
            self.walk.stack.touch(have)
