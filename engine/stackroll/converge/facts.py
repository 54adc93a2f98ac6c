"""What goes into the core."""

from dataclasses import dataclass

from stackroll.placement.market import Market
from stackroll.template.definition import Definition
from stackroll_schemas.authority import Authority
from stackroll_schemas.gates import Verdict
from stackroll_schemas.jobs import Job
from stackroll_schemas.tasks import Lease, Result


@dataclass(frozen=True, slots=True)
class JobArrived:
    job: Job
    author: str
    definition: Definition | None = None
    """For a job with a template, or for the revision that `Machine.revision_for` names."""
    source_digest: str = ""
    market: Market | None = None
    """If the definition has servers to place: the inventory, with what other stacks have of it."""
    authority: Authority | None = None


@dataclass(slots=True)
class WorkerReported:
    worker: str
    host: str
    results: list[Result]
    leases: list[Lease]


@dataclass(frozen=True, slots=True)
class HookAnswered:
    """A verdict that came as the reply to a webhook or a command."""

    gate: str
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class HookTold:
    """A hook has had its `batch.closed`, or is past telling."""

    gate: str


@dataclass(frozen=True, slots=True)
class HookUnreached:
    """An open gate's request has not got through, for a reason that its watchers should see."""

    gate: str
    problem: str


@dataclass(frozen=True, slots=True)
class TrustDeleted:
    """Or is past deleting."""

    authority: Authority


@dataclass(frozen=True, slots=True)
class CheckDue:
    """A server is here to run the stack's scheduled check, if its time has come."""


Fact = CheckDue | JobArrived | WorkerReported | HookAnswered | HookTold | HookUnreached | TrustDeleted
