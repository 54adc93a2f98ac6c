"""A component on one of the resources that host it, and what its instances there wait for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stackroll.converge.group import GroupNode
from stackroll.converge.instance import HostedInstance
from stackroll.converge.node import Node
from stackroll.converge.references import reachable
from stackroll.converge.steps import Step
from stackroll.template.components import instance_name
from stackroll.template.document import TemplateError
from stackroll_schemas.values import UNKNOWN, Value

if TYPE_CHECKING:
    from stackroll.converge.component import HostedComponent
    from stackroll.converge.members import Member
    from stackroll.converge.pool import Pool


@dataclass(slots=True)
class _Turn:
    """What the instances that a pool has admitted together have in common."""

    admitted: list[Member]
    prepared: Step
    software: Value = None


class Site(Step):
    """Done when the host is, with all the instances on it."""

    def __init__(self, component: HostedComponent, host: Node) -> None:
        super().__init__(component.agenda)
        self.component, self.host = component, host
        self.members: dict[str, Node] | None = None
        """Once the host has begun: its servers, by the name of the instance that each would have."""
        self.pool: Pool | None = None
        self.cleared = Step(self.agenda)
        """Done when the instances have nothing but their servers to wait for."""
        self.ahead_of: list[Node] = []
        """What the component needs, and the instances cannot wait for. With any, they go early."""
        self._instances: list[HostedInstance] = []
        self._turn: _Turn | None = None
        host.sites = (*host.sites, self)
        self.wait_for(host)

    @property
    def is_equipping(self) -> bool:
        """Whether it may yet change, on a host that no pool holds to account."""
        host = self.host
        pooled = self.pool or host.path in host.walk.run.pools.by_target
        return not (pooled or self.done)

    def attach(self) -> None:
        """Call when the host has its members, and any pool has taken charge of them."""
        host, component = self.host, self.component
        if isinstance(host, GroupNode):
            self.members = {instance_name(host.name, name): node for name, node in host.nodes.items()}
        else:
            self.members = {instance_name(host.name): host}
        first = next(iter(self.members.values()), None)
        if first and (member := first.as_member):
            self.pool = member.pool
            member.pool.sites.append(self)
            component.walk.run.pooled_sites.append(self)
        for needed in component.awaited:
            self._follow(needed)
        self.cleared.wake()
        if component.hosting.once:
            return component.choose_once(self)
        for name in self.members:
            self.place(name)
        return None

    def place(self, name: str) -> None:
        assert self.members
        self.component.nodes[name] = instance = self._spawn(name, self.members[name])
        self._instances.append(instance)
        self.wait_for(instance)

    def equip(self, spare: Node) -> None:
        if not self.component.hosting.once:
            self._spawn(instance_name(self.host.name, spare.name), spare)

    def longest_staying(self) -> list[tuple[str, Node]]:
        """The members, with those last that a shrink would take first."""
        members = list((self.members or {}).items())
        is_reversed = members and isinstance(self.host, GroupNode) and self.host.group.oldest_leaves_first
        return members[::-1] if is_reversed else members

    def second_looks(self) -> Iterator[HostedInstance]:
        """For each instance that went early, one that goes by the final values."""
        walk = self.component.walk
        for instance in self._instances if self.ahead_of else ():
            # In a plan, what has run has unknown results, and could never be found unchanged.
            if not (walk.observer.rehearsing and instance.resource.operation == walk.stack.operation.id):
                yield HostedInstance(self, instance.name, instance.host, final=True)

    # Going early.

    @property
    def components_ahead_of(self) -> list[HostedComponent]:
        return self.component.among(self.ahead_of)

    @property
    def reads_what_moves(self) -> bool:
        """If so, its inputs are about to change, though they look the same."""
        read = (c for c in self.components_ahead_of if c.hosting.once and c.path in self.component.sources)
        rows = (self.host.walk.stack.current.get(node.path) for once in read for node in once.nodes.values())
        return not all(row and row.established for row in rows)

    def needed_on(self, member: Member) -> list[Step]:
        return [part for needed in self.ahead_of if (part := member.instances.get(needed.path))]

    def turns(self) -> Iterator[tuple[str, int]]:
        """Ranks that put members after those which have yet to get a component that they need."""
        for needed in self.components_ahead_of:
            if not all(instance.done for instance in needed.nodes.values()):
                for instance in self._instances:
                    if instance.member and needed.path not in instance.member.instances:
                        yield instance.host.path, needed.order

    def prepared(self) -> Step:
        """Done when the members that were last admitted have all that the component needs of them."""
        assert self.pool
        if self._turn is None or self._turn.admitted is not self.pool.admitted:
            self._turn = _Turn(self.pool.admitted, prepared := Step(self.agenda))
            reads_servers = len(self.components_ahead_of) < len(self.ahead_of)
            for member in self.pool.admitted:
                for part in (*self.needed_on(member), *([member.built] if reads_servers else ())):
                    prepared.wait_for(part)
            if not prepared.blockers:
                prepared.finish()
        return self._turn.prepared

    def software_for_now(self) -> Value:
        """Ask when `prepared` is done. UNKNOWN if the inputs cannot be worked out yet."""
        assert self._turn
        if self._turn.software is None:
            try:
                self._turn.software = self.component.read_software()
            except TemplateError:  # If it is wrong with the final values too, it is reported then.
                self._turn.software = UNKNOWN
        return self._turn.software

    def stop_waiting(self) -> None:
        self.ahead_of = [needed for needed in self.component.awaited if not needed.done]
        self.cleared.finish()

    def _follow(self, needed: Node) -> None:
        sites = [
            site for other in self.component.among([needed] if self.pool else []) for site in other.hosts
        ]
        elsewhere = [site for site in sites if not self._shares_pool_with(site.host)]
        if self._shares_pool_with(needed) or len(elsewhere) < len(sites):
            self.ahead_of.append(needed)
            for site in elsewhere:
                self.cleared.wait_for(site)
        else:
            self.cleared.wait_for(needed)

    def _shares_pool_with(self, node: Node) -> bool:
        pool = self.pool
        return pool is not None and (node is self.host or pool.owner.pools.by_target.get(node.path) is pool)

    def _spawn(self, name: str, host: Node) -> HostedInstance:
        component, member = self.component, host.as_member
        component.walk.count(component.definition.place)
        instance = HostedInstance(self, name, host, final=bool(member and member.done))
        if component.is_stored and not component.walk.between_batches:
            _ = instance.resource  # Listed from the start, as not yet begun.
        instance.wait_for(member.built if member else host)
        instance.wait_for(self.cleared)
        instance.wake()
        if member:
            member.add(component.path, instance)
        return instance


def break_deadlock(sites: Iterable[Site]) -> bool:
    """A pool waits for an instance, which waits for something that follows the pool. Let one go early.

    The one that waits for the fewest components goes, since servers can well be read as they stand.
    """

    def components_awaited(site: Site) -> int:
        nodes, needs = site.component.owner.nodes, site.component.owner.scope.graph.needs
        earlier = (nodes[name] for name in reachable([site.component.name], needs.__getitem__))
        return sum(not component.done for component in site.component.among(earlier))

    blocked = [site for site in sites if not site.cleared.done]
    if blocked:
        min(blocked, key=components_awaited).stop_waiting()
    return bool(blocked)
