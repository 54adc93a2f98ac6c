"""Keeps what reads a pool's attributes true, batch by batch.

The main walk reaches a consumer only when the whole pool is done. So around each batch, a short
walk converges just the consumers, with the members that are in service at that moment.
"""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from typing import TYPE_CHECKING

from stackroll.converge import departures
from stackroll.converge.container import Container
from stackroll.converge.decide import Decision
from stackroll.converge.equipped import seeing_only_equipped
from stackroll.converge.group import GroupNode
from stackroll.converge.leaf import Leaf
from stackroll.converge.nested import Nested
from stackroll.converge.node import Deferred, Node
from stackroll.converge.references import reachable
from stackroll.converge.state import Resource
from stackroll.converge.steps import Step
from stackroll.converge.walk import Walk
from stackroll.template.scope import Scope, child_path, lineage
from stackroll_schemas.values import Value, is_unknown

if TYPE_CHECKING:
    from stackroll.converge.pool import Pool

_Sources = dict[str, Step | None]
"""By name, what has changed in one container, and the step to wait for before reading it."""


def refresh_consumers(pool: Pool, paths: Iterable[str]) -> list[Step]:
    """From the targets outwards: a template's outputs carry the change to the readers of its owner."""
    top, pools = pool.owner.top, pool.owner.pools
    assert top
    if departures.consumers_lag(pool):
        top = departures.former_top(pool) or top
    walk, steps = _Refresh(pool, top), list[Step]()
    sources: dict[Container, _Sources] = {top: {}}
    for path in paths:
        outer, _, name = path.rpartition("/")
        if isinstance(owner := top.trail(outer)[-1], Container) and owner.path == outer:
            sources.setdefault(owner, {})[name] = None
    while (container := max(sources, key=lambda node: len(node.path))).parent:
        changed = sources.pop(container)
        inside = walk.spawn_readers(container, changed) if isinstance(container, Nested) else []
        outputs = _Republish(walk, container)
        for step in (*inside, *filter(None, changed.values())):
            outputs.wait_for(step)
        for name in pools.references(container).in_outputs if isinstance(container, Nested) else ():
            node = container.nodes.get(name)
            if node and node.started and (node.kind == "group" or node.sites):
                if node.path not in pools.by_target:
                    walk.let_settle(node, outputs)
        outputs.wake()
        steps.append(outputs)
        sources.setdefault(container.parent, {})[container.name] = outputs
    return [*steps, *walk.spawn_readers(top, sources[top])]


def _as_consumers_see(template: Nested) -> Nested:
    if (scope := seeing_only_equipped(template.walk.run, template.scope)) is not template.scope:
        template = copy(template)
        template.scope = scope
    return template


