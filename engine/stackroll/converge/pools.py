"""The pools of one run, and which resource belongs to which."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stackroll.converge.departures import note_listing
from stackroll.converge.group import GroupNode
from stackroll.converge.members import Member, Target
from stackroll.converge.nested import Nested
from stackroll.converge.node import Node
from stackroll.converge.pool import Pool
from stackroll.converge.references import References
from stackroll.converge.state import Listing
from stackroll.converge.steps import Step
from stackroll.template.policies import declared_policies, parse_policy
from stackroll.template.scope import Scope, child_path, lineage
from stackroll_schemas.values import same

if TYPE_CHECKING:
    from stackroll.converge.run import Run


class Pools:
    def __init__(self, owner: Run) -> None:
        self._owner, self._stack = owner, owner.stack
        self.by_name: dict[str, Pool] = {}
        self.by_target: dict[str, Pool] = {}
        self.declared: dict[str, Any] = {}
        """The settings of each policy that the definition has."""
        self.sleeping: set[Pool] = set()
        self._references: dict[Nested, References] = {}
        self._inherited: dict[str, list[tuple[str, Any]]] = {}
        """By the path of the template that declared them, the latest first."""
        for name, settings in reversed(self._stack.operation.inherited_policies.items()):
            self._inherited.setdefault(name.rpartition("/")[0], []).append((name, settings))

    def inherit(self, scope: Scope) -> None:
        """Take on the policies that the template has in the revision that is rolled back."""
        for name, settings in self._inherited.get(scope.path, ()):
            own = (policy.settings["targets"] for policy in declared_policies(scope) if policy.name == name)
            inside = {child_path(scope.path, resource) for resource in scope.graph.needs}
            targets = dict.fromkeys([*settings["targets"], *next(own, ())])
            if kept := [path for path in targets if not inside.isdisjoint(lineage(path))]:
                self._add(name, settings | {"targets": kept})

    def declare(self, scope: Scope) -> None:
        header = self._stack.header
        for policy in declared_policies(scope):
            self.declared[policy.name] = policy.settings
            if not same(header.policies.get(policy.name), policy.settings):
                header.policies.pop(policy.name, None)  # The latest is last.
                header.policies[policy.name], self._stack.changes.header = policy.settings, True
            self._add(policy.name, policy.settings)

    def enrol_single(self, node: Node) -> None:
        header = self._stack.header
        if pool := self.by_target.get(node.path):
            pool.enrol(Target(node.path, node, node, {node.path: Member(pool, node)}))
        elif node.path in header.withdrawn or node.path in header.unverified:
            if not (node.parent and node.parent.kind == "group"):  # Its policy has been dropped.
                header.withdrawn.discard(node.path)
                header.unverified.discard(node.path)
                self._stack.changes.header = True

    def enrol_group(self, node: GroupNode) -> bool:
        """Whether a pool has taken charge of its members."""
        pool = self.by_target.get(node.path)
        if pool is None:
            policy = node.group.rolling_update if self.predates(node.path) else node.group.batch_create
            if policy is None:
                return False
            pool = Pool(self._owner, node.path, policy, {})
        members = {inner.path: Member(pool, inner) for inner in node.nodes.values()}
        target = Target(node.path, node, Step(node.agenda), members, group=node)
        node.wait_for(target.release)
        pool.enrol(target)
        return True

    def references(self, template: Nested) -> References:
        if template not in self._references:
            self._references[template] = References(template.scope)
        return self._references[template]

    def predates(self, path: str) -> bool:
        stack = self._stack
        copies = (stack.current.get(path), *stack.former(path))
        return any(copy and 0 < copy.established < stack.operation.id for copy in copies)

    @property
    def next_alarm(self) -> float | None:
        times = (pool.progress.next_at for pool in self.sleeping)
        return None if self._stack.header.paused else min(times, default=None)

    def sound_alarms(self) -> None:
        due = [pool for pool in self.sleeping if pool.progress.next_at <= self._stack.now]
        for pool in sorted(due, key=lambda pool: pool.name) if not self._stack.header.paused else ():
            self.sleeping.remove(pool)
            assert pool.alarm
            pool.alarm.finish()

    def settle_listings(self, *, everywhere: bool) -> None:
        """The walk has succeeded, and has deleted the targets that left."""
        header = self._stack.header
        for name, settings in self.declared.items():
            if name not in self.by_name:
                note_listing(self._owner, name, settings["targets"])
        header.listings = {name: found for name, found in header.listings.items() if name in header.policies}
        for listing in header.listings.values() if everywhere else ():
            listing.had = listing.targets

    def _add(self, name: str, settings: dict[str, Any]) -> None:
        targets, listing = settings["targets"], self._stack.header.listings.get(name, Listing())
        if not set(targets) <= set(listing.had):
            listing.had, self._stack.changes.header = sorted({*listing.had, *targets}), True
        taken = name in self.by_name or any(path in self.by_target for path in targets)
        if not taken and any(map(self.predates, listing.had)):  # A first create is not gated.
            self.by_name[name] = pool = Pool(self._owner, name, parse_policy(settings), settings)
            self.by_target |= dict.fromkeys(targets, pool)
