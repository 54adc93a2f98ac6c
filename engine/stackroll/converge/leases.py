"""When a stack stops waiting for a worker: one that has a task and is silent, or one that never took it."""

from collections.abc import Iterator

_OVERDUE_SHARE = 0.4
"""Of a lease. When a stack has had no owner for a whole one, its living workers' renewals are waiting."""
_FIRST_PATIENCE, _MOST_PATIENCE = 3, 60
"""In leases. A task that nobody takes may have been lost, or may be in a long queue."""


class Leases:
    def __init__(self, length: float) -> None:
        self._length, self._patience = length, _FIRST_PATIENCE
        self._expiries: dict[int, float] = {}  # In order of time, as none is longer than those after it.
        self._moved_at = 0.0

    @property
    def next_check(self) -> float:
        return min(next(iter(self._expiries.values()), self._resend_at), self._resend_at)

    @property
    def _resend_at(self) -> float:
        return self._moved_at + self._patience * self._length

    def inherit(self, resource: int, now: float, *, overdue: bool) -> None:
        self._expiries[resource] = now + self._length * (_OVERDUE_SHARE if overdue else 1)

    def extend(self, resource: int, now: float) -> None:
        self._expiries.pop(resource, None)
        self._expiries[resource] = now + self._length

    def end(self, resource: int) -> None:
        self._expiries.pop(resource, None)

    def expired(self, now: float) -> Iterator[int]:
        while self._expiries and self._expiries[resource := next(iter(self._expiries))] <= now:
            del self._expiries[resource]
            yield resource

    def postpone(self, now: float) -> None:
        """Give another lease to whatever is due."""
        for resource in list(self.expired(now)):
            self.extend(resource, now)
        self._moved_at = max(self._moved_at, now - (self._patience - 1) * self._length)

    def note_movement(self, now: float) -> None:
        """A task has gone into a queue, or has come out of one."""
        self._moved_at, self._patience = now, _FIRST_PATIENCE

    def stalled(self, now: float) -> bool:
        """Whether it is time to send the untaken tasks again. That comes ever more rarely."""
        if now < self._resend_at:
            return False
        self._moved_at, self._patience = now, min(self._patience * 2, _MOST_PATIENCE)
        return True
