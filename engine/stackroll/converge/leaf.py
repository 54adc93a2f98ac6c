"""Converges one resource that has nothing inside it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stackroll.converge import adopting, deploying, repairs
from stackroll.converge.decide import KEEP, Decision, changed_properties, decide, wipes
from stackroll.converge.node import Deferred, Node
from stackroll.converge.state import Resource
from stackroll.converge.steps import Halt
from stackroll.template.document import TemplateError
from stackroll.template.properties import normalise
from stackroll.template.wanted import Wanted
from stackroll_schemas.values import UNKNOWN, Value, is_unknown, reveal, same
from stackroll_workers.guests.deployments import Deployment
from stackroll_workers.placed import PLACEMENT, Placeable, without_placement
from stackroll_workers.resource_type import Change, ResourceType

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
        if have.task and walk.actions.waits.is_inherited(have) and self._still_wants(have):
            walk.actions.waits.carry_on(have)
        for copy in (have, *former):
            if copy.task and (copy is have or not copy.task.wait):  # The last sweep minds an old copy's.
                return walk.actions.wait(copy, self)
            if copy.status == "FAILED" and copy.operation == walk.stack.operation.id:
                if copy is have or copy.action == "DELETE":
                    raise self.halt(copy.reason)
        if self._acted and self._acted[0] is have and have.established:
            return self._settle(*self._acted)
        if have.kind != "leaf" and not have.established:
            return self._set_aside()
        wanted = self.evaluate()
        properties = self._properties(have, wanted) if wanted.external_id is None else {}
        if have.status == "FAILED" and not have.established:
            return self._clear_away(have, "create")
        if wanted.external_id is not None or (have.external and have.type == self.type):
            return self._refer_to_external(have, wanted)
        decision = decide(self.implementation, have, properties, wanted.metadata or None, former)
        if decision is KEEP and self.implementation.made_anew and walk.is_new_revision:
            if have.established != walk.stack.operation.id:
                decision = Decision("replace", reason="every update replaces it")
        if walk.between_batches and not walk.refreshes(self, decision, [properties, wanted.metadata]):
            raise Deferred
        if decision.action == "keep":
            return self._keep(have, wanted, properties) if self.may_pass() else None
        action = "replace" if decision.action == "restore" else decision.action
        if walk.stack.operation.guards_state and not walk.observer.rehearsing:
            if repairs.loses_data(walk.run.catalog, have, decision, properties):
                raise Halt(repairs.consent_needed([self.path]), hold=True)
        if decision.action == "replace":
            self._require_handover(have, properties)
        if self.may_change(action, certain=decision.certain):
            walk.observer.decided(self, have, self._with_harms(decision, have, properties), properties)
            self._carry_out(decision, have, wanted, properties)
        return None

    def _properties(self, have: Resource, wanted: Wanted) -> dict[str, Value]:
        kind, place = self.implementation, wanted.place / "properties"
        given = kind.inline(wanted.properties, self.walk.reader.content_of)
        if PLACEMENT in given:
            raise TemplateError(f"{self.path!r} has no property {PLACEMENT!r}", place.key(PLACEMENT))
        normal = normalise(kind.Properties, given, place, repr(self.path), stand_ins=have.properties)
        if kind.awaits_signals and issubclass(kind, Deployment):
            return deploying.resolve(self.walk.run, self, have, normal, place)
        return self._staying_put(normal, have) if have.type == self.type else normal

    def _still_wants(self, have: Resource) -> bool:
        """Whether the template asks for just what an earlier request is waiting for."""
        wanted = self.evaluate()
        if have.type != self.type or wanted.external_id is not None:
            return False
        properties = self._properties(have, wanted)
        changed = changed_properties(have.aimed_at, properties)
        return not changed or self.implementation.change(reveal(properties), changed) is Change.RECORD

    def _placed(self, properties: dict[str, Value]) -> dict[str, Value]:
        """The properties of a server that is new or resized, with its host."""
        model, stack = self.implementation.Properties, self.walk.stack
        if not issubclass(model, Placeable):
            return properties
        placements, wish, properties = stack.placements, model.wish(properties), without_placement(properties)
        if wish.of_nova and (placements is None or self.path in stack.operation.adopt):
            return properties
        if placements and not placements.claim:
            placements.asked[self.path] = wish
            return properties | {PLACEMENT: UNKNOWN}
        if placements and not placements.is_ours(self.path, wish):
            return properties
        if placements is None or placements.asked.get(self.path) != wish:
            self.fail(
                "it has no host, since it was not plain at the start that it would be created; apply again"
            )
        return properties | {PLACEMENT: placements.decided[self.path].stored()}

    def _staying_put(self, properties: dict[str, Value], existing: Resource) -> dict[str, Value]:
        """An existing server's properties, with its host."""
        kept, placements = existing.properties.get(PLACEMENT), self.walk.stack.placements
        if kept is None:
            return without_placement(properties) if PLACEMENT in properties else properties
        return properties | {PLACEMENT: placements.as_reached_now(kept) if placements else kept}

    def _set_aside(self) -> None:
        """A nested template or a group that was begun here and never finished is deleted with the rest."""
        if self.walk.between_batches:
            raise Deferred
        stack = self.walk.stack
        if copies := [copy for copy in stack.former(self.path) if copy.established]:
            stack.restore(max(copies, key=lambda copy: copy.id))
        else:
            self.new_incarnation()
        self.wake()

    def _carry_out(
        self, decision: Decision, have: Resource, wanted: Wanted, properties: dict[str, Value]
    ) -> None:
        walk, stack = self.walk, self.walk.stack
        if decision.original:
            if not walk.run.vouches_for(decision.original, self):
                return None
            stack.restore(decision.original)
            decision.original.operation = stack.operation.id
            stack.report(decision.original, "UPDATE", "COMPLETE", decision.reason)
            return self._keep(decision.original, wanted, self._staying_put(properties, decision.original))
        if decision.action == "update":
            if wipes(self.implementation, properties, decision.changed):
                if walk.run.vacates(have, self):
                    return None
                have.remember(wiped_in=stack.operation.id)
            target = have
            if "flavor" in decision.changed:
                properties = self._placed(properties)
        elif self.member and self.member.detaches(self, have):
            return None
        elif rival := self._rival(properties):
            return self._clear_away(rival, "replace")
        else:
            properties = self._placed(properties)
            target = self.new_incarnation() if have.established else have
            target.kind, target.type, target.properties = "leaf", self.type, properties
        self.describe(target, wanted)
        target.metadata = wanted.metadata or None
        self._acted = (target, wanted)
        if not decision.acts:
            target.operation = stack.operation.id
            stack.report(target, "UPDATE", "IN_PROGRESS")
            stack.report(target, "UPDATE", "COMPLETE")
        elif decision.action == "update":
            walk.actions.start(target, "update", properties)
        elif (adopted := stack.operation.adopt.get(self.path)) is not None:
            adopting.adopt(self, target, reveal(adopted))
        else:
            walk.actions.start(target, "create")
        if target.status == "FAILED":
            raise self.halt(target.reason)
        return walk.actions.wait(target, self) if target.task else self._settle(target, wanted)

    def _with_harms(self, decision: Decision, have: Resource, properties: dict[str, Value]) -> Decision:
        """For a plan, what the action's name does not tell."""
        if not self.walk.observer.rehearsing:
            return decision
        harm, updates = "", decision.action == "update" and decision.acts
        if updates and wipes(self.implementation, properties, decision.changed):
            harm = "its disk is wiped"
        elif updates and have.broken and wipes(self.implementation, properties, properties.keys()):
            harm = "its disk may be wiped"  # The failed update may have changed anything, and is undone.
        elif decision.action == "replace" and self._rival(properties) is have:
            harm = "it is deleted before the new one is made"
        reason = "; ".join(filter(None, (decision.reason, harm)))
        return replace(decision, reason=reason, wipes=updates and bool(harm))

    def _require_handover(self, have: Resource, properties: dict[str, Value]) -> None:
        kind, is_gone = self.implementation, have.finding and have.finding.kind == "gone"
        if have.type == self.type and not is_gone and (lost := kind.takes_along(reveal(have.properties))):
            if lost & {*kind.holdings(reveal(properties)), *kind.takes_along(reveal(properties))}:
                self.fail(
                    "it cannot be replaced, since the new one needs a volume that is deleted with the old; "
                    "undo the change, or give it a copy of the volume"
                )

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
        if self.may_change(action) and not self.walk.run.vacates(copy, self):
            if copy.task:  # An agent has been asked to delete it already.
                self.walk.actions.waits.carry_on(copy)
            else:
                self.walk.discard(copy, retained=copy.retain)
            if copy.task:
                self.walk.actions.wait(copy, self)
            else:
                self.wake()

    def _keep(self, have: Resource, wanted: Wanted, properties: dict[str, Value]) -> None:
        stack, metadata = self.walk.stack, wanted.metadata or None
        if not have.external and not same([have.properties, have.metadata], [properties, metadata]):
            have.properties, have.metadata = properties, metadata
            self.walk.actions.ledger.mark_again(have)  # A value may be the same, and newly secret.
        if have.status == "FAILED" and not have.failed_its_check:
            have.operation = stack.operation.id
            stack.report(have, "UPDATE", "COMPLETE")
        self._settle(have, wanted)

    def _settle(self, have: Resource, wanted: Wanted) -> None:
        self.describe(have, wanted)
        if (name := self.implementation.inlined_attribute) and not have.external:
            self.walk.reader.offer_content(have, name)
        self.complete(have)

    def _refer_to_external(self, have: Resource, wanted: Wanted) -> None:
        """As in Heat, an object is never handed into or out of the stack's care by an update."""
        walk, external_id = self.walk, wanted.external_id
        if have.established and have.type == self.type:
            kept = is_unknown(external_id) or reveal(have.physical_id) == reveal(external_id)
            if not (have.external and kept):
                raise self.halt("the external_id of an existing resource cannot be added, changed or removed")
            return self._keep(have, wanted, {})
        if walk.between_batches:
            raise Deferred
        decision = Decision("replace" if have.established else "create", reason="it is external")
        if self.may_change("replace" if have.established else "create"):
            walk.observer.decided(self, have, decision, {})
            target = self.new_incarnation() if have.established else have
            target.type, target.external = self.type, True
            walk.actions.ledger.take_on(target, "CHECK", external_id, {})
            self._settle(target, wanted)
        return None
