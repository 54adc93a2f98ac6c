"""What a hook is asked about a batch, and what it answers."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, field_validator

from stackroll_schemas.base import Message, Model
from stackroll_schemas.events import Envelope

When = Literal["before_batch", "after_batch"]
MemberAction = Literal["create", "update", "replace", "delete", "verify"]
GateTransport = Literal["url", "queue", "run", "person"]
GateStatus = Literal["open", "approved", "aborted", "expired", "void"]
BatchOutcome = Literal["completed", "aborted", "failed", "superseded", "cancelled"]

MAX_REASON = 4096


class Attributes(Model):
    old: dict[str, Any] | None = None
    """Null for a member that did not exist."""
    new: dict[str, Any] | None = None
    """Null before the batch, and for a member that is leaving."""


class BatchMember(Model):
    group: str | None
    """The path of the member's group; null for a single resource."""
    name: str
    action: MemberAction
    physical_id: str | None = None
    attributes: Attributes = Field(default_factory=Attributes)
    """For a nested template, its outputs. Secrets are masked."""

    @property
    def path(self) -> str:
        return f"{self.group}/{self.name}" if self.group else self.name


class GateSubject(Message):
    """The gate and its batch."""

    gate: str
    name: str
    when: When
    project: str
    stack: str
    policy: str
    revision: int
    batch: int
    """From 1."""
    batches: int
    rollback: bool
    deadline: datetime
    in_service: int
    """How many members serve while this batch is out."""
    members: list[BatchMember]


class GateQuestion(GateSubject):
    token: str
    """Answers this gate and no other."""


class BatchEnding(GateSubject):
    outcome: BatchOutcome


class GateRequest(Envelope):
    type: Literal["stackroll.gate.requested"] = "stackroll.gate.requested"
    data: GateQuestion


class BatchClosed(Envelope):
    """Sent for each gate that a hook was asked, once the batch is over."""

    type: Literal["stackroll.batch.closed"] = "stackroll.batch.closed"
    data: BatchEnding


class Verdict(Message):
    verdict: Literal["approve", "abort", "wait"]
    """`wait` moves the deadline, up to the gate's `max_wait`."""
    reason: str = Field(default="", max_length=MAX_REASON)
    retry_in: float | None = Field(default=None, ge=0, le=86400)
    """With `wait`: ask again after this many seconds."""

    @field_validator("reason")
    @classmethod
    def _storable(cls, reason: str) -> str:
        """A reason ends up in text columns, where PostgreSQL takes no NUL."""
        return reason.replace("\0", "\N{REPLACEMENT CHARACTER}")
