"""Converges one resource that has nothing inside it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stackroll.converge.decide import Decision, decide
from stackroll.converge.node import Deferred, Node
from stackroll.converge.state import Resource
from stackroll.template.properties import normalise
from stackroll.template.wanted import Wanted
from stackroll_schemas.values import Value, is_unknown, reveal, same
from stackroll_workers.resource_type import Computed, ResourceType

if TYPE_CHECKING:
    from stackroll.converge.container import Container
    from stackroll.converge.walk import Walk


class Leaf(Node):
    __slots__ = ("_acted", "implementation")
    kind = "leaf"

    def __init__(
        self,
        walk: Walk,
        parent: Container,
        name: str,
        path: str,
        declared_type: str,
        implementation: type[ResourceType[Any]],
    ) -> None:
        super().__init__(walk, parent, name, path, declared_type)
        self.implementation = implementation
        self._acted: tuple[Resource, Wanted] | None = None

    @property
    def type(self) -> str:
        return self.implementation.name

    def visit(self) -> None:
        walk, have = self.walk, self.resource
        former = walk.stack.former(self.path)
        for copy in (have, *former):
            if copy.task:
                return walk.actions.wait(copy, self)
            if copy.status == "FAILED" and copy.operation == walk.stack.operation.id:
                if copy is have or copy.action == "DELETE":
                    raise self.halt(copy.reason)
        if self._acted and self._acted[0] is have and have.established:
            return self._settle(*self._acted)
        wanted = self.evaluate()
        if wanted.external_id is not None:
            return self._refer_to_external(have, wanted)
        model, place = self.implementation.Properties, wanted.place / "properties"
        given = self.implementation.inline(wanted.properties, walk.reader.content_of)
        properties = normalise(model, given, place, repr(self.path), stand_ins=have.properties)
        if have.status == "FAILED" and not have.established:
            return self._clear_away(have, "create")
        decision = decide(self.implementation, have, properties, wanted.metadata or None, former)
        if walk.between_batches and not walk.refreshes(self, decision, [properties, wanted.metadata]):
            raise Deferred
        if decision.action == "keep":
            return self._keep(have, wanted, properties)
        self._refuse_if_restricted(decision)
        if self.may_change("replace" if decision.action == "restore" else decision.action):
            walk.observer.decided(self, have, decision, properties)
            self._carry_out(decision, have, wanted, properties)
        return None

    def _carry_out(
        self, decision: Decision, have: Resource, wanted: Wanted, properties: dict[str, Value]
    ) -> None:
        walk, stack = self.walk, self.walk.stack
        if decision.original:
            stack.restore(decision.original)
            decision.original.operation = stack.operation.id
            stack.report(decision.original, "UPDATE", "COMPLETE", decision.reason)
            return self._keep(decision.original, wanted, properties)
        if decision.action == "update":
            target, needs = (
                have,
                tuple({*have.needs, *self.needed_ids()}),
            )  # Until it succeeds, it may use both.
        elif rival := self._rival(properties):
            return self._clear_away(rival, "replace")
        else:
            target, needs = self.new_incarnation() if have.established else have, self.needed_ids()
            target.kind, target.type, target.properties = "leaf", self.type, properties
        self.describe(target, wanted, needs)
        target.metadata = wanted.metadata or None
        self._acted = (target, wanted)
        if not decision.acts:
            target.operation = stack.operation.id
            stack.report(target, "UPDATE", "IN_PROGRESS")
            stack.report(target, "UPDATE", "COMPLETE")
        elif decision.action == "update":
            walk.actions.start(target, "update", properties)
        elif (adopted := stack.operation.adopt.get(self.path)) is not None:
            self._adopt(target, reveal(adopted))
        else:
            walk.actions.start(target, "create")
        return walk.actions.wait(target, self) if target.task else self._settle(target, wanted)

    def _adopt(self, target: Resource, adopted: dict[str, Any]) -> None:
        kind, actions = self.implementation, self.walk.actions
        known = actions.foreseen(kind, target.properties)
        attributes = known if issubclass(kind, Computed) else known | adopted["attributes"]
        actions.take_on(target, "ADOPT", adopted["physical_id"] or self.walk.stack.key(target), attributes)

    def _rival(self, properties: dict[str, Value]) -> Resource | None:
        """An older copy that holds something which the new one needs."""
        if wanted := self.implementation.holdings(reveal(properties)):
            for copy in (self.resource, *self.walk.stack.former(self.path)):
                same_type = copy.type == self.type and copy.action != "INIT"
                if same_type and wanted & self.implementation.holdings(reveal(copy.properties)):
                    return copy
        return None

    def _clear_away(self, copy: Resource, action: Any) -> None:
        """Delete a copy before the next is made: one that holds something, or what a failed create left."""
        if self.walk.between_batches:
            raise Deferred
        if self.may_change(action):
            self.walk.discard(copy, retained=copy.retain)
            if copy.task:
                self.walk.actions.wait(copy, self)
            else:
                self.wake()

    def _keep(self, have: Resource, wanted: Wanted, properties: dict[str, Value]) -> None:
        stack, metadata = self.walk.stack, wanted.metadata or None
        if have.external or not same([have.properties, have.metadata], [properties, metadata]):
            have.properties, have.metadata, have.external = properties, metadata, False
            self.walk.actions.mark_again(have)  # A value may be the same, and newly secret.
        if have.status == "FAILED":
            have.operation = stack.operation.id
            stack.report(have, "UPDATE", "COMPLETE")
        self._settle(have, wanted)

    def _settle(self, have: Resource, wanted: Wanted) -> None:
        self.describe(have, wanted, self.needed_ids())
        if (name := self.implementation.inlined_attribute) and not have.external:
            self.walk.reader.offer_content(have, name)
        self.complete(have)

    def _refer_to_external(self, have: Resource, wanted: Wanted) -> None:
        external_id = wanted.external_id
        if (
            have.established
            and not is_unknown(external_id)
            and reveal(have.physical_id) != reveal(external_id)
        ):
            self.fail("the external_id of an existing resource cannot change")
        if not have.established:
            if self.walk.between_batches:
                raise Deferred
            if not self.may_change("create"):
                return
            self.walk.observer.decided(self, have, Decision("create", reason="it is external"), {})
            have.kind, have.type = "leaf", self.type
            self.walk.actions.take_on(have, "CHECK", external_id, {})
        if not have.external:
            have.external = True
            self.walk.stack.touch(have)
        self._settle(have, wanted)

    def _refuse_if_restricted(self, decision: Decision) -> None:
        action = "replace" if decision.action == "restore" else decision.action
        if decision.certain and action in self.walk.restricted_actions(self.path):
            self.fail(f"it needs the action {action!r}, which the environment's restricted_actions forbids")
