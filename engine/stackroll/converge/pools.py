"""The pools of one run, and which resource belongs to which."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stackroll.converge.group import GroupNode
from stackroll.converge.members import Member, Target
from stackroll.converge.node import Node
from stackroll.converge.pool import Pool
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

    def declare(self, scope: Scope) -> None:
        header = self._stack.header
        if not scope.path:
            for name, settings in self._stack.operation.inherited_policies.items():
                targets = [
                    path for path in settings["targets"] if path.partition("/")[0] in scope.graph.needs
                ]
                self._add(name, settings | {"targets": targets})
        for policy in declared_policies(scope):
            self.declared[policy.name] = policy.settings
            if not same(header.policies.get(policy.name), policy.settings):
                header.policies = header.policies | {policy.name: policy.settings}
                self._stack.changes.header = True
            self._add(policy.name, policy.settings)

    def enrol_single(self, node: Node) -> None:
        if pool := self.by_target.get(node.path):
            pool.enrol(Target(node, node, {node.path: Member(pool, node)}))
        elif node.path in self._stack.header.withdrawn and not (node.parent and node.parent.kind == "group"):
            self._stack.header.withdrawn.discard(node.path)  # Its policy has been dropped.

    def enrol_group(self, node: GroupNode) -> bool:
        pool = self.by_target.get(node.path)
        if pool is None:
            policy = node.group.rolling_update if self._predates(node.path) else node.group.batch_create
            if policy is None:
                return False
            pool = Pool(self._owner, node.path, policy, {})
        target = Target(
            node, Step(node.agenda), {inner.path: Member(pool, inner) for inner in node.nodes.values()}
        )
        node.wait_for(target.release)
        pool.enrol(target)
        return True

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

    def _add(self, name: str, settings: dict[str, Any]) -> None:
        targets = settings["targets"]
        taken = name in self.by_name or any(path in self.by_target for path in targets)
        if not taken and any(map(self._predates, targets)):  # A first create is not gated.
            self.by_name[name] = pool = Pool(self._owner, name, parse_policy(settings), settings)
            self.by_target |= dict.fromkeys(targets, pool)

    def _predates(self, path: str) -> bool:
        stack = self._stack
        copies = (stack.current.get(path), *stack.former(path))
        return any(copy and 0 < copy.established < stack.operation.id for copy in copies)
