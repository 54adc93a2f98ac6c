"""Cuts the work on a pool into batches that keep its floor and its ceiling."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from stackroll.errors import StackrollError
from stackroll.rollout.policy import RolloutPolicy


class FloorError(StackrollError):
    """No order of the work keeps enough members in service."""


@dataclass(slots=True)
class Survey:
    """A pool's members, by path, sorted by what each needs. Each list is in the order of its turns."""

    old_size: int
    new_size: int
    serving: int
    existing: int
    to_verify: list[str] = field(default_factory=list)
    """As they should be, but not yet approved."""
    to_repair: list[str] = field(default_factory=list)
    """Out of service already, so changing them costs nothing."""
    to_discard: list[str] = field(default_factory=list)
    """Out of service, and leaving."""
    to_create: list[str] = field(default_factory=list)
    to_change: list[str] = field(default_factory=list)
    to_remove: list[str] = field(default_factory=list)
    withdrawn: set[str] = field(default_factory=set)
    """Those of `to_verify` that do not serve."""
    suspect: int = 0
    """How many at the front of `to_repair` and `to_change` an aborted batch left behind."""
    spares: Iterator[str] = field(default_factory=lambda: iter(()))
    """Paths for temporary members, if any group can have them."""


@dataclass(slots=True)
class Batch:
    number: int
    floor: int
    in_service: int = 0
    """The fewest members that serve during the batch."""
    verify: list[str] = field(default_factory=list)
    surge: list[str] = field(default_factory=list)
    """Created and put in service before anything is taken out."""
    change: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    succeed: list[str] = field(default_factory=list)
    """Created once `remove` has made room."""

    @property
    def staying(self) -> list[str]:
        return [*self.verify, *self.surge, *self.change, *self.succeed]

    @property
    def outgoing(self) -> list[str]:
        return [*self.change, *self.remove]


def schedule(policy: RolloutPolicy, survey: Survey, first: int = 1, keep_floor: bool = True) -> list[Batch]:
    """The batches, numbered from `first`."""
    return list(_Scheduler(policy, survey, keep_floor).batches(first))


class _Scheduler:
    def __init__(self, policy: RolloutPolicy, survey: Survey, keep_floor: bool) -> None:
        self._policy, self._survey = policy, survey
        self._floor = policy.floor(survey.old_size, survey.new_size) if keep_floor else 0
        self._ceiling = policy.ceiling(survey.old_size, survey.new_size)
        self._serving, self._existing = survey.serving, survey.existing
        self._verify, self._repair = deque(survey.to_verify), deque(survey.to_repair)
        self._discard, self._create = deque(survey.to_discard), deque(survey.to_create)
        self._change, self._remove = deque(survey.to_change), deque(survey.to_remove)
        self._suspect = survey.suspect

    @property
    def _slack(self) -> int:
        return max(0, self._serving - self._floor)

    @property
    def _room(self) -> int:
        return max(0, self._ceiling - self._existing)

    def batches(self, number: int) -> Iterator[Batch]:
        size = max(self._survey.old_size, self._survey.new_size)
        while self._verify or self._repair or self._discard or self._create or self._change or self._remove:
            batch = Batch(number, self._floor)
            self._fill(batch, self._policy.step(number, size))
            if not batch.staying and not batch.remove:
                raise self._impossible()
            yield batch
            number += 1

    def _fill(self, batch: Batch, step: int) -> None:
        if self._verify:
            batch.verify, batch.in_service = _take(self._verify, len(self._verify)), self._serving
            self._serving += len(self._survey.withdrawn)
        elif self._repair or self._discard:
            batch.change, batch.in_service = self._take_suspects_too(self._repair, step), self._serving
            batch.remove = _take(self._discard, len(self._discard))
            self._serving += len(batch.change)
            self._existing -= len(batch.remove)
        elif self._create and not (self._suspect and self._change and self._slack):
            self._grow(batch, step)
        elif self._change:
            self._roll(batch, max(step, self._suspect))
        else:
            self._take_out(batch, step)

    def _take_suspects_too(self, members: deque[str], step: int) -> list[str]:
        taken = _take(members, max(step, self._suspect))
        self._suspect = max(0, self._suspect - len(taken))
        return taken

    def _grow(self, batch: Batch, step: int) -> None:
        crowded = len(self._create) > self._room
        self._add(batch, _take(self._create, min(step, self._room)))
        batch.in_service = self._serving
        if crowded:  # One group shrinks as another grows, and the ceiling makes them take turns.
            self._take_out(batch, step)
            batch.succeed = _take(self._create, min(step - len(batch.surge), self._room))
            self._serving += len(batch.succeed)
            self._existing += len(batch.succeed)

    def _roll(self, batch: Batch, step: int) -> None:
        wanted = min(step, len(self._change))
        short = wanted - (self._serving - self._floor)
        spares = [path for _, path in zip(range(min(short, self._room)), self._survey.spares, strict=False)]
        self._add(batch, spares)
        self._remove += spares
        batch.change = _take(self._change, min(wanted, self._slack))
        batch.in_service = self._serving - len(batch.change)
        self._suspect = max(0, self._suspect - len(batch.change))
        if not batch.change:
            raise self._impossible()

    def _add(self, batch: Batch, paths: list[str]) -> None:
        batch.surge = paths
        self._serving += len(paths)
        self._existing += len(paths)

    def _take_out(self, batch: Batch, step: int) -> None:
        batch.remove = _take(self._remove, min(step, self._slack))
        self._serving -= len(batch.remove)
        self._existing -= len(batch.remove)
        batch.in_service = self._serving

    def _impossible(self) -> FloorError:
        survey = self._survey
        sizes = f"{survey.old_size}" + (
            f" going to {survey.new_size}" if survey.new_size != survey.old_size else ""
        )
        why = "no group in it can have a spare member" if self._room else f"at most {self._ceiling} may exist"
        return FloorError(
            f"min_in_service is {self._floor} in a pool of {sizes}, and {why}, so none can be taken out; "
            "lower min_in_service or raise max_surge"
        )


def _take(members: deque[str], count: int) -> list[str]:
    return [members.popleft() for _ in range(min(count, len(members)))]
