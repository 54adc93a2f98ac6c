"""What a coordinator keeps for each stack that it owns."""

import asyncio
import time
from dataclasses import dataclass, field

from stackroll.converge.facts import Fact
from stackroll.converge.machine import Machine
from stackroll.store.records import Queued, Route, Seat, StackRef
from stackroll.template.definition import Definition

Receipt = asyncio.Future[bool]
"""Gives True once a fact is dealt with, and False if the stack has left this coordinator first."""


@dataclass(slots=True, eq=False)
class Owned:
    id: str
    seat: Seat
    overdue: bool = False
    """It comes from a coordinator that has been silent for a whole lease."""
    machine: Machine | None = None
    """None until it is loaded, and again whenever memory may be ahead of the store."""
    ref: StackRef = field(init=False)
    facts: list[tuple[Fact, Receipt]] = field(default_factory=list)
    jobs: dict[int, tuple[Queued, Definition | None]] = field(default_factory=dict)
    """By inbox number. A job that was submitted here comes already compiled."""
    submitted: int = 0
    taken: int = 0
    routes: dict[str, Route] = field(default_factory=dict)
    committed: int = 0
    """The last event that is stored. `fed` and `published` follow it."""
    fed: int = 0
    published: int = 0
    unsent_replies: int = 0
    last_reply: asyncio.Task[None] | None = None
    ever_turned: bool = False
    """Whether its running tasks, if any, went to workers that are on this coordinator's bus."""
    _due: asyncio.Event = field(default_factory=asyncio.Event)
    _asleep: bool = False
    _timer: asyncio.TimerHandle | None = None
    _timer_at: float = 0

    def __post_init__(self) -> None:
        self.ref = StackRef(self.id, "", self.id)  # Until it is loaded.

    @property
    def done(self) -> bool:
        """It has nothing to do and owes nothing, so it needs no owner."""
        flushed = self._flushed and self.submitted == self.taken and not self.facts
        return flushed and self.machine is not None and self.machine.idle

    @property
    def at_rest(self) -> bool:
        """It cannot go on without a person."""
        quiet = self._asleep and not self._due.is_set() and self._flushed
        return quiet and self.machine is not None and self.machine.at_rest

    @property
    def _flushed(self) -> bool:
        return self.fed == self.published == self.committed and not self.unsent_replies

    def tell(self, fact: Fact) -> Receipt:
        self.facts.append((fact, receipt := asyncio.get_running_loop().create_future()))
        self.wake()
        return receipt

    def clear_facts(self, count: int, *, dealt_with: bool = True) -> None:
        for _, receipt in self.facts[:count]:
            if not receipt.done():
                receipt.set_result(dealt_with)
        del self.facts[:count]

    def wake(self) -> None:
        self._due.set()

    def wake_if_done(self) -> None:
        if self.done:
            self.wake()

    def wake_at(self, when: float) -> None:
        """A timer that is too early does no harm, so only an earlier time replaces one."""
        if (delay := when - time.time()) <= 0:
            self.wake()
        elif self._timer is None or when < self._timer_at:
            self._cancel_timer()
            self._timer, self._timer_at = asyncio.get_running_loop().call_later(delay, self._ring), when

    async def woken(self) -> None:
        self._asleep = True
        await self._due.wait()
        self._asleep = False
        self._due.clear()

    def close(self) -> None:
        self._cancel_timer()
        self.clear_facts(len(self.facts), dealt_with=False)

    def _ring(self) -> None:
        self._timer = None
        self.wake()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
