"""What goes into and comes out of the store, beside the core's own records."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic_core import from_json, to_json

from stackroll.converge.changes import Changes
from stackroll.converge.stack import Stack
from stackroll.converge.state import Checks, Happening, Header
from stackroll_schemas.authority import Authority
from stackroll_schemas.drift import ChecksView
from stackroll_schemas.events import TYPE_PREFIX, Event
from stackroll_schemas.jobs import JOB_MODELS, Job, Reply
from stackroll_schemas.views import StackSummary


class Seat(NamedTuple):
    """A coordinator's place. Its stacks and its report queue pass with it to the next holder."""

    id: int
    epoch: int


class Route(NamedTuple):
    """Where a producer wants its replies."""

    reply_to: str
    correlation_id: str | None


class StackRef(NamedTuple):
    id: str
    project: str
    name: str

    @property
    def source(self) -> str:
        return f"/v1/{self.project}/stacks/{self.name}/{self.id}"

    def event(self, happening: Happening) -> Event:
        return Event(
            id=str(happening.sequence),
            source=self.source,
            type=TYPE_PREFIX + happening.kind,
            time=moment(happening.time),
            subject=happening.path or None,
            sequence=f"{happening.sequence:012d}",
            project=self.project,
            stack=self.name,
            stackid=self.id,
            data=happening.data,
        )


@dataclass(slots=True)
class Queued:
    """A job in a stack's inbox."""

    job: Job
    author: str
    route: Route | None = None
    number: int = 0
    authority: Authority | None = None

    def body(self) -> bytes:
        """What is stored, sealed: the job's fields, with the authority beside them."""
        fields = self.job.model_dump(mode="json", exclude={"token"})
        return to_json(fields | {"authority": self.authority.revealed()} if self.authority else fields)

    @classmethod
    def from_body(cls, body: bytes, author: str, route: Route | None, number: int) -> "Queued":
        fields = from_json(body)
        stated = fields.pop("authority", None)
        authority = Authority.model_validate(stated).with_trust(stated["trust_id"]) if stated else None
        return cls(JOB_MODELS[fields["action"]].model_validate(fields), author, route, number, authority)


@dataclass(slots=True)
class Filed:
    """Where a job went."""

    stack: StackRef
    seat: int
    header: Header | None
    """Given only if the job made the stack."""


@dataclass(slots=True)
class Loaded:
    stack: Stack
    seat: int
    submitted: int
    queued: list[Queued]
    unanswered: list[tuple[Route, Reply]]
    """Replies that may not have reached the broker."""
    fed: int
    published: int


@dataclass(slots=True)
class Commit:
    """One transaction's worth of work, over any number of stacks."""

    seats: set[Seat] = field(default_factory=set)
    changes: list[tuple[Stack, Changes, int]] = field(default_factory=list)
    """Each with the last event that has been published."""
    releases: list[tuple[Stack, int]] = field(default_factory=list)
    """Idle stacks to give up, each unless it has more jobs than this number."""


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def timestamp(when: float | datetime) -> str:
    """As Heat writes it."""
    return f"{moment(when.timestamp() if isinstance(when, datetime) else when):%Y-%m-%dT%H:%M:%SZ}"


def summarise(stack: StackRef, header: Header) -> StackSummary:
    operation = header.operation
    return StackSummary(
        id=stack.id,
        name=stack.name,
        status=f"{operation.action}_{operation.status}" if operation else "CREATE_IN_PROGRESS",
        reason=operation.reason if operation else "",
        revision=header.revision,
        operation=operation.id if operation else 0,
        follows=operation.follows if operation else None,
        paused=header.paused,
        held=header.held,
        description=header.description,
        tags=header.tags,
        owner=header.owner,
        created_at=moment(header.created_at),
        updated_at=moment((operation.ended_at or operation.started_at) if operation else header.created_at),
        checks=_checks_view(header.checks) if header.checks else None,
    )


def _checks_view(checks: Checks) -> ChecksView:
    shown = {name: getattr(checks, name) for name in ("drifted", "unchecked", "every", "repair")}
    return ChecksView(checked_at=moment(checks.checked_at) if checks.checked_at else None, **shown)
