"""The pools of one run, and which resource belongs to which."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stackroll.converge.confined import outermost
from stackroll.converge.group import GroupNode
from stackroll.converge.members import Member, Target
from stackroll.converge.nested import Nested
from stackroll.converge.node import Node
from stackroll.converge.pool import Pool
from stackroll.converge.references import References
from stackroll.converge.state import Departure
from stackroll.converge.steps import Step
from stackroll.template.policies import declared_policies, parse_policy
from stackroll.template.scope import Scope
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
        self._used: dict[int, bool] = {}

    def declare(self, scope: Scope) -> None:
        header = self._stack.header
        if not scope.path:
            self._inherit(scope)
        for policy in declared_policies(scope):
            self.declared[policy.name] = policy.settings
            if not same(header.policies.get(policy.name), policy.settings):
                self._note_departure(policy.name, policy.settings["targets"])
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

    def is_used(self, key: int) -> bool:
        """Whether a sibling needs the resource, or did when the stack last converged."""
        if key not in self._used:
            rows = self._stack.resources
            siblings = self._stack.children(rows[rows[key].parent])
            self._used[key] = any(key in (*row.needs, *(row.earlier_needs or ())) for row in siblings)
        return self._used[key]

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

    def _note_departure(self, name: str, targets: list[str]) -> None:
        header = self._stack.header
        earlier = header.departures.pop(name, Departure([]))
        former = [*earlier.targets, *header.policies.get(name, {}).get("targets", ())]
        gone = [path for path in former if path not in targets]
        if gone and self._stack.operation.action != "ROLLBACK":
            header.departures[name] = Departure(gone, earlier.listed or not set(gone) <= set(earlier.targets))

    def _inherit(self, scope: Scope) -> None:
        """Take on the policies of the revision that is rolled back, with the targets that it added."""
        top, confined = self._owner.top, self._stack.header.confined_to
        assert top
        own = {policy.name: policy.settings["targets"] for policy in declared_policies(scope)}
        for name, settings in reversed(self._stack.operation.inherited_policies.items()):
            targets = dict.fromkeys([*settings["targets"], *own.get(name, ())])
            kept = [path for path in targets if outermost(path) in scope.graph.needs]
            added = [
                path
                for path in settings["targets"]
                if "/" not in path and path not in scope.graph.needs and (path in confined or not confined)
            ]
            if kept and (pool := self._add(name, settings | {"targets": [*kept, *added]})):
                for path in added:
                    pool.enrol(target := Target(path, None, Step(pool.agenda)))
                    top.wait_for(target.release)

    def _add(self, name: str, settings: dict[str, Any]) -> Pool | None:
        targets = settings["targets"]
        taken = name in self.by_name or any(path in self.by_target for path in targets)
        if taken or not any(map(self.predates, targets)):  # A first create is not gated.
            return None
        self.by_name[name] = pool = Pool(self._owner, name, parse_policy(settings), settings)
        self.by_target |= dict.fromkeys(targets, pool)
        return pool
