"""A group in use. Its members join the one flat graph, and a pool decides when each may change."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from stackroll.converge.container import Container
from stackroll.converge.known_secrets import keep_in_history
from stackroll.converge.membership import Membership, free_names, target_size
from stackroll.converge.node import Deferred, Node
from stackroll.converge.state import Resource
from stackroll.template.document import Place
from stackroll.template.groups import Group, GroupType, refuse_oversize
from stackroll.template.hidden import with_passed_hidden
from stackroll.template.scope import child_path
from stackroll.template.sharing import SharedParameters
from stackroll.template.template import Template
from stackroll.template.wanted import Wanted
from stackroll_schemas.values import MASK, Secret, Value, marks, same

if TYPE_CHECKING:
    from stackroll.converge.walk import Walk


class GroupNode(Container):
    __slots__ = ("_shared", "_warning", "group", "implementation")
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
        self._shared: dict[Template, SharedParameters] = {}
        self._warning = ""

    @property
    def type(self) -> str:
        return self.implementation.name

    def wanted_of(self, name: str) -> Wanted:
        return self.group.wanted(name)

    def bind(self, wanted: Wanted) -> None:
        self.group = self.implementation.read(wanted, repr(self.path))

    def open(self, wanted: Wanted) -> bool:
        self.bind(wanted)
        walk, group = self.walk, self.group
        if walk.between_batches and group.rolling_update:
            raise Deferred
        self.defer_if_unknown([group.stated, wanted.metadata])
        if not (have := self.prepare(wanted)):
            return False
        refuse_oversize(target_size(group, have), walk.definition.limits.max_resources, wanted.place)
        members = {child.name: child for child in walk.stack.children(have) if child.current}
        adopted = walk.adopted.get(self.path, ())
        membership = Membership(group, have, members, adopted, walk.reader.reference, walk.is_sound)
        names = membership.choose()
        if members.keys() != set(names):
            if walk.between_batches:
                raise Deferred
            if have.established and not self.may_change("update"):
                return False
            self.begin_change()
        self._remember(have, membership.data)
        if membership.strangers:
            self._warn_of(membership.strangers, wanted.place / "properties" / "removal_policies")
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
        for site in self.sites:
            site.attach()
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

    def shares(self, template: Template) -> SharedParameters | None:
        if self.group.bulky and template not in self._shared:
            self._shared[template] = SharedParameters(self.walk.definition, template, self.group.bulky)
        return self._shared.get(template)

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
        hidden = self._hidden_by_members()
        self._note_shared_secrets(hidden)
        data = {key: item for key, item in (have.data or {}).items() if key != "spares" or leaving}
        # The cooldown that follows a signal is its policy's to set.
        if self.group.cooldown and have.status != "COMPLETE" and not walk.stack.operation.signalled:
            data["cool_until"] = max(data.get("cool_until", 0), walk.stack.now + self.group.cooldown)
        self.conclude(self._stored(hidden), None, data | {"settled": len(self.nodes)}, self._warning)

    def _hidden_by_members(self) -> set[str]:
        group, definition = self.group, self.walk.definition
        names = group.fixed_names if group.member_types else [next(iter(self.nodes), "0")]
        return set[str]().union(
            *(
                definition.hidden_by(group.type_of(name), child_path(self.path, name), group.member.place)
                for name in names or ()
            )
        )

    def _note_shared_secrets(self, hidden: set[str]) -> None:
        """Members keep no copy of a large parameter, so its history is the group's to keep."""
        if not self._shared or self.walk.observer.rehearsing:
            return
        given = self.group.member.properties
        shared = {name: Secret(given[name]) for name in self.group.bulky & hidden}
        if keep_in_history(self.resource, shared, public=given.keys() - hidden):
            self.walk.stack.touch(self.resource)

    def _stored(self, hidden: set[str]) -> dict[str, Value]:
        """Its properties. What they pass to a member's hidden parameter is as secret here as there."""
        if not hidden:
            return self.group.stated
        return {key: with_passed_hidden(value, hidden) for key, value in self.group.stated.items()}

    def _remember(self, have: Resource, data: dict[str, Any]) -> None:
        if not same(have.data, data):
            have.data = data
            self.walk.stack.touch(have)

    def _warn_of(self, strangers: list[str], place: Place) -> None:
        """Heat ignores them, so a shrink that was meant for one member silently takes another."""
        hidden = marks(self.group.stated.get("removal_policies"))
        listed = MASK if hidden else ", ".join(f"{entry!r:.80}" for entry in strangers[:10])
        self._warning = f"removal_policies has {listed}, and {self.path!r} has no such member"
        hint = "it is ignored, and a smaller count removes the highest numbers"
        self.walk.observer.warned(place.diagnose(self._warning, hint, "warning"))
