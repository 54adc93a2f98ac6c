"""The flat graph. Resources, batches, gates and deletions are all steps that wait for other steps."""

from collections import deque

from stackroll.errors import StackrollError
from stackroll_schemas.diagnostics import Diagnostic


class Halt(StackrollError):
    """Raised by a step: the operation can go no further."""

    def __init__(
        self,
        reason: str,
        *,
        aborts: str | None = None,
        hold: bool = False,
        diagnostics: list[Diagnostic] | None = None,
    ) -> None:
        """`aborts` names the policy whose `on_abort` says what happens next."""
        super().__init__(reason)
        self.reason, self.aborts, self.hold, self.diagnostics = reason, aborts, hold, diagnostics or []


class WalkAgain(Exception):
    """Raised by a step: something has to change that this walk has already passed."""


class Postponed(Exception):
    """Raised by a node that lacks something, and will be woken when that has come."""


class Step:
    """On its own, a point that is passed once all that it waits for is done."""

    __slots__ = ("agenda", "blockers", "done", "followers")

    def __init__(self, agenda: "Agenda") -> None:
        self.agenda = agenda
        self.blockers = 0
        self.done = False
        self.followers: list[Step] = []

    def run(self) -> None:
        """Called whenever the step has nothing to wait for. It finishes, or waits for something more."""
        self.finish()

    def wait_for(self, other: "Step") -> None:
        if not other.done:
            self.blockers += 1
            other.followers.append(self)

    def stop_waiting_for(self, other: "Step") -> None:
        while self in other.followers:
            other.followers.remove(self)
            self.blockers -= 1

    def wake(self) -> None:
        if not self.blockers:
            self.agenda.ready.append(self)

    def finish(self) -> None:
        if self.done:
            return
        self.done = True
        for follower in self.followers:
            follower.blockers -= 1
            follower.wake()
        self.followers = []


class Agenda:
    def __init__(self) -> None:
        self.ready: deque[Step] = deque()
        self._impatient: list[Step] = []
        self._hurried: Step | None = None

    def hurry(self, step: Step) -> None:
        """Put a step that is about to meet a failure ahead of all the work that the failure will stop."""
        if not step.blockers and not (self.ready and self.ready[0] is self._hurried):
            self.ready.appendleft(step)
            self._hurried = step
        else:  # The first failure is the one to report.
            step.wake()

    def until_stalled(self, awaited: Step) -> Step:
        """A step that is done when `awaited` is, or once no action is running that could bring that about."""
        step = Step(self)
        step.wait_for(awaited)
        step.wake()
        self._impatient.append(step)
        return step

    def unstall(self) -> bool:
        """End one such wait. One at a time, since what follows it may be what the others wait for."""
        while self._impatient:
            if not (step := self._impatient.pop()).done:
                step.finish()
                return True
        return False
