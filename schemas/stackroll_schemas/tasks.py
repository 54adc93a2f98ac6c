"""What passes between coordinators and workers. On a broker all of it is sealed."""

from typing import Any, Literal

from stackroll_schemas.authority import Authority
from stackroll_schemas.base import Message, Model
from stackroll_schemas.drift import DriftKind

Verb = Literal["create", "update", "delete", "suspend", "resume", "check"]


class TaskRef(Model):
    stack_id: str
    resource: int
    """One incarnation of a resource: a replacement has a new number."""
    step: int
    """Counts the actions on that incarnation."""
    attempt: int


class Task(TaskRef):
    project: str
    stack: str
    operation: int
    path: str
    type: str
    verb: Verb
    key: str
    """The idempotency key. It names the incarnation, so it is the same for every step and attempt."""
    properties: dict[str, Any]
    previous: dict[str, Any] | None = None
    """For an update, the properties that the object has now."""
    after_failure: bool = False
    """The last action failed, so the object may be anywhere between `previous` and what that one wanted."""
    metadata: dict[str, Any] | None = None
    """The resource's `metadata` section."""
    found: dict[str, Any] | None = None
    """For an update, the values that a check has found in place of those in `previous`."""
    physical_id: str | None = None
    attributes: dict[str, Any] | None = None
    secrets: list[str] | None = None
    """Text that must not appear in a reason or a log."""
    earlier_hosts: list[str] | None = None
    """Where earlier attempts were allowed to start."""
    made_on: str | None = None
    """For a local type, the host whose worker created the object."""
    authority: Authority | None = None
    """For a type that needs a cloud, whose credentials to act with."""
    poll_url: str | None = None
    """For a server whose agent polls, where it is to do so. None if the engine has no public address."""
    deadline: float
    """Seconds since the epoch."""
    traceparent: str | None = None


class TaskBatch(Message):
    """Tasks of one resource type."""

    type: str
    seat: int
    """The coordinator's seat, which is where reports go."""
    lease: float
    """Seconds that a task stays a worker's without a renewal."""
    tasks: list[Task]
    handed_back: int = 0
    """How often a worker with no free slot has put these tasks back in their queue."""


class Result(TaskRef):
    run: str = ""
    outcome: Literal["succeeded", "failed", "returned"]
    """`returned`: the worker has given the task up, so another should take it."""
    granted: bool = False
    """The run had a claim and started. So, whatever its outcome, it may have changed the world."""
    seconds: float = 0
    """How long its verb ran."""
    reason: str = ""
    physical_id: str | None = None
    attributes: dict[str, Any] | None = None
    drift: DriftKind | None = None
    """Why a check failed. Without it, the check could not look."""
    found: dict[str, Any] | None = None
    """The actual values of the properties that have changed."""


class Lease(TaskRef):
    """A worker has the task and is alive."""

    run: str
    """Tells apart two deliveries of one attempt."""
    claim: bool = False
    """The worker asks to be the only one that starts the attempt."""


class Report(Message):
    worker: str = ""
    host: str = ""
    """Names the folder in which the worker's local types keep their records."""
    results: list[Result] = []
    leases: list[Lease] = []
    inbox: list[str] = []
    """From another coordinator: stacks with a new job. Only a hint, as the inbox is polled too."""


class Directive(Message):
    """A coordinator's answer to a report, sent after the commit. Each list holds `Lease.run` values."""

    granted: list[str] = []
    revoked: list[str] = []
    settled: list[str] = []
    """The result is stored, so whatever was kept for a retry can go."""
