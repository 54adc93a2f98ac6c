"""What producers submit, and the replies that they get."""

import re
import uuid
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field

from stackroll_schemas.base import Input, Message, Name
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.drift import FindingView
from stackroll_schemas.gates import Verdict
from stackroll_schemas.plans import Plan
from stackroll_schemas.sources import Adopted, Source

JobId = Annotated[str, Field(pattern=r"^[\x21-\x7e]+$", max_length=200)]
_TRACEPARENT = r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"


def _well_formed(traceparent: str | None) -> str | None:
    """As W3C Trace Context asks: a malformed one is ignored, and a later version is read as this one."""
    found = re.match(rf"{_TRACEPARENT}($|(?<!^00.{{53}})-)", (traceparent or "").strip())
    return f"00{found[0][2:55]}" if found else None


class BaseJob(Input, Message):
    id: JobId = Field(default_factory=lambda: str(uuid.uuid4()))
    """Makes the job safe to send twice: a repeat gets the first one's outcome."""
    token: str | None = Field(default=None, repr=False)
    traceparent: Annotated[str | None, AfterValidator(_well_formed)] = None
    """The W3C trace to continue. By default the HTTP or AMQP header of that name."""


class StackJob(BaseJob):
    stack: Name
    if_revision: int | None = Field(default=None, ge=0)
    """Refuse the job unless the stack is at this revision. 0 means that it must not exist."""


class TemplateJob(StackJob, Source):
    @property
    def source(self) -> Source:
        return Source.model_construct(**{name: getattr(self, name) for name in Source.model_fields})


class PlanJob(TemplateJob):
    """Say what `apply` would do, and change nothing."""

    action: Literal["plan"] = "plan"


class ApplyJob(TemplateJob):
    """Create or update a stack."""

    action: Literal["apply"] = "apply"
    allow_destroy: bool = False
    """Consent to deleting or replacing a resource, and to dropping a policy."""
    if_plan: str | None = None
    """Refuse the job unless its plan has this id."""
    timeout: float | None = Field(default=None, gt=0, le=366 * 86400)
    """Seconds for this and later operations, not counting gates and pauses. An hour at first."""
    rollback_on_failure: bool = False
    tags: list[str] | None = None
    """Null keeps the stack's tags."""
    join: bool = True
    """If the same source is being applied already, wait for that operation and start no other."""
    adopt: dict[str, Adopted] = {}
    """Existing objects, by resource path, that a new stack takes over and does not create."""


class DeleteJob(StackJob):
    action: Literal["delete"] = "delete"
    abandon: bool = False
    """Forget the resources and leave them in the world."""


class CancelJob(StackJob):
    """Start nothing more of the running operation."""

    action: Literal["cancel"] = "cancel"
    rollback: bool = False


class RollbackJob(StackJob):
    action: Literal["rollback"] = "rollback"
    revision: int | None = Field(default=None, ge=1)
    """By default the last revision that completed or, if the stack is at it, the one before."""
    allow_destroy: bool = False
    """Delete stateful resources, where a rollback would otherwise hold."""


class CheckJob(StackJob):
    """Compare each resource with the world."""

    action: Literal["check"] = "check"
    repair: bool = False
    """Then mend what has drifted. The job completes if nothing is left amiss."""
    allow_destroy: bool = False
    """Consent to a repair that replaces something stateful."""
    every: Literal[0] | Annotated[float, Field(ge=1, le=366 * 86400)] | None = None
    """In place of checking now, have the servers do so at this interval, in seconds. 0 ends that."""


class SuspendJob(StackJob):
    """Suspend or wake the resources themselves. To stop a rollout, use `pause`."""

    action: Literal["suspend", "unsuspend"]


class PauseJob(StackJob):
    """Start no further batch, or go on after a pause or a hold."""

    action: Literal["pause", "resume"]


class RetireJob(StackJob):
    """Remove members of a group for good."""

    action: Literal["retire"] = "retire"
    group: str
    members: list[str] = Field(min_length=1)
    replace: bool = False
    """Keep the group's size, by adding new members."""
    force: bool = False
    """Go on though the policy's floor is lost, or a component's delete script fails."""


class SignalJob(StackJob):
    """Signal a scaling policy, a handle or a deployment, or clear a hook with `{"unset_hook": NAME}`."""

    action: Literal["signal"] = "signal"
    resource: str
    data: Any = None
    target: str | None = Field(default=None, max_length=64)
    """The id of the one incarnation or run that it is for. If that is no longer there, nothing happens."""


class MarkJob(StackJob):
    """Mark a resource as failed, so that the next update replaces it, or take the mark back."""

    action: Literal["mark"] = "mark"
    resource: str
    unhealthy: bool = True
    reason: str = Field(default="", max_length=4096)


class VerdictJob(BaseJob, Verdict):
    """Answer a gate. `token` is the gate request's own, or that of a person who may answer."""

    action: Literal["verdict"] = "verdict"
    gate: str
    stack: Name | None = None


Job = (
    ApplyJob
    | PlanJob
    | DeleteJob
    | CancelJob
    | RollbackJob
    | CheckJob
    | SuspendJob
    | PauseJob
    | RetireJob
    | SignalJob
    | MarkJob
    | VerdictJob
)

JOB_MODELS: dict[str, type[Job]] = {
    action: model for model in get_args(Job) for action in get_args(model.model_fields["action"].annotation)
}
"""By action."""

JobStatus = Literal["queued", "accepted", "refused", "completed", "failed", "superseded"]
RefusalCode = Literal[
    "invalid", "too_large", "unauthorized", "forbidden", "not_found", "conflict", "needs_consent", "expired"
]


class Reply(Message):
    id: str | None
    """The job's id; null if the job could not be read."""
    status: JobStatus
    """`queued` is seen only by asking for a job that no coordinator has taken yet."""
    reason: str = ""
    code: RefusalCode | None = None
    diagnostics: list[Diagnostic] = []
    stack: str | None = None
    stack_id: str | None = None
    revision: int | None = None
    operation: int | None = None
    sequence: int | None = None
    """The number of the stack's last event: before the job when it is accepted, after it when it ends."""
    plan: Plan | None = None
    findings: list[FindingView] = []
    """What a check found, before any repair. Past 256 KiB of them, the rest are only on their resources."""

    @property
    def final(self) -> bool:
        return self.status not in ("queued", "accepted")
