"""What a coordinator keeps for each stack that it owns."""

import asyncio
from dataclasses import dataclass, field

from stackroll.converge.facts import Fact
from stackroll.converge.machine import Machine
from stackroll.store.records import Queued, Route, Seat, StackRef
from stackroll.template.definition import Definition


@dataclass(slots=True, eq=False)
class Owned:
    id: str
    seat: Seat
    machine: Machine | None = None
    """None until it is loaded, and again whenever memory may be ahead of the store."""
    facts: list[Fact] = field(default_factory=list)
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
    timer: asyncio.TimerHandle | None = None
    timer_at: float = 0
    mishaps: int = 0
    """Turns in a row that ended in a bug."""
    ever_turned: bool = False
    """Whether its running tasks, if any, went to workers that are on this coordinator's bus."""
    ref: StackRef = field(init=False)

    @property
    def flushed(self) -> bool:
        return self.fed == self.published == self.committed and not self.unsent_replies

    @property
    def has_input(self) -> bool:
        return bool(self.facts) or self.submitted > self.taken
