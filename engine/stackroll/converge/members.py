"""The members of a pool, and what each of them needs.

Nothing is compared beforehand. Every member is walked at once, and the first step in it that would
change something is parked until the member's batch. A member that finishes with nothing parked is
unchanged, and so is skipped.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING

from stackroll.converge.group import GroupNode
from stackroll.converge.node import Node
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.converge.steps import Step
from stackroll_schemas.gates import MemberAction
from stackroll_schemas.values import reveal
from stackroll_workers.resource_type import Catalog, Change

if TYPE_CHECKING:
    from stackroll.converge.pool import Pool
    from stackroll.converge.site import Site


class Member(Step):
    """Done when its node has converged, and the components that it hosts."""

    __slots__ = ("action", "admitted", "built", "decided", "instances", "node", "outer", "parked", "pool")

    def __init__(self, pool: Pool, node: Node) -> None:
        super().__init__(node.agenda)
        self.pool, self.node, self.outer = pool, node, node.member
        self.admitted = False
        self.parked: list[Step] = []
        self.action: MemberAction = "update"
        self.decided = Step(node.agenda)
        """Done once it is known whether the member changes."""
        self.built = Step(node.agenda)
        """Done when its node has converged."""
        self.instances: dict[str, Step] = {}
        """By their components' paths."""
        node.member = self

    def add(self, component: str, instance: Step) -> None:
        self.instances[component] = instance
        self.wait_for(instance)

    def note_built(self) -> None:
        self.built.finish()
        self.run()

    def run(self) -> None:
        if self.blockers:
            return
        if not self.admitted and self.dropped() and (outermost := self.outermost_waiting()):
            outermost.park(self, "update")
        else:
            self.finish()

    def outermost_waiting(self) -> Member | None:
        """Of it and the members that it is inside, the one whose batch has to come first."""
        return (self.outer and self.outer.outermost_waiting()) or (None if self.admitted else self)

    def dropped(self) -> list[Resource]:
        """The instances that it loses in its batch. Those still in use wait for a later walk."""
        pool, hosted = self.pool, self.pool.stack.hosted(self.node.path)
        if not hosted or any(member.pool.native for member in self._outwards() if member is not self):
            return []  # Any go with the old parts of the member that it is inside.
        return [
            row
            for row in hosted
            if row.current and row.action != "INIT" and row.path.rpartition("/")[0] not in self.instances
            if row.broken or not pool.owner.shedding.keeps(row)
        ]

    def _outwards(self) -> Iterator[Member]:
        member: Member | None = self
        while member:
            yield member
            member = member.outer

    def park(self, step: Step, action: MemberAction) -> None:
        self.parked.append(step)
        self.action = action
        self.decided.finish()

    def admit(self) -> None:
        self.admitted = True
        for step in self.parked:
            step.wake()
        self.parked = []

    def detaches(self, node: Node, replaced: Resource) -> bool:
        """Before a part of the member is replaced, delete its attachments. If True, the node runs again."""
        if node is self.node or not self.pool.native or not replaced.established or replaced.host:
            return False
        run, stack = self.pool.owner, self.pool.stack
        siblings = stack.children(stack.resources[replaced.parent])
        attachment = next((row for row in siblings if _attaches(run.catalog, row, replaced)), None)
        if attachment is None:
            return False
        if run.vacates(replaced, node):  # Their delete scripts may need what is attached.
            return True
        if (attachment.operation, attachment.status) == (stack.operation.id, "FAILED"):
            raise node.halt(f"{attachment.name} could not be detached: {attachment.reason}")
        if not attachment.task:
            run.discard(attachment, retained=attachment.retain)
        if attachment.task:
            run.actions.wait(attachment, node)
        else:
            node.wake()
        return True

    def finish(self) -> None:
        self.decided.finish()
        super().finish()


@dataclass(slots=True)
class Target:
    """A group or a single resource in a pool."""

    path: str
    node: Node | None
    """None if the revision does not have it. All its members then leave."""
    release: Step
    """To be finished when the pool is through with it."""
    members: dict[str, Member] = field(default_factory=dict)
    """Those that the definition asks for."""
    group: GroupNode | None = None

    @property
    def sites(self) -> Sequence[Site]:
        return self.node.sites if self.node else ()

    def components(self, stack: Stack) -> list[str]:
        if self.node:
            return [site.component.path for site in self.sites]
        instances = (row for member in self.leaving(stack) for row in stack.hosted(member.path))
        return sorted({row.path.rpartition("/")[0] for row in instances})

    def leaving(self, stack: Stack) -> list[Resource]:
        return [member for member in stored_members(stack, self.path) if member.path not in self.members]


def _attaches(catalog: Catalog, row: Resource, server: Resource) -> bool:
    """Whether the row gives something exclusive to the server, and could not be moved to another."""
    kind = catalog.get(row.type)
    if kind is None or server.id not in row.needs or row.external:
        return False
    properties = reveal(row.properties)
    naming = {name for name, value in properties.items() if value == reveal(server.physical_id)}
    exclusive = kind.holdings(properties) and not kind.is_stateful(properties)
    return bool(exclusive and naming) and kind.change(properties, naming) is Change.REPLACE


def is_sound(stack: Stack, member: Resource) -> bool:
    parts: Iterable[Resource] = (member,)
    if (hosted := stack.hosted(member.path)) or member.kind != "leaf":
        parts = (part for part in chain(stack.subtree(member), hosted) if part.current or part is member)
    return bool(member.established) and not any(part.broken or part.action == "DELETE" for part in parts)


def is_serving(stack: Stack, member: Resource) -> bool:
    return member.current and member.path not in stack.header.withdrawn and is_sound(stack, member)


def out_of_service(stack: Stack, targets: Iterable[str]) -> set[str]:
    members = (member for target in targets for member in stored_members(stack, target))
    return {member.path for member in members if not is_serving(stack, member)}


def stored_members(stack: Stack, target: str) -> list[Resource]:
    """Those of a target that have been started. An old copy stands for a member that has no other left."""
    resource = stack.current.get(target)
    if resource is None:
        return []
    copies = stack.children(resource) if resource.kind == "group" else (resource,)
    started = [copy for copy in copies if copy.action != "INIT"]
    members = {copy.path: copy for copy in started if copy.current}
    for copy in started:
        members.setdefault(copy.path, copy)
    return list(members.values())


def all_rows(stack: Stack, paths: list[str]) -> list[Resource]:
    """Every copy of the members, with all that is inside them or on them."""
    tops = [top for path in paths for top in (stack.current.get(path), *stack.former(path)) if top]
    tops += [instance for path in paths for instance in stack.hosted(path)]
    return [part for top in tops for part in stack.subtree(top)]