class _Refresh(Walk):
    between_batches = True

    def __init__(self, pool: Pool, top: Nested) -> None:
        super().__init__(pool.owner, top.walk.definition)
        self.serves = self._policy = pool.name
        self.has_hooks = False
        self._sites, self._lags = pool.sites, top is not pool.owner.top
        self._rolling = {around for path in pool.targets for around in lineage(path)}
        self._deferred: set[str] = set()
        self._carriers: dict[str, list[str]] = {}
        """For each consumer, the paths through which the pool's changes reach it."""

    def spawn_readers(self, container: Nested, changed: _Sources) -> list[Step]:
        graph, resources = container.scope.graph, container.template.resources

        def readers_of(name: str) -> Iterable[str]:
            path = child_path(container.path, name)
            source = self.stack.current.get(path)
            if name in changed and source and source.kind != "group":  # Its id may have changed too.
                return self.run.pools.references(container).users.get(name, ())
            return graph.readers.get(name, ())

        sources = reachable(changed, readers_of)
        parent = _as_consumers_see(container)
        readers = {
            name: self.spawn(parent, name, resources[name].type, resources[name].place)
            for name in sources[len(changed) :]
        }
        for name in sources:
            for reader in readers.keys() & readers_of(name):
                self._carriers.setdefault(readers[reader].path, []).append(child_path(container.path, name))
        for name, node in readers.items():
            node.needs = graph.needs[name]
            for needed in node.needs:
                if earlier := readers.get(needed) or changed.get(needed):
                    node.wait_for(earlier)
                if needed in container.nodes:
                    self.let_settle(container.nodes[needed], node, only_components=bool(earlier))
            node.wake()
        return list(readers.values())

    def let_settle(self, read: Node, reader: Step, *, only_components: bool = False) -> None:
        """Wait for all that can be done to it without the pool, so that its new servers can be listed."""
        if not only_components and self._is_on_its_way(read):
            reader.wait_for(self.agenda.until_stalled(read))
        for site in read.sites:
            # To wait for one that follows the pool would be to wait for every action in the stack.
            if site.is_equipping and self._rolling.isdisjoint(site.component.forerunners):
                reader.wait_for(self.agenda.until_stalled(site))

    def arrive(self, node: Node) -> None:
        prefix = node.path[: -len(node.name)]
        carriers, stored = self._carriers.get(node.path), self.stack.current.get(node.path)
        # One that an earlier operation is still creating will list the members as they were then.
        read = [prefix + name for name in node.needs] + ([] if stored and stored.task else [node.path])
        if (
            node.path in self.run.pools.by_target
            or any(node.path in site.component.sources for site in self._sites)
            or self._is_guarded(node.path)
            or (self._lags and self._has_gone_ahead(node.path))
            or (carriers and self._deferred.issuperset(carriers))
            or not all(map(self._can_be_read, read))
        ):
            raise Deferred

    def refreshes(self, node: Leaf, decision: Decision, values: Value) -> bool:
        if decision.action == "update":
            self.observer.consumer_seen(self._policy, node.path, deferred=False)
        return decision.action in ("keep", "update") and (self.observer.rehearsing or not is_unknown(values))

    def defer(self, node: Node) -> None:
        self._deferred.add(node.path)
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

    def _is_on_its_way(self, node: Node) -> bool:
        """Whether the main walk may finish it soon. A pool's targets are read as they stand."""
        pooled = node.started and node.path in self.run.pools.by_target and node.kind == "group"
        pooled = pooled or any(site.component is node for site in self._sites)
        return not node.done and not pooled

    def _can_be_read(self, path: str) -> bool:
        """A group that is still being filled lists the members that it has so far."""
        found = self.stack.current.get(path)
        if found is None or found.established:
            return found is not None
        return found.kind != "leaf" and found.action != "INIT" and self._holds_target(path)

    def _has_gone_ahead(self, path: str) -> bool:
        """It has no more to do with the pool, so the main walk has not waited, and will not come back."""
        assert self.run.top
        node = self.run.top.trail(path)[-1]
        return node.path == path and node.started

    def _is_guarded(self, path: str) -> bool:
        """Heat's hooks and restrictions are the main walk's to honour."""
        registry = self.definition.environment.registry
        return registry.names_resources and any(
            registry.listed(key, path) for key in ("hooks", "restricted_actions")
        )

    def _holds_target(self, path: str) -> bool:
        return any(f"{target}/".startswith(f"{path}/") for target in self.run.pools.by_target)


class _Republish(Step):
    """Works out the outputs of a container that the main walk still has open."""

    __slots__ = ("_container", "_walk")

    def __init__(self, walk: Walk, container: Container) -> None:
        super().__init__(walk.agenda)
        self._walk, self._container = walk, container

    def run(self) -> None:
        resource = self._container.resource
        if isinstance(self._container, Nested):
            resource.attributes, errors = _as_consumers_see(self._container).evaluate_outputs()
            resource.remember(errors=errors)
            self._walk.stack.touch(resource)
        self._walk.reader.forget(resource)
        self.finish()
