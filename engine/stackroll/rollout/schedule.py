"""Cuts the work on a pool into batches that keep its floor and its ceiling."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from stackroll.errors import StackrollError
from stackroll.rollout.policy import RolloutPolicy


class FloorError(StackrollError):
    """No order of the work keeps enough members in service."""


@dataclass(slots=True)
class Survey:
    """A pool's members, by path, sorted by what each needs. Each list is in the order of its turns."""

    old_size: int = 0
    new_size: int = 0
    serving: int = 0
    existing: int = 0
    to_verify: list[str] = field(default_factory=list)
    """As they should be, but not yet approved or not yet put back in service."""
    to_repair: list[str] = field(default_factory=list)
    """Failed, so changing them costs nothing."""
    to_finish: list[str] = field(default_factory=list)
    """Left withdrawn by an interrupted batch. They do not count, but may well be working."""
    to_discard: list[str] = field(default_factory=list)
    """Out of service, and leaving."""
    to_create: list[str] = field(default_factory=list)
    to_change: list[str] = field(default_factory=list)
    to_remove: list[str] = field(default_factory=list)
    returning: list[str] = field(default_factory=list)
    """Those of `to_verify` that do not serve."""
    unlisted: set[str] = field(default_factory=set)
    """The targets whose members do not serve until the consumers switch to them."""
    hidden: int = 0
    """How many of `serving` are theirs."""
    pinned: list[str] = field(default_factory=list)
    """The switch waits for these to leave, which they do together, and with all that is left to remove."""
    awaited: set[str] = field(default_factory=set)
    """It also waits for these to be ready."""
    unverified: set[str] = field(default_factory=set)
    """What an interrupted batch left behind. They are at the front of their lists."""
    leaders: set[str] = field(default_factory=set)
    """Those of `to_change` that the new members need. They are at the front too."""
    domains: dict[str, str] = field(default_factory=dict)
    """With `batch_by`, each member's failure domain. Those of one domain are next to each other."""
    spares: Iterator[str] = field(default_factory=lambda: iter(()))
    """Paths for temporary members, if any group can have them."""

    def is_unlisted(self, member: str) -> bool:
        return member in self.unlisted or member.rpartition("/")[0] in self.unlisted


@dataclass(slots=True)
class Batch:
    number: int
    floor: int
    in_service: int = 0
    """The fewest members that serve during the batch."""
    verify: list[str] = field(default_factory=list)
    grow: list[str] = field(default_factory=list)
    """Created and put in service before anything is taken out."""
    spares: list[str] = field(default_factory=list)
    """The same, but a later batch removes them."""
    change: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    succeed: list[str] = field(default_factory=list)
    """Created once `remove` has made room."""

    @property
    def surge(self) -> list[str]:
        return [*self.grow, *self.spares]

    @property
    def staying(self) -> list[str]:
        return [*self.verify, *self.surge, *self.change, *self.succeed]

    @property
    def outgoing(self) -> list[str]:
        return [*self.change, *self.remove]


def schedule(
    policy: RolloutPolicy, survey: Survey, floor: int, *, first: int = 1, undoing: bool = False
) -> list[Batch]:
    """The batches, numbered from `first`. When `undoing`, what was aborted goes back in one batch."""
    return list(_Scheduler(policy, survey, floor, undoing).batches(first))


