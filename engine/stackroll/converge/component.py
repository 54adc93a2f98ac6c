"""A component in use: a container whose leaves are its instances, one on each server that hosts it.

An instance waits for its own server, and for all that the component needs. In a pool it is also a part
of its server's member, and so it cannot wait for what the pool itself has to finish first. There it goes
*early*, on the values of the moment, and is looked at again once everything is complete. If it then
differs, the stack is walked again, and the pool rolls it like any other change.
"""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

from stackroll.converge.container import Container
from stackroll.converge.equipped import seeing_only_equipped
from stackroll.converge.instance import StandingInstance
from stackroll.converge.node import Deferred, Node
from stackroll.converge.reading import Reader
from stackroll.converge.references import reachable
from stackroll.converge.site import Site
from stackroll.converge.steps import Step
from stackroll.template.components import read_software
from stackroll.template.scope import child_path, lineage
from stackroll.template.template import COMPONENT
from stackroll.template.wanted import Undetermined, Wanted
from stackroll_schemas.values import Value

if TYPE_CHECKING:
    from stackroll.converge.nested import Nested
    from stackroll.converge.walk import Walk


class Component(Container):
    kind = "group"

    def __init__(self, walk: Walk, parent: Nested, name: str) -> None:
        super().__init__(walk, parent, name, child_path(parent.path, name), COMPONENT)
        self.owner = parent
        self.definition, self.hosting = parent.template.resources[name], parent.scope.graph.hosting[name]

    @property
    def type(self) -> str:
        return COMPONENT

    @cached_property
    def software(self) -> dict[str, Value]:
        """The same for every instance. Ask once all that it needs is complete."""
        return self.read_software()

    def read_software(self) -> dict[str, Value]:
        """A batch that takes a member out of service does not make it any less of a peer."""
        scope, walk = copy(self.owner.scope), self.walk
        scope.world = Reader(walk.stack, walk.run.catalog, steady=not walk.between_batches)
        return read_software(
            self.definition, seeing_only_equipped(walk.run, scope) if walk.between_batches else scope
        )

    def used_ids(self) -> tuple[int, ...]:
        current, prefix = self.walk.stack.current, self.owner.path
        return tuple(row.id for name in self.hosting.after if (row := current.get(child_path(prefix, name))))

    def evaluate(self) -> Wanted:
        return Wanted(COMPONENT, self.definition.place, {})

    def require_adopted(self) -> None:
        """Its instances are not all known until it closes."""


class HostedComponent(Component):
    def __init__(self, walk: Walk, parent: Nested, name: str) -> None:
        super().__init__(walk, parent, name)
        self.hosts: list[Site] = []
        self.awaited: list[Node] = []
        self.order = 0
        """It is greater than that of each component that it needs."""
        self.start, self.opened = Step(self.agenda), Step(self.agenda)
        """The first instance that is free to run finishes the one, and then waits for the other."""
        self._looked_again = False
        self.wait_for(self.start)

    def follow(self, needed: Node) -> None:
        if needed.name in self.hosting.after:
            self.awaited.append(needed)
        if needed.name in self.hosting.servers:
            self.hosts.append(Site(self, needed))
        self.start.wait_for(needed)

    @staticmethod
    def among(nodes: Iterable[Node]) -> list[HostedComponent]:
        return [node for node in nodes if isinstance(node, HostedComponent)]

    @cached_property
    def sources(self) -> set[str]:
        """The paths of all that its inputs come from, at any remove."""
        inputs = self.walk.run.pools.references(self.owner).inputs
        return {child_path(self.owner.path, name) for name in reachable([self.name], inputs.__getitem__)}

    @cached_property
    def forerunners(self) -> set[str]:
        """The paths of all that its instances wait for but their own servers, at any remove."""
        awaited, needs = (node.name for node in self.awaited), self.owner.scope.graph.needs
        return {child_path(self.owner.path, name) for name in reachable(awaited, needs.__getitem__)}

    @property
    def is_stored(self) -> bool:
        return self._fits(self.resource)

    def open(self, wanted: Wanted) -> bool:
        if not self.prepare(wanted):
            return False
        # The choice may have waited for a later host, and come when the chosen one's site was done.
        chosen = self.nodes.values() if self.hosting.once else ()
        for step in (*self.hosts, *self.awaited, *chosen):
            self.wait_for(step)
        self.opened.finish()
        return True

    def close(self) -> None:
        if not all(site.members is not None for site in self.hosts):
            raise Undetermined
        if not self._looked_again:
            self._looked_again = True
            for instance in [late for site in self.hosts for late in site.second_looks()]:
                self.wait_for(instance)
                instance.wake()
        if not self.blockers and self.may_shed():
            assert self.wanted
            Container.require_adopted(self)
            self.describe(self.resource, self.wanted)
            self.walk.reader.forget(self.resource)
            leaving = sorted(child.name for child in self.leaving())
            self.conclude(self.hosting.stated, None, {"size": len(self.nodes), "leaving": leaving})

    def choose_once(self, site: Site) -> None:
        """The server that has it keeps it. Another is chosen once all are known, and none of them does."""
        assert site.members is not None
        if self.nodes:
            return None
        stack = self.walk.stack
        unknown = {other.host.path for other in self.hosts if other.members is None}
        rows = sorted(stack.children(self.resource), key=lambda row: (not row.established, row.id))
        claims = [(row.name, row.host or "") for row in rows if row.current]
        for name, server in (*claims, *((name, "") for name in self.walk.adopted.get(self.path, ()))):
            if keeper := next((other for other in self.hosts if name in (other.members or ())), None):
                return keeper.place(name)
            if not unknown.isdisjoint(lineage(server)):  # It had it first, as after an aborted move.
                return None
        # A pool deletes a member without waiting for the other hosts, so it moves inside that group.
        left = {path for _, server in claims for path in lineage(server)}
        home = [other for other in self.hosts if other.pool and other.host.path in left]
        if unknown and not home:
            return None
        offered = [
            (other, name, host) for other in home or self.hosts for name, host in other.longest_staying()
        ]
        # On a new server it disturbs nothing that is in service.
        for other, name, _ in sorted(offered, key=lambda offer: bool(offer[2].resource.established))[:1]:
            other.place(name)
        return None


