"""The `data` of each kind of event. The engine writes plain dicts, for speed; a test holds it to these."""

from typing import Literal

from stackroll_schemas.base import Action, Model, Status
from stackroll_schemas.drift import FindingKind
from stackroll_schemas.events import EventKind
from stackroll_schemas.gates import BatchOutcome, GateTransport, MemberAction, When


class EventData(Model):
    operation: int
    """Counts from 1 in each stack."""


class OperationData(EventData):
    action: Action
    status: Status
    revision: int
    reason: str
    follows: Action | None
    """If a scaling signal began the operation, the action of the last one that a user asked for."""


class ResourceData(EventData):
    resource: str
    """Its path."""
    type: str
    kind: Literal["leaf", "template", "group"]
    """A nested template or a group only holds other resources."""
    parent: int
    """The number, within the stack, of the resource that holds it; 0 at the top."""
    action: Action
    status: Status
    reason: str
    physical_id: str | None


class ResourceHookData(ResourceData):
    hook: str
    """One of Heat's, such as `pre-create`."""


class ResourceSignalData(ResourceData):
    signal: Status
    """How the scaling that it asked for ended."""


class DriftData(ResourceData):
    """From a scheduled check, which leaves the resource's status and operation as they were."""

    finding: FindingKind


class RolloutData(EventData):
    policy: str
    batch: int
    """From 1."""
    batches: int
    rollback: bool


class BatchData(RolloutData):
    members: dict[str, MemberAction]
    """By path."""


class BatchStartedData(BatchData):
    in_service: int
    """How many members serve while this batch is out."""
    floor: int
    ahead: list[list[str]] | None = None
    """The members of each batch that is to follow. Null unless the batches have just been planned."""


class BatchClosedData(BatchData):
    outcome: BatchOutcome


class GateData(RolloutData):
    gate: str
    """Its id."""
    name: str
    when: When
    deadline: float
    """In seconds since 1970."""
    reason: str


class GateOpenedData(GateData):
    transport: GateTransport


class GateAnsweredData(GateData):
    decided_by: str


class GateExpiredData(GateAnsweredData):
    passed: bool
    """Whether the policy takes silence for approval."""


class HeldData(EventData):
    reason: str


class PausedData(EventData):
    by: str


EVENT_DATA: dict[EventKind, type[EventData]] = {
    "operation.started": OperationData,
    "operation.completed": OperationData,
    "operation.failed": OperationData,
    "resource.started": ResourceData,
    "resource.completed": ResourceData,
    "resource.failed": ResourceData,
    "resource.paused": ResourceHookData,
    "resource.resumed": ResourceHookData,
    "resource.signalled": ResourceSignalData,
    "batch.started": BatchStartedData,
    "batch.closed": BatchClosedData,
    "gate.opened": GateOpenedData,
    "gate.extended": GateAnsweredData,
    "gate.approved": GateAnsweredData,
    "gate.aborted": GateAnsweredData,
    "gate.expired": GateExpiredData,
    "rollout.held": HeldData,
    "rollout.paused": PausedData,
    "rollout.resumed": PausedData,
    "drift.found": DriftData,
    "drift.cleared": ResourceData,
}