class _Scheduler:
    """Plays the rollout through, counting the members that serve and those that exist."""

    def __init__(self, policy: RolloutPolicy, survey: Survey, floor: int, undoing: bool) -> None:
        self._policy, self._survey, self._floor, self._undoing = policy, survey, floor, undoing
        self._ceiling = policy.ceiling(survey.old_size, survey.new_size)
        self._surge_left = self._ceiling - max(survey.old_size, survey.new_size)
        self._serving, self._existing = survey.serving - survey.hidden, survey.existing
        self._hidden, self._pinned, self._awaited = survey.hidden, survey.pinned, set(survey.awaited)
        self._verify, self._repair = deque(survey.to_verify), deque(survey.to_repair)
        self._discard, self._create = deque(survey.to_discard), deque(survey.to_create)
        self._change, self._remove = deque(survey.to_change), deque(survey.to_remove)
        self._finish = list(survey.to_finish)
        self._domain: str | None = None

    @property
    def _slack(self) -> int:
        return max(0, self._serving - self._floor)

    @property
    def _room(self) -> int:
        return max(0, self._ceiling - self._existing)

    @property
    def _before_switch(self) -> bool:
        return bool(self._pinned or self._awaited)

    def batches(self, number: int) -> Iterator[Batch]:
        size = max(self._survey.old_size, self._survey.new_size)
        queues = (self._verify, self._repair, self._discard, self._create, self._change, self._remove)
        while self._finish or self._pinned or any(queues):
            batch, self._domain = Batch(number, self._floor, self._serving), None
            self._fill(batch, self._policy.step(number, size))
            if not batch.staying and not batch.remove:
                raise self._impossible()
            yield batch
            number += 1

    def _fill(self, batch: Batch, step: int) -> None:
        # The discarded get no batch of their own, which would use up the canary's step and its gates.
        batch.remove = _take(self._discard, len(self._discard))
        if self._serving >= self._floor or not (self._verify or self._repair or self._create):
            self._repair += self._finish
            self._finish = []
        if self._verify:
            batch.verify = _take(self._verify, len(self._verify))
            self._serve(self._survey.returning)
        elif self._repair:
            batch.change = self._take_near(self._repair, self._widened(step, self._repair))
            self._serve(batch.change)
        elif self._change and self._slack and self._goes_before_growth(self._change[0]):
            self._roll(batch, step)
        elif self._create:
            self._grow(batch, step)
        elif self._change and not (self._hidden and self._pinned):
            self._roll(batch, step)
        else:
            self._take_out(batch, step)
        self._existing += len(batch.succeed) - len(batch.remove)

    def _goes_before_growth(self, path: str) -> bool:
        return path in self._survey.unverified or path in self._survey.leaders

    def _grow(self, batch: Batch, step: int) -> None:
        crowded = len(self._create) > self._room + len(batch.remove)
        batch.grow = self._take_near(self._create, min(step, self._room))
        self._add(batch.grow)
        if crowded:  # One group shrinks as another grows, and the ceiling makes them take turns.
            self._take_out(batch, step)
        freed = max(0, self._ceiling - self._existing + len(batch.remove))
        batch.succeed = self._take_near(self._create, min(step - len(batch.grow), freed))
        self._serve(batch.succeed)

    def _roll(self, batch: Batch, step: int) -> None:
        wanted = self._near(self._change, self._widened(step, self._change))
        short = max(0, wanted - (self._serving - self._floor))
        # The room that a shrinking pool leaves goes to spares only if nothing could move without one.
        allowed = max(self._surge_left, self._floor + 1 - self._serving)
        batch.spares = list(islice(self._survey.spares, min(short, allowed, self._room)))
        self._surge_left = max(0, self._surge_left - len(batch.spares))
        self._add(batch.spares)
        self._remove += batch.spares
        batch.change = self._take_near(self._change, min(wanted, self._slack))
        batch.in_service = min(batch.in_service, self._serving - len(batch.change))
        if not batch.change and not batch.remove:
            raise self._impossible()

    def _take_out(self, batch: Batch, step: int) -> None:
        count = min(step, self._slack)
        if self._pinned and self._should_switch(count):
            leaving, self._pinned = [*_take(self._remove, len(self._remove)), *self._pinned], []
            self._serve([])
        else:
            leaving = self._take_near(self._remove, count)
        batch.remove += leaving
        self._serving -= len(leaving)
        batch.in_service = min(batch.in_service, self._serving)

    def _should_switch(self, count: int) -> bool:
        """If the floor allows, once it leaves as many in service as another step would, or there is none."""
        leaving = deque([*self._remove, *self._pinned])
        loss = len(leaving) - (0 if self._awaited else self._hidden)
        allowed = self._serving - loss >= self._floor
        whole = self._near(leaving, len(leaving)) == len(leaving)
        return allowed and whole and (loss <= count or not self._remove)

    def _near(self, members: deque[str], most: int) -> int:
        """How many at the front can join the batch, which is in the domain of its first member."""
        count, domain = 0, self._domain
        for path in islice(members, most):
            own = self._survey.domains.get(path)
            if own and domain and own != domain:
                break
            count, domain = count + 1, domain or own
        return count

    def _take_near(self, members: deque[str], most: int) -> list[str]:
        taken = _take(members, self._near(members, most))
        self._domain = self._domain or next(filter(None, map(self._survey.domains.get, taken)), None)
        return taken

    def _add(self, paths: list[str]) -> None:
        self._serve(paths)
        self._existing += len(paths)

    def _serve(self, paths: list[str]) -> None:
        self._awaited.difference_update(paths)
        hidden = self._hidden + sum(map(self._survey.is_unlisted, paths)) if self._before_switch else 0
        self._serving += len(paths) + self._hidden - hidden
        self._hidden = hidden

    def _widened(self, step: int, members: deque[str]) -> int:
        unverified = self._survey.unverified if self._undoing else set()
        return max(step, len(unverified.intersection(islice(members, len(unverified)))))

    def _impossible(self) -> FloorError:
        old, new = self._survey.old_size, self._survey.new_size
        asked = (
            f"min_in_service is {self._floor} in a pool of {old}{f' going to {new}' if new != old else ''}"
        )
        if self._floor > new:
            return FloorError(f"{asked}, which is too few; lower min_in_service")
        if self._survey.unlisted and self._before_switch:
            return FloorError(
                f"{asked}, and its consumers can name the old targets or the new ones but never both, so "
                "each side must hold that floor before they switch; raise max_surge, lower min_in_service, "
                "or first keep the old target in the template with a count of 0"
            )
        if self._create and not self._remove:
            return FloorError(
                f"at most {self._ceiling} members may exist, and a target has to grow before one that "
                "depends on it can shrink; raise max_surge, or shrink that one in an earlier update"
            )
        if self._room:
            why = "none of its groups can have a spare member (one with exclusive holdings cannot)"
            return FloorError(f"{asked}, and {why}, so none can be taken out; lower min_in_service")
        return FloorError(
            f"{asked}, and at most {self._ceiling} may exist, so none can be taken out; "
            "lower min_in_service or raise max_surge"
        )


def _take(members: deque[str], count: int) -> list[str]:
    return [members.popleft() for _ in range(min(count, len(members)))]
