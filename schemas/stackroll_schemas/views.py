"""What the CLI, the client and the native HTTP routes show."""

from datetime import datetime
from typing import Any, Literal

from stackroll_schemas.base import Action, Model
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.drift import ChecksView, FindingView
from stackroll_schemas.gates import GateStatus, GateSubject, GateTransport

Role = Literal["reader", "approver", "member", "admin"]


class StackSummary(Model):
    id: str
    name: str
    status: str
    """Action and state, as in `UPDATE_IN_PROGRESS`."""
    reason: str
    revision: int
    operation: int
    follows: Action | None
    """If a scaling signal began the operation, the action of the last one that a user asked for."""
    paused: bool
    held: bool
    description: str
    tags: list[str]
    owner: str = ""
    """Who created it."""
    created_at: datetime
    updated_at: datetime
    checks: ChecksView | None = None
    """Null if the stack has had no check, and has no schedule."""


class StackDetail(StackSummary):
    parameters: dict[str, Any]
    resources: dict[str, int]
    """How many resources, at any depth, have each status."""
    waiting_for: list[str]
    progress: list[str] = []
    """Where a running operation stands: the failure that it is dealing with, and each rollout's batch."""
    obstacles: list[str] = []
    """What keeps a running operation back that should not: a missing worker, or a hook that is down."""


class Outputs(Model):
    values: dict[str, Any]
    errors: dict[str, str]


class ResourceView(Model):
    path: str
    type: str
    status: str
    reason: str
    physical_id: str | None
    attributes: dict[str, Any]
    """Secrets are masked."""
    updated_at: datetime
    finding: FindingView | None = None
    """What the last check found amiss, unless that has been mended since."""


class GateView(GateSubject):
    status: GateStatus
    transport: GateTransport
    decided_by: str | None
    reason: str


class RevisionView(Model):
    revision: int
    created_at: datetime
    author: str
    completed: bool
    """Whether the stack ever reached this revision."""
    current: bool


class TokenView(Model):
    id: str
    name: str
    project: str
    role: Role
    created_at: datetime
    revoked: bool


class ProblemDetails(Model):
    type: str
    """A refusal's code, such as `not_found`."""
    message: str
    diagnostics: list[Diagnostic] = []


class Problem(Model):
    """The body of an HTTP error."""

    code: int
    title: str
    error: ProblemDetails
