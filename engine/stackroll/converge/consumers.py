"""Keeps what reads a pool's attributes true, batch by batch.

The main walk reaches a consumer only when the whole pool is done. So around each batch, a short
walk converges just the consumers, with the members that are in service at that moment.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from stackroll.converge.container import Container
from stackroll.converge.decide import Decision
from stackroll.converge.group import GroupNode
from stackroll.converge.leaf import Leaf
from stackroll.converge.nested import Nested
from stackroll.converge.node import Deferred, Node
from stackroll.converge.state import Resource
from stackroll.converge.steps import Step
from stackroll.converge.walk import Walk
from stackroll.template.definition import Definition
from stackroll.template.scope import Scope
from stackroll_schemas.values import Value, is_unknown

if TYPE_CHECKING:
    from stackroll.converge.run import Run


class Refresh(Walk):
    between_batches = True

    def __init__(self, run: Run, definition: Definition, policy: str) -> None:
        super().__init__(run, definition)
        self.serves = self._policy = policy
        self.has_hooks = False

    def start(self, targets: Iterable[Node]) -> list[Step]:
        """From the targets outwards: a template's outputs carry the change to the readers of its owner."""
        sources: dict[Container, dict[str, Step | None]] = {}
        for target in targets:
            assert target.parent
            sources.setdefault(target.parent, {})[target.name] = None
        steps: list[Step] = []
        while sources:
            container = max(sources, key=lambda node: len(node.path))
            changed = sources.pop(container)
            inside = self._spawn_readers(container, changed) if isinstance(container, Nested) else []
            steps += inside
            if container.parent:
                steps.append(outputs := _Republish(self, container))
                for step in (*inside, *filter(None, changed.values())):
                    outputs.wait_for(step)
                outputs.wake()
                sources.setdefault(container.parent, {})[container.name] = outputs
        return steps

    def _spawn_readers(self, container: Nested, changed: dict[str, Step | None]) -> list[Step]:
        graph, resources = container.scope.graph, container.template.resources
        readers: dict[str, Node] = {}
        pending = list(changed)
        while pending:
            for name in graph.readers.get(pending.pop(), ()):
                if name not in readers and name not in changed:
                    readers[name] = self.spawn(container, name, resources[name].type, resources[name].place)
                    pending.append(name)
        for name, node in readers.items():
            node.needs = graph.needs[name]
            for needed in node.needs:
                if earlier := readers.get(needed) or changed.get(needed):
                    node.wait_for(earlier)
                elif needed not in changed and not container.nodes[needed].done:
                    node.wait_for(self.agenda.until_stalled(container.nodes[needed]))
            node.wake()
        return list(readers.values())

    def arrive(self, node: Node) -> None:
        current, prefix = self.stack.current, node.path[: -len(node.name)]
        needed = [current.get(path) for path in (node.path, *(prefix + name for name in node.needs))]
        if node.path in self.run.pools.by_target or not all(found and found.established for found in needed):
            raise Deferred

    def refreshes(self, node: Leaf, decision: Decision, values: Value) -> bool:
        in_place = decision.action in ("keep", "update")
        if in_place:
            self.observer.consumer_seen(self._policy, node.path, deferred=False)
        return in_place and (self.observer.rehearsing or not is_unknown(values))

    def defer(self, node: Node) -> None:
        self.observer.consumer_seen(self._policy, node.path, deferred=True)
        node.finish()

    def give_up(self, node: Node) -> None:
        self.defer(node)

    def declare_policies(self, scope: Scope) -> None:
        if scope.template.policies:
            raise Deferred

    def enrol(self, group: GroupNode) -> bool:
        return False

    def reach(self, resource: Resource) -> None:
        """Only the main walk says what stays."""


class _Republish(Step):
    """Works out the outputs of a container that the main walk still has open."""

    __slots__ = ("_container", "_walk")

    def __init__(self, walk: Walk, container: Container) -> None:
        super().__init__(walk.agenda)
        self._walk, self._container = walk, container

    def run(self) -> None:
        resource = self._container.resource
        if isinstance(self._container, Nested):
            resource.attributes, errors = self._container.evaluate_outputs()
            resource.data = self._container.with_errors(errors)
            self._walk.stack.touch(resource)
        self._walk.reader.forget(resource)
        self.finish()
