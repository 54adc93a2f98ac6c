"""Rolls one pool, batch by batch.

The open batch and its phase are stored. Each phase can be entered twice without harm, and gives the
steps to wait for before the next, so a pool that is rebuilt after a crash goes on where it was.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, get_args

from stackroll.converge import gates
from stackroll.converge.consumers import Refresh
from stackroll.converge.group import GroupNode
from stackroll.converge.members import Member, Target, is_serving, is_sound, stored_members, take_survey
from stackroll.converge.state import Phase, Progress, Resource
from stackroll.converge.steps import Halt, Step
from stackroll.rollout.policy import HeatPolicy, RolloutPolicy
from stackroll.rollout.schedule import Batch, FloorError, schedule
from stackroll_schemas.gates import MemberAction, When
from stackroll_schemas.values import mask

if TYPE_CHECKING:
    from stackroll.converge.run import Run

_PHASES: tuple[Phase, ...] = get_args(Phase)


class Pool(Step):
    def __init__(self, owner: Run, name: str, policy: RolloutPolicy, settings: dict[str, Any]) -> None:
        super().__init__(owner.agenda)
        self.owner, self.stack, self.name, self.policy = owner, owner.stack, name, policy
        self.native = not isinstance(policy, HeatPolicy)
        self.progress = self.stack.operation.rollouts.get(name) or Progress()
        self.alarm: Step | None = None
        """What it waits on between batches: the policy's pause, or an operator's."""
        self._gate_settings: dict[str, Any] = settings.get("gates", {})
        self._absent = set(policy.targets)
        self._arrivals: list[Target] = []
        self._all_arrived = Step(self.agenda)
        self._targets: dict[str, Target] = {}
        self._queue: deque[Batch] | None = None
        self._in_phase = False
        self._verdicts: Step | None = None

    def enrol(self, target: Target) -> None:
        """A target that depends on another one arrives late, and is rolled in a stage of its own."""
        self._absent.discard(target.node.path)
        if not self._arrivals and not self._targets:
            self.wait_for(self.agenda.until_stalled(self._all_arrived))
            self.wake()
        self._arrivals.append(target)
        if not self._absent:
            self._all_arrived.finish()

    def run(self) -> None:
        while not self.blockers:
            progress = self.progress
            if not self._targets or (self._arrivals and self._queue is None):
                if not self._arrivals:
                    return
                self._targets |= {target.node.path: target for target in self._arrivals}
                self._arrivals = []
            elif progress.batch:
                self._advance(progress.batch)
            elif self._queue is None:
                self._plan()
            elif not self._queue:
                self._release()
            elif self._may_go_on():
                self._open(self._queue.popleft())

    def verdict_given(self) -> None:
        if self._verdicts and all(
            gate.status != "open" for gate in gates.gates_of_batch(self.stack, self.name)
        ):
            self._verdicts.finish()

    def _members(self) -> Iterable[Member]:
        return (member for target in self._targets.values() for member in target.members.values())

    def _plan(self) -> None:
        for member in self._members():
            self.wait_for(member.decided)
        if self.blockers:
            return
        stack, policy, operation = self.stack, self.policy, self.stack.operation
        others = [path for path in policy.targets if path not in self._targets]
        survey = take_survey(stack, self.owner.catalog, self._targets.values(), others, self.native)
        if not self.native and survey.old_size and not survey.to_change and not survey.to_repair:
            self._queue = deque()  # Heat resizes a group at once when no member changes.
            return
        try:
            self._queue = deque(
                schedule(policy, survey, self.progress.opened + 1, not operation.ignores_floor)
            )
        except FloorError as error:
            raise Halt(f"policy {self.name!r}: {error}", hold=True) from None
        pauses = policy.pause * (len(self._queue) - 1)
        if not self.native and pauses >= operation.deadline(stack.now) - stack.now:
            raise Halt(f"{self.name}: the pauses between its batches add up to more than the stack's timeout")
        self.progress.batches = self.progress.opened + len(self._queue)

    def _release(self) -> None:
        """With no batch left, what waits for the targets goes on."""
        for member in self._members():
            member.admit()
            self.wait_for(member)
        if self.blockers:
            return
        for target in self._targets.values():
            target.release.finish()
        self._targets, self._queue = {}, None
        if not self.native:
            self.stack.operation.rollouts.pop(self.name, None)
        if self._arrivals:
            self.wait_for(self.agenda.until_stalled(self._all_arrived))

    def _may_go_on(self) -> bool:
        # A pause is no reason to leave in place what an abort has just condemned.
        undoing = self.stack.operation.cause and not self.progress.opened
        paused = self.stack.header.paused and not undoing
        if self.owner.observer.rehearsing or not (paused or self.progress.next_at > self.stack.now):
            return True
        self.alarm = Step(self.agenda)
        self.owner.pools.sleeping.add(self)
        self.wait_for(self.alarm)
        return False

    def _open(self, batch: Batch) -> None:
        stack, progress = self.stack, self.progress
        actions: dict[str, MemberAction] = dict.fromkeys(batch.verify, "verify")
        actions |= dict.fromkeys([*batch.surge, *batch.succeed], "create")
        actions |= {path: self._member(path).action for path in batch.change}
        actions |= dict.fromkeys(batch.remove, "delete")
        progress.batch, progress.opened, progress.phase, progress.actions = (
            batch,
            batch.number,
            "before",
            actions,
        )
        if self.policy.gates:
            progress.originals = {path: self._attributes(path) for path in actions}
        stack.operation.rollouts[self.name] = progress
        stack.changes.header = True
        counts = {"in_service": batch.in_service, "floor": batch.floor}
        stack.emit("batch.started", gates.batch_event(stack, self.name, progress, batch.number) | counts)
        guards = [*self._guards(batch, "before_batch"), *self._guards(batch, "after_batch")]
        self.owner.observer.batch_opened(self.name, batch, actions, guards)

    def _advance(self, batch: Batch) -> None:
        progress = self.progress
        if self._in_phase:
            if progress.phase == _PHASES[-1]:
                self._in_phase, progress.next_at = False, self.stack.now + self.policy.pause
                return gates.close_batch(self.stack, self.name, progress, "completed")
            progress.phase = _PHASES[_PHASES.index(progress.phase) + 1]
        self._in_phase = self.stack.changes.header = True
        for step in getattr(self, f"_{progress.phase}")(batch):
            self.wait_for(step)
        return None

    # The phases, in their order.

    def _before(self, batch: Batch) -> Iterable[Step]:
        return self._ask(batch, "before_batch")

    def _surge(self, batch: Batch) -> Iterable[Step]:
        return self._admit(batch.surge)

    def _withdraw(self, batch: Batch) -> Iterable[Step]:
        withdrawn = self.stack.header.withdrawn
        withdrawn.difference_update(batch.surge)
        if self._queue is None:
            self._confirm_floor(batch)
        withdrawn.update(batch.outgoing)
        for later in (
            self._queue or ()
        ):  # Failed members go first, and are down whether or not it is their turn.
            failed = [path for path in later.outgoing if not self._is_sound(path)]
            if not failed:
                break
            withdrawn.update(failed)
        return self._refresh() if batch.surge or batch.outgoing else ()

    def _evict(self, batch: Batch) -> Iterable[Step]:
        return [self.owner.sweep("delete", self._all_of(batch.remove))] if batch.succeed else ()

    def _change(self, batch: Batch) -> Iterable[Step]:
        return self._admit([*batch.change, *batch.succeed])

    def _publish(self, batch: Batch) -> Iterable[Step]:
        self.stack.header.withdrawn.difference_update(batch.staying)
        return self._refresh() if batch.verify or batch.change or batch.succeed else ()

    def _after(self, batch: Batch) -> Iterable[Step]:
        return self._ask(batch, "after_batch")

    def _clean(self, batch: Batch) -> Iterable[Step]:
        stack, reached, catalog = self.stack, self.owner.reached, self.owner.catalog
        stack.header.unverified.difference_update(batch.staying, batch.remove)
        leftovers = self._all_of(batch.remove)
        if self.native:  # Heat's consumers still use the old copies, until the end.
            # After a crash a member may not have been walked again yet. Its copies then wait for the end.
            walked = [
                path for path in batch.staying if path in stack.current and stack.current[path].id in reached
            ]
            leftovers += [
                part
                for part in self._all_of(walked)
                if part.id not in reached
                and part.type in catalog
                and not catalog[part.type].kept_for_rollback
            ]
        for path in batch.remove:
            if isinstance(group := self._target(path).node, GroupNode):
                group.nodes.pop(path.rpartition("/")[2], None)
            self._target(path).members.pop(path, None)
        return [self.owner.sweep("delete", leftovers)] if leftovers else ()

    def _admit(self, paths: list[str]) -> Iterable[Step]:
        header = self.stack.header
        header.withdrawn.update(paths)
        header.unverified.update(paths)
        members = [self._member(path) for path in paths]
        for member in members:
            member.admit()
        return members

    def _target(self, path: str) -> Target:
        return self._targets.get(path) or self._targets[path.rpartition("/")[0]]

    def _member(self, path: str) -> Member:
        """A member that the group does not ask for is a spare, made now."""
        target = self._target(path)
        if path not in target.members:
            assert isinstance(target.node, GroupNode)
            node = target.node.spawn_spare(path.rpartition("/")[2])
            target.members[path] = Member(self, node)
            node.wake()
        return target.members[path]

    def _all_of(self, paths: list[str]) -> list[Resource]:
        stack = self.stack
        tops = [top for path in paths for top in (stack.current.get(path), *stack.former(path)) if top]
        return [part for top in tops for part in stack.subtree(top)]

    def _is_sound(self, path: str) -> bool:
        return path not in self.stack.current or is_sound(self.stack, self.stack.current[path])

    def _confirm_floor(self, batch: Batch) -> None:
        """The batch was planned before a restart or a failure, so count again."""
        stack, outgoing = self.stack, set(batch.outgoing)
        members = [member for target in self.policy.targets for member in stored_members(stack, target)]
        serving = {member.path for member in members if is_serving(stack, member)}
        left = len(serving - outgoing)
        if left < min(batch.floor, len(serving)):
            reason = (
                f"batch {batch.number} would leave {left} in service, and min_in_service is {batch.floor}"
            )
            raise Halt(f"policy {self.name!r}: {reason}", hold=True)

    def _refresh(self) -> Iterable[Step]:
        nodes = [target.node for target in self._targets.values()]
        for node in nodes:
            self.owner.reader.forget(node.resource)
        return Refresh(self.owner, nodes[0].walk.definition, self.name).start(nodes) if self.native else ()

    def _guards(self, batch: Batch, when: When) -> list[str]:
        """The names of the gates that the batch must pass. Unapproved members face every after-gate."""
        if when == "after_batch" and self.stack.operation.action == "ROLLBACK":
            return []
        if when == "before_batch" and batch.verify:
            return []
        return [
            name
            for name, gate in self.policy.gates.items()
            if gate.when == when and (batch.verify or gate.batches is None or batch.number in gate.batches)
        ]

    def _ask(self, batch: Batch, when: When) -> Iterable[Step]:
        names = self._guards(batch, when)
        if not names or self.owner.observer.rehearsing:
            return ()
        asked = {gate.name for gate in gates.gates_of_batch(self.stack, self.name)}
        members = [self._describe(path, action, when) for path, action in self.progress.actions.items()]
        for name in names:
            if name not in asked:
                gates.open_gate(self.stack, self.name, name, when, self._gate_settings[name], members)
        self._verdicts = Step(self.agenda)
        self.verdict_given()
        return [self._verdicts]

    def _describe(self, path: str, action: MemberAction, when: When) -> dict[str, Any]:
        resource = self.stack.current.get(path)
        group, _, name = (None, "", path) if path in self._targets else path.rpartition("/")
        new = self._attributes(path) if when == "after_batch" and action != "delete" else None
        return {
            "group": group,
            "name": name,
            "action": action,
            "physical_id": mask(resource.physical_id) if resource else None,
            "attributes": {"old": self.progress.originals.get(path), "new": new},
        }

    def _attributes(self, path: str) -> Any:
        resource = self.stack.current.get(path)
        return mask(self.owner.reader.attribute(path, ())) if resource and resource.established else None
