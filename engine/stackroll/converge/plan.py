"""A plan is the job itself, run by the same core on a copy of the stack, with results that are not known."""

import hashlib
from copy import copy

from stackroll.converge import requests
from stackroll.converge.decide import Decision, changed_properties
from stackroll.converge.facts import JobArrived
from stackroll.converge.node import Node
from stackroll.converge.placements import Placements, Stage, placement_of
from stackroll.converge.rehearsal import Rehearsal, Silent
from stackroll.converge.secrecy import shown_property
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.limits import Limits
from stackroll.placement.market import Market
from stackroll.rollout.schedule import Batch
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.gates import MemberAction
from stackroll_schemas.jobs import TemplateJob
from stackroll_schemas.plans import Plan, PlannedBatch, PlannedRollout, PropertyChange, ResourceChange
from stackroll_schemas.values import Value, is_unknown, reveal
from stackroll_workers.resource_type import Catalog, Change

_MAX_WARNINGS = 100


def make_plan(stack: Stack, arrived: JobArrived, catalog: Catalog, limits: Limits) -> Plan:
    """Raises Refused if the job would be, or if it would fail for a reason that is plain already."""
    return plan_and_place(stack, arrived, catalog, limits)[0]


def plan_and_place(
    stack: Stack, arrived: JobArrived, catalog: Catalog, limits: Limits
) -> tuple[Plan, Placements | None]:
    rehearsal = Rehearsal(stack, catalog, limits, lambda operations: requests.carry_out(operations, arrived))
    placements = rehearsal.place(_stage(arrived, arrived.market, limits)) if arrived.market else None
    twin, actions = rehearsal.copy()
    before = {path: resource for path, resource in twin.current.items() if path and resource.established}
    recorder = _Recorder(catalog, before)
    unused = [
        r for r in twin.resources.values() if r.path and r.action != "INIT" and r is not before.get(r.path)
    ]
    if refusal := rehearsal.play(twin, actions, recorder, placements):
        raise refusal
    changes = recorder.changes_leading_to(twin)
    dropped = stack.header.policies.keys() - twin.header.policies.keys()
    if placements:
        dropped |= stack.header.placement_policies - placements.policies.keys()
    plan = Plan(
        id="",
        revision=stack.header.revision,
        changes=changes,
        unchanged=sorted(before.keys() - {change.path for change in changes}),
        rollouts=list(recorder.rollouts.values()),
        placement={path: placed for path, row in twin.current.items() if (placed := placement_of(row))},
        dropped_policies=sorted(dropped),
        leftovers=sorted({resource.path for resource in unused if resource.id not in twin.resources}),
        warnings=recorder.warnings,
    )
    # The source is in the id because a plan does not show secrets, or values that are not known yet.
    plan.id = hashlib.sha256((arrived.source_digest + plan.model_dump_json()).encode()).hexdigest()[:32]
    return plan, placements


def _stage(arrived: JobArrived, market: Market, limits: Limits) -> Stage:
    assert arrived.definition
    strict = isinstance(arrived.job, TemplateJob)
    return Stage(market, arrived.definition.template.pins, limits.max_placement_seconds, strict)


class _Recorder(Silent):
    def __init__(self, catalog: Catalog, before: dict[str, Resource]) -> None:
        self._catalog = catalog
        self._before = {path: copy(resource) for path, resource in before.items()}
        self._changes: dict[str, ResourceChange] = {}
        self._consumers: set[tuple[str, str, bool]] = set()
        self.rollouts: dict[str, PlannedRollout] = {}
        self.warnings: list[Diagnostic] = []

    def decided(self, node: Node, have: Resource, decision: Decision, properties: dict[str, Value]) -> None:
        earlier = self._changes.get(node.path)
        if earlier and earlier.action != "update":
            return  # The create that follows once its old copy has gone, or a second walk's doubt.
        if earlier and earlier.wipes and decision.action == "update":
            return
        old = self._before[node.path].properties if node.path in self._before else {}
        if have.host and decision.action == "create" and node.path in self._before:
            decision = Decision("replace", reason="it is taken off its server, and put on again")
        assert decision.action != "keep"
        self._changes[node.path] = ResourceChange(
            path=node.path,
            type=node.declared_type,
            action=decision.action,
            certain=decision.certain,
            wipes=decision.wipes,
            reason=decision.reason,
            needs=list(node.needs),
            properties=self._differences(node, old, properties, replaces=decision.action == "replace"),
        )

    def _differences(self, node: Node, old: Value, new: Value, *, replaces: bool) -> list[PropertyChange]:
        kind = self._catalog.get(node.type) if replaces else None
        return [
            PropertyChange(
                name=name,
                old=shown_property(node.type, name, old.get(name)),
                new=shown_property(node.type, name, new.get(name)),
                forces_replacement=bool(kind and kind.change(reveal(new), {name}) is Change.REPLACE),
            )
            for name in sorted(changed_properties(old, new))
        ]

    def concluded(self, node: Node, container: Resource) -> None:
        old = self._before[node.path].properties if node.path in self._before else {}
        earlier = self._changes.get(node.path)
        new = container.properties
        change = earlier or ResourceChange(
            path=node.path,
            type=node.declared_type,
            action="update" if node.path in self._before else "create",
            certain=node.path not in self._before,  # Unless something in it is sure to change.
            needs=list(node.needs),
        )
        change.certain |= any(not is_unknown(new.get(name)) for name in changed_properties(old, new))
        change.properties = self._differences(node, old, new, replaces=False)
        self._changes[node.path] = change

    def warned(self, warning: Diagnostic) -> None:
        if len(self.warnings) < _MAX_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)

    def undetermined(self, node: Node) -> None:
        self._changes[node.path] = ResourceChange(
            path=node.path,
            type=node.declared_type,
            action="replace" if node.path in self._before else "create",
            certain=node.path not in self._before,
            reason="what it holds depends on a value that is not known yet",
        )

    def batch_opened(
        self, policy: str, batch: Batch, actions: dict[str, MemberAction], gates: list[str]
    ) -> None:
        empty = PlannedRollout(
            policy=policy, floor=batch.floor, lowest_in_service=batch.in_service, batches=[]
        )
        rollout = self.rollouts.setdefault(policy, empty)
        rollout.batches.append(PlannedBatch(members=actions, gates=gates, in_service=batch.in_service))
        rollout.lowest_in_service = min(rollout.lowest_in_service, batch.in_service)

    def consumer_seen(self, policy: str, path: str, deferred: bool) -> None:
        if (rollout := self.rollouts.get(policy)) is None:
            return
        listed = rollout.deferred_consumers if deferred else rollout.consumers
        if (seen := (policy, path, deferred)) not in self._consumers:
            self._consumers.add(seen)
            listed.append(path)

    def changes_leading_to(self, after: Stack) -> list[ResourceChange]:
        """Spare members come and go, and are left out."""
        changes = {path: change for path, change in self._changes.items() if path in after.current}
        for path, resource in self._before.items():
            if path not in after.current:
                reason = "its object is left in place" if self._is_left(path) else ""
                changes[path] = ResourceChange(
                    path=path, type=resource.declared_type, action="delete", reason=reason
                )
        for path in sorted(changes, reverse=True):  # What is inside a container comes before it.
            around = changes.get(path.rpartition("/")[0])
            if around and around.action == "update" and changes[path].certain:
                around.certain = True
        return [changes[path] for path in sorted(changes)]

    def _is_left(self, path: str) -> bool:
        resource = self._before.get(path)
        return bool(
            resource and (resource.retain or resource.external or self._is_left(path.rpartition("/")[0]))
        )
