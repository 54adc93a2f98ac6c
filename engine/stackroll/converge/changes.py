"""What comes out of the core. The caller commits the rows, and only then sends anything."""

from dataclasses import dataclass, field
from typing import NamedTuple

from stackroll.converge.state import Gate, Happening, Operation, Resource
from stackroll.placement.market import Claim
from stackroll_schemas.jobs import JobStatus, Reply
from stackroll_schemas.sources import Source
from stackroll_schemas.tasks import Directive, Task
from stackroll_schemas.values import Value


@dataclass(frozen=True, slots=True)
class Revision:
    number: int
    source: Source
    author: str
    created_at: float


class Listing(NamedTuple):
    """How a resource is found among its project's software."""

    kind: str
    server: Value
    created_at: float


@dataclass(slots=True)
class Changes:
    header: bool = False
    resources: dict[int, Resource] = field(default_factory=dict)
    removed: list[int] = field(default_factory=list)
    listings: dict[int, Listing | None] = field(default_factory=dict)
    """By resource. None for one that has gone."""
    gates: dict[str, Gate] = field(default_factory=dict)
    revisions: list[Revision] = field(default_factory=list)
    events: list[Happening] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    claim: Claim | None = None
    tasks: list[Task] = field(default_factory=list)
    directives: dict[str, Directive] = field(default_factory=dict)
    """By worker."""
    # For metrics and traces.
    ended: list[tuple[Operation, JobStatus]] = field(default_factory=list)
    decided: list[tuple[Gate, float]] = field(default_factory=list)
    """The gates that are no longer open, each with the time."""
    expired_leases: int = 0

    @property
    def has_rows(self) -> bool:
        return bool(
            self.header or self.resources or self.removed or self.gates or self.events or self.replies
        )

    def directive(self, worker: str) -> Directive:
        if worker not in self.directives:
            self.directives[worker] = Directive()
        return self.directives[worker]