class StandingComponent(Component):
    """A consumer, between batches: its instances are brought up to date on the servers that they are on."""

    def open(self, wanted: Wanted) -> bool:
        walk, have, main = self.walk, self.resource, self.owner.nodes.get(self.name)
        hosts = {child_path(self.owner.path, server) for server in self.hosting.servers}
        pooled = isinstance(main, HostedComponent) and any(site.pool for site in main.hosts)
        if pooled or not hosts.isdisjoint(walk.run.pools.by_target) or not self._fits(have):
            raise Deferred
        for row in walk.reader.serving(have).values():
            if not hosts.isdisjoint(lineage(row.host or "")):
                self.nodes[row.name] = instance = StandingInstance(self, row)
                self.wait_for(instance)
                instance.wake()
        return True

    def close(self) -> None:
        have = self.resource
        self.walk.reader.forget(have)
        self.conclude(have.properties, None, have.data)


def host_components(template: Nested) -> None:
    """Call once the template's nodes follow what they need, and before any is woken."""
    graph, nodes = template.scope.graph, template.nodes
    hosted: dict[str, list[str]] = {}
    for order, (name, hosting) in enumerate(graph.hosting.items(), 1):
        component = nodes[name]
        assert isinstance(component, HostedComponent)
        component.order = order
        component.start.wake()
        for server in hosting.servers:
            hosted.setdefault(server, []).append(name)
    # New servers are listed only once they have their components, unless those need the list.
    added: dict[str, list[str]] = {}
    for server, names in hosted.items():
        if readers := [
            name for name in graph.readers.get(server, ()) if _may_send_work_to(nodes[server], nodes[name])
        ]:
            earlier = set(reachable(names, lambda name: (*graph.needs[name], *added.get(name, ()))))
            for reader in (nodes[name] for name in readers if name not in earlier):
                added.setdefault(reader.name, []).extend(names)
                for name in names:
                    if isinstance(reader, HostedComponent):
                        reader.awaited.append(nodes[name])
                    else:
                        reader.wait_for(nodes[name])


def _may_send_work_to(host: Node, reader: Node) -> bool:
    """Whether the reader may put the host's new servers to use at once. In a first create nothing does."""
    pools = host.walk.run.pools
    if host.kind == "group":
        return pools.predates(host.path) or pools.predates(reader.path)
    # Components on two servers that read each other's address start side by side. A pool has its own order.
    exempt = isinstance(reader, Component) or host.path in pools.by_target
    return not exempt and pools.predates(reader.path)
