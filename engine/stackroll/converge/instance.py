"""A component on one server. It is a leaf like any other, but for where its properties come from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from stackroll.converge.container import Container
from stackroll.converge.deploying import way_to
from stackroll.converge.leaf import Leaf
from stackroll.converge.node import Node
from stackroll.converge.state import Resource
from stackroll.converge.steps import WalkAgain
from stackroll.template.document import TemplateError
from stackroll.template.scope import child_path
from stackroll.template.wanted import Undetermined, Wanted
from stackroll_schemas.gates import MemberAction
from stackroll_schemas.values import UNKNOWN, Value, is_unknown, reveal
from stackroll_workers.software.model import OVER_SSH, POLLING, Reachable, instance_type

if TYPE_CHECKING:
    from stackroll.converge.component import Component
    from stackroll.converge.site import Site

INSTANCE = "Component::Instance"
"""What users see as the type, whichever transport implements it."""

_MAX_WALKS = 3


class InstanceLeaf(Leaf):
    __slots__ = ("_ground", "component", "host_path")

    def __init__(self, component: Component, name: str, host_path: str) -> None:
        walk, path = component.walk, child_path(component.path, name)
        super().__init__(walk, component, name, path, INSTANCE, walk.run.catalog[OVER_SSH])
        self.component, self.host_path = component, host_path
        self._ground: tuple[int, ...] = ()
        """The rows of its server and of its host, which are one unless that is a nested template."""

    def software(self) -> dict[str, Value]:
        return self.component.software

    def on(self, server: Value, connect: Value) -> Wanted:
        self.implementation = self.walk.run.catalog[instance_type(connect)]
        properties = self.software() | {"server": server, "connect": connect}
        return Wanted(INSTANCE, self.component.definition.place, properties)

    def new_incarnation(self) -> Resource:
        parent = self.component.resource.id
        return self.walk.stack.add(self.path, parent, "leaf", self.type, INSTANCE, host=self.host_path)

    def needed_ids(self) -> tuple[int, ...]:
        return (*self._ground, *self.component.used_ids())

    def _properties(self, have: Resource, wanted: Wanted) -> dict[str, Value]:
        return wanted.properties

    def _rival(self, properties: dict[str, Value]) -> Resource | None:
        """A copy on the same machine goes first, or its delete script would undo the new one's work."""
        if (machine := _machine(properties)) is UNKNOWN:
            return None
        copies = (row for row in (self.resource, *self.walk.stack.former(self.path)) if row.action != "INIT")
        return next((row for row in copies if row.host and _machine(row.properties) == machine), None)


class StandingInstance(InstanceLeaf):
    __slots__ = ()

    def __init__(self, component: Component, row: Resource) -> None:
        assert row.host
        super().__init__(component, row.name, row.host)

    def evaluate(self) -> Wanted:
        have = self.resource
        self._ground = have.needs[:2]
        return self.on(have.properties["server"], have.properties["connect"])


class HostedInstance(InstanceLeaf):
    __slots__ = ("_early", "_final", "host", "site")

    def __init__(self, site: Site, name: str, host: Node, *, final: bool) -> None:
        """If `final`, its member has had its turn."""
        super().__init__(site.component, name, host.path)
        self.site, self.host, self._final = site, host, final
        self.member = host.member
        self._early: dict[str, Value] | None = None

    def visit(self) -> None:
        site = self.site
        site.component.start.finish()
        self.wait_for(site.component.opened)
        if self._final:
            for needed in site.ahead_of:
                self.wait_for(needed)
        elif site.ahead_of and not self._acted:
            return self._visit_early()
        return None if self.blockers else super().visit()

    def software(self) -> dict[str, Value]:
        return self._early or self.component.software

    def evaluate(self) -> Wanted:
        server = self._server()
        self._ground = (server.id, self.host.resource.id)
        return self.on(server.physical_id, way_to(self.walk.run, server, self.component.hosting.place))

    def may_change(self, action: MemberAction, *, certain: bool = True) -> bool:
        if self._final and self.site.pool:
            self._roll_again(self.site.pool.name)
        return super().may_change(action, certain=certain)

    def _roll_again(self, policy: str) -> None:
        operation = self.walk.stack.operation
        if self.walk.observer.rehearsing:
            return self.walk.observer.consumer_seen(policy, self.component.path, deferred=True)
        if operation.walked_for.count(self.component.path) >= _MAX_WALKS + len(operation.signalled):
            self.fail("its inputs are different each time that they are worked out")
        operation.walked_for.append(self.component.path)
        self.walk.stack.changes.header = True
        raise WalkAgain

    def _visit_early(self) -> None:
        site, member = self.site, self.member
        assert member
        for step in (site.prepared(), *site.needed_on(member)):
            self.wait_for(step)
        if self.blockers:
            return None
        is_premature = not member.admitted and site.reads_what_moves
        software: Any = UNKNOWN if is_premature else site.software_for_now()
        if software is not UNKNOWN and (self.walk.observer.rehearsing or not is_unknown(software)):
            self._early = software
            return super().visit()
        if not member.admitted and site.components_ahead_of:
            return member.park(self, "update")  # An earlier batch will make what it reads.
        if member.pool.native and member.admitted and self._is_on_new_server():
            needed = ", ".join(repr(node.name) for node in site.ahead_of if not node.done)
            self.fail(
                f"its server is new, and its inputs from {needed} cannot be known until the pool has rolled; "
                "add those in an update of their own first"
            )
        return self.finish()  # It is left to the second look.

    def _is_on_new_server(self) -> bool:
        walk = self.walk
        return not walk.observer.rehearsing and self._server().established == walk.stack.operation.id

    def _server(self) -> Resource:
        walk, host = self.walk, self.host
        servers = list(_servers_in(host))
        if len(servers) > 1:
            named = walk.reader.reference(host.path)
            servers = [found for found in servers if named in (UNKNOWN, found.physical_id)]
            servers = servers[:1] if named is UNKNOWN else servers
        if len(servers) == 1 and servers[0].established:
            return servers[0]
        if walk.between_batches or walk.observer.rehearsing:
            raise Undetermined
        hint = "with several, name one in the template's output OS::stack_id"
        raise TemplateError(f"{host.path!r} must have one server", self.component.hosting.place, hint)


def _servers_in(node: Node) -> Iterator[Resource]:
    if isinstance(node, Container):
        for inner in node.nodes.values():
            yield from _servers_in(inner)
    elif isinstance(node, Leaf) and issubclass(node.implementation, Reachable):
        if row := node.walk.stack.current.get(node.path):
            yield row


def _machine(properties: dict[str, Value]) -> Any:
    connect = properties.get("connect")
    return reveal(properties.get("server")) if connect == POLLING else connect
