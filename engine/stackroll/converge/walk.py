"""A walk over a definition: it makes the nodes, and is their way to everything else."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from stackroll.converge.component import HostedComponent, StandingComponent
from stackroll.converge.container import Container
from stackroll.converge.decide import Decision
from stackroll.converge.group import GroupNode
from stackroll.converge.leaf import Leaf
from stackroll.converge.members import is_sound
from stackroll.converge.nested import Inline, Nested
from stackroll.converge.node import Node
from stackroll.converge.state import Resource
from stackroll.template.definition import Definition
from stackroll.template.document import Place
from stackroll.template.groups import GroupType, refuse_oversize
from stackroll.template.policies import declared_policies
from stackroll.template.scope import Scope, child_path
from stackroll.template.template import COMPONENT, Template
from stackroll_schemas.values import Value
from stackroll_workers.heat.inline_stack import InlineStack

if TYPE_CHECKING:
    from stackroll.converge.run import Run


class Walk:
    """The main walk of an operation. `consumers.Refresh` is the short one between batches."""

    between_batches = False
    serves: str | None = None
    """The policy that a failure anywhere in this walk aborts."""

    def __init__(self, run: Run, definition: Definition) -> None:
        self.run, self.definition = run, definition
        self.stack, self.actions, self.agenda = run.stack, run.actions, run.agenda
        self.reader, self.observer, self.discard = run.reader, run.observer, run.discard
        self.has_hooks = self.has_rules = definition.environment.registry.names_resources
        self.reached: set[int] = set()
        """What the definition has a place for. The rest is deleted once the walk has succeeded."""
        self._spawned = 0

    @cached_property
    def adopted(self) -> dict[str, list[str]]:
        """By a container's path, the names in it that are adopted or have something adopted inside."""
        names: dict[str, dict[str, None]] = {}
        for path in self.stack.operation.adopt:
            while path:
                path, _, name = path.rpartition("/")
                names.setdefault(path, {})[name] = None
        return {path: list(inside) for path, inside in names.items()}

    @cached_property
    def is_new_revision(self) -> bool:
        """Whether a user has asked for an update, and not for a rollback, a resize or a retirement."""
        operation = self.stack.operation
        return operation.action == "UPDATE" and operation.revision not in self.stack.header.completed

    def is_sound(self, member: Resource) -> bool:
        return is_sound(self.stack, member)

    def spawn(self, parent: Container, name: str, type_name: str, place: Place) -> Node:
        node = self._node(parent, name, type_name, place)
        self.count(place)
        if not self.between_batches and node.path not in self.stack.current:
            node.new_incarnation()  # Listed from the start, as not yet begun.
        return node

    def count(self, place: Place) -> None:
        self._spawned += 1
        refuse_oversize(self._spawned, self.definition.limits.max_resources, place)

    def _node(self, parent: Container, name: str, type_name: str, place: Place) -> Node:
        if type_name == COMPONENT and isinstance(parent, Nested) and name in parent.template.components:
            return (HostedComponent if parent.walk is self else StandingComponent)(self, parent, name)
        path = child_path(parent.path, name)
        found = self.definition.resolve(type_name, path, place / "type")
        if isinstance(found, Template):
            return Nested(self, parent, name, path, type_name, found)
        if issubclass(found, GroupType):
            return GroupNode(self, parent, name, path, type_name, found)
        if found is InlineStack:
            return Inline(self, parent, name, path, type_name)
        return Leaf(self, parent, name, path, type_name, found)

    def declare_policies(self, scope: Scope) -> None:
        self.run.pools.inherit(scope)
        if scope.template.policies or not scope.path:
            self.run.pools.declare(scope)
            if (needs := self.stack.placements) and not needs.claim:
                needs.policies |= {
                    policy.name: policy.settings for policy in declared_policies(scope, "placement")
                }

    def arrive(self, node: Node) -> None:
        """All that the node depends on is complete."""
        if node.path.count("/") > self.definition.limits.max_nesting:
            node.fail(
                f"it is nested deeper than the limit max_nesting ({self.definition.limits.max_nesting})"
            )
        if node.kind != "group":
            self.run.pools.enrol_single(node)

    def enrol(self, group: GroupNode) -> bool:
        """Whether a pool has taken charge of the group's members."""
        return self.run.pools.enrol_group(group)

    def reach(self, resource: Resource) -> None:
        self.reached.add(resource.id)

    def refreshes(self, node: Leaf, decision: Decision, values: Value) -> bool:
        raise NotImplementedError

    def defer(self, node: Node) -> None:
        raise NotImplementedError

    def give_up(self, node: Node) -> None:
        if not self.observer.rehearsing:
            node.fail("it reads a value that is not known")
        self.observer.undetermined(node)
        node.leave_unknown()

    def passes_hook(self, node: Node, resource: Resource, hook: str) -> bool:
        return self.observer.rehearsing or self.run.hooks.passes(
            node, resource, hook, self.hooks_of(node.path)
        )

    def hooks_of(self, path: str) -> tuple[str, ...]:
        return tuple(self.definition.environment.registry.listed("hooks", path)) if self.has_rules else ()

    def restricted_actions(self, path: str) -> list[str]:
        return (
            self.definition.environment.registry.listed("restricted_actions", path) if self.has_rules else []
        )
