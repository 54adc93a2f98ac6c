"""Rolls one pool: gathers its targets, plans its batches, and starts each when it may."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from stackroll.converge import departures, gates
from stackroll.converge.batch import OpenBatch
from stackroll.converge.members import Member, Target, out_of_service
from stackroll.converge.state import Listing, Progress, Resize
from stackroll.converge.steps import Halt, Step, WalkAgain
from stackroll.converge.survey import count_singles_in, sort_by_components, sort_by_domain, take_survey
from stackroll.rollout.policy import HeatPolicy, RolloutPolicy
from stackroll.rollout.schedule import Batch, FloorError, Survey, schedule

if TYPE_CHECKING:
    from stackroll.converge.run import Run
    from stackroll.converge.site import Site


class _Rescue(NamedTuple):
    """Members of later stages that are out of service, and leave the present stage no room to move."""

    members: set[str]
    otherwise: Halt


class Pool(Step):
    """Only the open batch is stored. The rest is planned again, from what is there, by each new walk."""

    def __init__(self, owner: Run, name: str, policy: RolloutPolicy, settings: dict[str, Any]) -> None:
        super().__init__(owner.agenda)
        self.owner, self.stack, self.name = owner, owner.stack, name
        self.policy, self.settings = policy, settings
        self.native = not isinstance(policy, HeatPolicy)
        self.progress = self.stack.operation.rollouts.get(name) or Progress()
        self.targets: dict[str, Target] = {}
        """Those of the present stage."""
        self.departing: list[str] = []
        """The targets that the revision does not have. They are in every stage."""
        self.open_batch: OpenBatch | None = None
        self.alarm: Step | None = None
        """What it waits on between batches: the policy's pause, or an operator's."""
        self.consumers_are_current = False
        """Whether this walk has shown them every target's members, and not just a batch's."""
        self.sites: list[Site] = []
        """The components on its members."""
        self.admitted: list[Member] = []
        """The members whose turn came last."""
        self._absent = set(policy.targets)
        self._arrivals: list[Target] = []
        self._all_arrived = Step(self.agenda)
        self._queue: deque[Batch] | None = None
        self._plan_is_news = False
        self._rescue: _Rescue | None = None

    @property
    def members(self) -> Iterable[Member]:
        return (member for target in self.targets.values() for member in target.members.values())

    @property
    def paths(self) -> list[str]:
        """Of its targets in every stage."""
        return sorted({*self.policy.targets, *self.departing}) or [self.name]

    @property
    def listing(self) -> Listing:
        return self.stack.header.listings.get(self.name, Listing()) if self.native else Listing()

    @property
    def changes_targets(self) -> bool:
        return self.native and (bool(self.departing) or sorted(self.listing.targets) != self.paths)

    def enrol(self, target: Target) -> None:
        """A target that depends on another one arrives late, and is rolled in a stage of its own."""
        self._absent.discard(target.path)
        if not self._arrivals and not self.targets:
            self.wait_for(self.agenda.until_stalled(self._all_arrived))
            self.wake()
        self._arrivals.append(target)
        if not self._absent:
            self._all_arrived.finish()

    def admit(self, members: list[Member]) -> None:
        self.admitted = members
        for member in members:
            member.admit()

    def target_of(self, member: str) -> Target | None:
        return self.targets.get(member) or self.targets.get(member.rpartition("/")[0])

    def run(self) -> None:
        while not self.blockers and (self.targets or self._arrivals):
            if self._queue is None:
                self._look()
            elif not self._queue and self._rescue:
                self._end_rescue(self._rescue)
            elif not self._queue:
                self._release()
            elif self._may_go_on():
                ahead, self._plan_is_news = self._queue if self._plan_is_news else None, False
                self._start(OpenBatch.begin(self, self._queue.popleft(), ahead))

    def _look(self) -> None:
        """Once it is known which members change: finish the batch that an earlier walk opened, or plan."""
        self.targets |= {target.path: target for target in self._arrivals}
        self._arrivals = []
        if self.native:
            self._find_departures()
        for member in self.members:
            self.wait_for(member.decided)
        for target in self.targets.values():
            for site in target.sites:  # No member is taken out only to wait for something elsewhere.
                if site.pool:
                    self.wait_for(site.cleared)
        if self.blockers:
            return None
        survey, batch = self._survey(), self.progress.batch
        if batch and self._still_fits(batch, survey) and not self._must_give_way(batch, survey):
            return self._start(OpenBatch.resume(self, batch))
        try:
            self._queue, self._plan_is_news = deque(self._plan(survey)), True
        except FloorError as error:
            return self._begin_rescue(Halt(f"policy {self.name!r}: {error}", hold=True))
        if batch and (self._queue or not self._absent):  # Or else it belongs to a later stage.
            gates.close_batch(self.stack, self.name, self.progress, "superseded")
        if self._queue:
            self.progress.batches = self.progress.opened + len(self._queue)
            self.stack.header.rolling[self.name] = self._resize(survey)
            self.stack.changes.header = True
        return None

    def _find_departures(self) -> None:
        top, owners = self.owner.top, self.owner.pools.by_target
        assert top
        self._absent = {path for path in self._absent if not top.lacks(path)}
        gone = departures.departing_targets(self.owner, self.name)
        self.departing = [path for path in gone if owners.setdefault(path, self) is self]
        self.targets |= {path: Target(path, None, Step(self.agenda)) for path in self.departing}

    def _survey(self) -> Survey:
        assert self.owner.top
        others = [path for path in self.paths if path not in self.targets]
        if not self.progress.batch:
            count_singles_in(self.stack, self.policy.targets)
        survey = take_survey(
            self.owner.top, self.owner.catalog, self.targets.values(), others, removes=self.native
        )
        if self.sites:
            sort_by_components(survey, self.sites)
        if level := self.policy.batch_by:
            if homeless := sort_by_domain(survey, self.stack.placements, level):
                reason = f"batch_by is {level!r}, and {homeless} has no server with a {level!r}"
                raise Halt(f"policy {self.name!r}: {reason}", hold=True)
        if self.departing:
            departures.leave_out_the_drained(survey, self)
        if self.listing.read and self.changes_targets:
            departures.sort_by_listing(survey, self)
        resize = self._resize(survey)
        survey.old_size = resize.new if self._undoing else resize.old
        if self.departing and self._absent:
            departures.only_make_room(survey, self)
        return survey

    def _resize(self, survey: Survey) -> Resize:
        targets, begun = self.paths, self.stack.header.rolling.get(self.name)
        if begun is None or sorted(begun.targets) != targets:
            begun = Resize(targets, survey.old_size, survey.old_size)
        return begun if self._undoing else Resize(targets, begun.old, survey.new_size)

    @property
    def _undoing(self) -> bool:
        return self.stack.operation.action == "ROLLBACK"

    def _floor(self, survey: Survey) -> int:
        return self.policy.floor(survey.old_size, survey.new_size)

    def _still_fits(self, batch: Batch, survey: Survey) -> bool:
        """A signal may have resized the pool since the batch was planned."""

        def is_wanted(path: str) -> bool | None:
            target = self.target_of(path)
            return path in target.members if target else None

        unwanted = {*batch.spares, *batch.remove}
        return batch.floor == self._floor(survey) and all(
            is_wanted(path) is (path not in unwanted) for path in (*batch.staying, *batch.remove)
        )

    def _must_give_way(self, batch: Batch, survey: Survey) -> bool:
        """Failures have lost the floor, so repairs come before members that may well be working."""
        progress = self.progress
        doubtful = set(survey.to_finish).difference(progress.withdrawing).intersection(batch.change)
        untouched = progress.phase in ("before", "surge", "withdraw")
        return bool(doubtful) and untouched and survey.serving < min(batch.floor, batch.in_service)

    def _plan(self, survey: Survey) -> list[Batch]:
        policy, now = self.policy, self.stack.now
        changes = survey.to_change or survey.to_repair or survey.to_finish
        if not (self.native or changes) and self.owner.pools.predates(self.name):
            return []  # Heat resizes a group at once when no member changes.
        if self._rescue:  # Whatever serves keeps its turn.
            survey.to_create, survey.to_change, survey.to_remove, survey.pinned = [], [], [], []
        first = self.progress.opened + 1
        batches = schedule(policy, survey, self._floor(survey), first=first, undoing=self._undoing)
        pauses = policy.pause * (len(batches) - 1)
        if not self.native and pauses > 0 and pauses >= self.stack.operation.deadline(now) - now:
            raise Halt(f"{self.name}: the pauses between its batches add up to more than the stack's timeout")
        return batches

    def _begin_rescue(self, otherwise: Halt) -> None:
        """Have the later targets with members out of service join this stage, on the values of the moment."""
        assert self.owner.top
        stack, members = self.stack, set[str]()
        for path in sorted(self._absent) if not self._rescue else ():
            node, stranded = self.owner.top.trail(path)[-1], out_of_service(stack, [path])
            if stranded and node.path == path and node.parent and not node.started:
                siblings = node.parent.nodes
                if all(siblings[name].resource.established for name in node.needs):
                    members |= stranded
                    for sibling in siblings.values():
                        node.stop_waiting_for(sibling)
                    node.wake()
        if not members:
            raise otherwise
        self._rescue = _Rescue(members, otherwise)
        self.wait_for(self.agenda.until_stalled(self._all_arrived))

    def _end_rescue(self, rescue: _Rescue) -> None:
        """A new walk takes the stages in their order again."""
        if rescue.members <= out_of_service(self.stack, self.targets):
            raise rescue.otherwise
        raise WalkAgain

    def _may_go_on(self) -> bool:
        # A pause is no reason to leave in place what an abort has just condemned.
        condemned = self.stack.operation.cause and not self.progress.opened
        paused = self.stack.header.paused and not condemned
        if self.owner.observer.rehearsing or not (paused or self.progress.next_at > self.stack.now):
            return True
        self.alarm = Step(self.agenda)
        self.owner.pools.sleeping.add(self)
        self.wait_for(self.alarm)
        return False

    def _start(self, batch: OpenBatch) -> None:
        self.open_batch = batch
        self.wait_for(batch)
        batch.wake()

    def _release(self) -> None:
        """With no batch left, what waits for the targets goes on."""
        self.admit(members := list(self.members))
        for member in members:
            self.wait_for(member)
        if self.blockers:
            return
        for target in self.targets.values():
            target.release.finish()
        self.targets, self._queue, self.consumers_are_current = {}, None, False
        if self._arrivals:
            self.wait_for(self.agenda.until_stalled(self._all_arrived))
        elif not self._absent:
            if self.stack.header.rolling.pop(self.name, None):
                self.stack.changes.header = True
            if self.native:
                departures.note_listing(self.owner, self.name, self.policy.targets)
        if not self.native and self.name in self.stack.operation.rollouts:
            del self.stack.operation.rollouts[self.name]
            self.stack.changes.header = True
