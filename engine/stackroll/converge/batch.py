"""One batch, from its before-gates to the deletion of its old copies.

The batch and its phase are stored. Each phase can be entered twice without harm, and gives the steps
to wait for before the next, so a batch that is rebuilt after a crash goes on where it was.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, get_args

from stackroll.converge import departures, gates
from stackroll.converge.consumers import refresh_consumers
from stackroll.converge.members import Member, Target, all_rows, is_serving, is_sound, stored_members
from stackroll.converge.state import Phase, Resource
from stackroll.converge.steps import Halt, Step
from stackroll.rollout.schedule import Batch
from stackroll_schemas.gates import MemberAction, When
from stackroll_schemas.values import mask
from stackroll_workers.software.model import RUN_ATTRIBUTES

if TYPE_CHECKING:
    from stackroll.converge.pool import Pool

_PHASES: tuple[Phase, ...] = get_args(Phase)


class OpenBatch(Step):
    def __init__(self, pool: Pool, batch: Batch) -> None:
        super().__init__(pool.agenda)
        self._pool, self._batch, self._progress = pool, batch, pool.progress
        self._owner, self._stack, self._header = pool.owner, pool.stack, pool.stack.header
        self._phases = iter(_PHASES)
        self._resumed = False
        self._spares: dict[str, Member] = {}
        self._verdicts: Step | None = None

    @classmethod
    def begin(cls, pool: Pool, batch: Batch, ahead: Iterable[Batch] | None) -> Self:
        opened = cls(pool, batch)
        opened._announce(None if ahead is None else [[*later.staying, *later.remove] for later in ahead])
        return opened._tell_observer()

    @classmethod
    def resume(cls, pool: Pool, batch: Batch) -> Self:
        opened = cls(pool, batch)
        opened._phases, opened._resumed = iter(_PHASES[_PHASES.index(pool.progress.phase) :]), True
        if pool.progress.phase in ("publish", "after", "clean"):
            for member in map(opened._member, batch.change):
                if member.parked == [member]:  # It only has components to lose, and the last phase does that.
                    member.admit()
                    opened.wait_for(member)
        return opened._tell_observer()

    def run(self) -> None:
        for phase in self._phases:
            self._progress.phase, self._stack.changes.header = phase, True
            for step in getattr(self, f"_{phase}")():
                self.wait_for(step)
            if self.blockers:
                return
        self._close()

    def verdict_given(self) -> None:
        asked = gates.gates_of_batch(self._stack, self._pool.name)
        if self._verdicts and all(gate.status != "open" for gate in asked):
            self._verdicts.finish()

    def _announce(self, ahead: list[list[str]] | None) -> None:
        stack, batch, progress, name = self._stack, self._batch, self._progress, self._pool.name
        actions: dict[str, MemberAction] = dict.fromkeys(batch.verify, "verify")
        actions |= dict.fromkeys([*batch.surge, *batch.succeed], "create")
        actions |= {path: self._member(path).action for path in batch.change}
        actions |= dict.fromkeys(batch.remove, "delete")
        progress.batch, progress.opened, progress.actions = batch, batch.number, actions
        progress.phase = _PHASES[0]
        if self._pool.policy.gates and not self._owner.observer.rehearsing:
            progress.originals = {path: self._attributes(path) for path in actions}
        stack.operation.rollouts[name], stack.changes.header = progress, True
        outlook = {"in_service": batch.in_service, "floor": batch.floor, "ahead": ahead}
        stack.emit("batch.started", gates.batch_event(stack, name, progress, batch.number) | outlook)

    def _tell_observer(self) -> Self:
        guards = [*self._guards("before_batch"), *self._guards("after_batch")]
        self._owner.observer.batch_opened(self._pool.name, self._batch, self._progress.actions, guards)
        return self

    # The phases, in their order.

    def _before(self) -> Iterable[Step]:
        return self._ask("before_batch")

    def _surge(self) -> Iterable[Step]:
        return self._admit(self._batch.surge)

    def _withdraw(self) -> Iterable[Step]:
        batch = self._batch
        self._header.withdrawn.difference_update(batch.surge)
        if self._resumed:
            self._confirm_floor()
        self._progress.withdrawing += [path for path in batch.outgoing if path not in self._header.withdrawn]
        self._header.withdrawn.update(batch.outgoing)
        return self._refresh([*batch.surge, *batch.outgoing])

    def _evict(self) -> Iterable[Step]:
        self._progress.withdrawing = []
        self._note_listing()
        return self._delete(self._leavers() if self._batch.succeed else [])

    def _change(self) -> Iterable[Step]:
        return self._admit([*self._batch.change, *self._batch.succeed])

    def _publish(self) -> Iterable[Step]:
        batch = self._batch
        self._header.withdrawn.difference_update(batch.staying)
        return self._refresh([*batch.verify, *batch.change, *batch.succeed])

    def _after(self) -> Iterable[Step]:
        self._note_listing()
        return self._ask("after_batch")

    def _clean(self) -> Iterable[Step]:
        batch = self._batch
        self._header.unverified.difference_update(batch.staying)
        return self._delete([*self._leavers(), *self._old_copies()])

    def _close(self) -> None:
        for spare in self._spares.values():  # To whatever is planned next, a spare is a member that leaves.
            assert spare.node.parent
            del spare.node.parent.nodes[spare.node.name]
        spares = all_rows(self._stack, list(self._spares))
        self._owner.reached.difference_update(row.id for row in spares)
        self._header.withdrawn -= {path for path in self._batch.remove if path not in self._stack.current}
        self._header.unverified.difference_update(self._batch.remove)
        self._progress.next_at = self._stack.now + self._pool.policy.pause
        gates.close_batch(self._stack, self._pool.name, self._progress, "completed")
        self.finish()

    # Members.

    def _target(self, path: str) -> Target:
        target = self._pool.target_of(path)
        assert target
        return target

    def _member(self, path: str) -> Member:
        target = self._target(path)
        if path not in target.members and path not in self._spares:
            assert target.group
            node = target.group.spawn_spare(path.rpartition("/")[2])
            self._spares[path] = Member(self._pool, node)
            node.wake()
            for site in target.sites:
                site.equip(node)
        return target.members.get(path) or self._spares[path]

    def _admit(self, paths: list[str]) -> Iterable[Step]:
        self._header.withdrawn.update(paths)
        self._header.unverified.update(paths)
        self._pool.admit(members := [self._member(path) for path in paths])
        return members

    def _delete(self, rows: list[Resource]) -> Iterable[Step]:
        return [self._owner.sweep("delete", rows)] if rows else ()

    def _leavers(self) -> list[Resource]:
        going = [path for path in self._batch.remove if not departures.outlasts_its_batch(self._pool, path)]
        return all_rows(self._stack, going)

    def _old_copies(self) -> list[Resource]:
        """What the members no longer need, but for what costs nothing to keep or is still in use."""
        stack, catalog = self._stack, self._owner.catalog
        # A member that a new walk finds in need of another change has not been reached, and needs it all.
        known = ((path, self._target(path).members.get(path)) for path in self._batch.staying)
        members = {path: member for path, member in known if member and member.done}
        if not self._pool.native:  # Under Heat's policies the consumers use the old copies until the end.
            return [row for member in members.values() for row in member.dropped()]
        old = {row.id: row for row in all_rows(stack, list(members)) if row.id not in self._owner.reached}
        kept = [row for row in old.values() if row.type in catalog and catalog[row.type].kept_for_rollback]
        # A consumer that converges at the end still has the id of a single resource's old copy.
        singles = [row for row in old.values() if row.path in self._pool.targets]
        owners = [stack.resources[parent] for parent in {row.parent for row in singles}]
        used = {key for owner in owners for sibling in stack.children(owner) for key in sibling.needs}
        kept += [part for row in singles if row.id in used for part in stack.subtree(row)]
        held = {row.id for row in singles if row.id in used}
        for path, member in members.items():  # An instance stays while its server does, unless it is dropped.
            dropped = member.dropped()
            kept += [
                row
                for row in stack.hosted(path)
                if not held.isdisjoint(row.needs[:2])
                or (row.current and row not in dropped and row.server not in old)
            ]
        while kept:
            if (row := old.pop(kept.pop().id, None)) and row.parent in old:
                kept.append(old[row.parent])
        return list(old.values())

    def _confirm_floor(self) -> None:
        """The batch was planned before a restart or a failure, so count again."""
        stack, batch, pool = self._stack, self._batch, self._pool
        members = [m for target in pool.paths for m in stored_members(stack, target)]
        serving = {member.path for member in members if is_serving(stack, member)}
        if (left := len(serving.difference(batch.outgoing))) < min(batch.floor, len(serving)):
            numbers = f"would leave {left} in service, and min_in_service is {batch.floor}"
            raise Halt(f"policy {pool.name!r}: batch {batch.number} {numbers}", hold=True)

    def _refresh(self, moved: list[str]) -> Iterable[Step]:
        """Show the consumers that these members have entered or left service."""
        stack, pool = self._stack, self._pool
        targets = {target.path: target for target in map(self._target, moved)}
        if moved and pool.changes_targets:
            targets = pool.targets  # The consumers may be about to drop some and take up others.
        if moved and not pool.consumers_are_current:
            pool.consumers_are_current, targets = True, pool.targets
            members = (member for path in targets for member in stored_members(stack, path))
            self._header.withdrawn.update(member.path for member in members if not is_sound(stack, member))
        paths = [path for target in targets.values() for path in (target.path, *target.components(stack))]
        for path in paths:
            if resource := stack.current.get(path):
                self._owner.reader.forget(resource)
        return refresh_consumers(pool, paths) if pool.native and targets else ()

    def _note_listing(self) -> None:
        """Only once they have converged, since a newer request may yet call that off."""
        pool = self._pool
        if pool.native and pool.consumers_are_current and not departures.consumers_lag(pool):
            departures.note_listing(self._owner, pool.name, pool.policy.targets)

    # Gates.

    def _guards(self, when: When) -> list[str]:
        """The names of the gates that the batch must pass. Unapproved members face every after-gate."""
        batch = self._batch
        if when == "after_batch" and self._stack.operation.action == "ROLLBACK":
            return []
        if when == "before_batch" and batch.verify and not batch.remove:
            return []
        return [
            name
            for name, gate in self._pool.policy.gates.items()
            if gate.when == when and (batch.verify or gate.batches is None or batch.number in gate.batches)
        ]

    def _ask(self, when: When) -> Iterable[Step]:
        stack, pool = self._stack, self._pool
        names = self._guards(when)
        if not names or self._owner.observer.rehearsing:
            return ()
        asked = {gate.name for gate in gates.gates_of_batch(stack, pool.name)}
        members = [self._describe(path, action, when) for path, action in self._progress.actions.items()]
        for name in names:
            if name not in asked:
                gates.open_gate(stack, pool.name, name, when, pool.settings["gates"][name], members)
        self._verdicts = Step(self.agenda)
        self.verdict_given()
        return [self._verdicts]

    def _describe(self, path: str, action: MemberAction, when: When) -> dict[str, Any]:
        resource = self._stack.current.get(path) or next(iter(self._stack.former(path)), None)
        group, _, name = (None, "", path) if path in self._pool.targets else path.rpartition("/")
        new = self._attributes(path) if when == "after_batch" and action != "delete" else None
        return {
            "group": group,
            "name": name,
            "action": action,
            "physical_id": mask(resource.physical_id) if resource else None,
            "attributes": {"old": self._progress.originals.get(path), "new": new},
        }

    def _attributes(self, path: str) -> Any:
        resource = self._stack.current.get(path)
        if not (resource and resource.established):
            return None
        components = {
            row.path.split("/")[-2]: {
                k: v for k, v in (row.attributes or {}).items() if k not in RUN_ATTRIBUTES
            }
            for row in self._stack.hosted(path)
            if row.current and row.established
        }
        own = self._owner.reader.attribute(path, ())
        return mask(own | {"components": components} if components else own)
