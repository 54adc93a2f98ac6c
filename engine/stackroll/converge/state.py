"""What is stored of a stack."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from stackroll.rollout.schedule import Batch
from stackroll_schemas.authority import Authority
from stackroll_schemas.base import Action, Status
from stackroll_schemas.drift import FindingKind
from stackroll_schemas.events import EventKind
from stackroll_schemas.gates import BatchOutcome, GateStatus, MemberAction, When
from stackroll_schemas.tasks import Verb

Kind = Literal["leaf", "template", "group"]
Phase = Literal["before", "surge", "withdraw", "evict", "change", "publish", "after", "clean"]

ROOT = 0
"""The id of the resource that stands for the stack itself, with its parameters and outputs."""

SWEPT: dict[Action, Verb] = {"DELETE": "delete", "SUSPEND": "suspend", "RESUME": "resume", "CHECK": "check"}
"""The operations that need no definition."""

DEFAULT_TIMEOUT = 3600.0
_SERIAL_DIGITS = 8


def serial_id(stack_id: str, serial: int) -> str:
    """A stack's id ends in zeros. With a serial number there, it names one of its resources or gates."""
    return f"{stack_id[:-_SERIAL_DIGITS]}{serial:08x}"


def split_id(any_id: str) -> tuple[str, int]:
    """The stack's id and the serial number. Raises ValueError for other text."""
    return serial_id(any_id, ROOT), int(any_id[-_SERIAL_DIGITS:], 16)


@dataclass(frozen=True, slots=True)
class Wait:
    """What an action waits for, when that is a signal and not a worker."""

    source: str
    until: float | None = None
    """None if only the operation's timeout ends it."""
    handle: int | None = None


@dataclass(frozen=True, slots=True)
class GuestRun:
    """The last run of a deployment, or of a component on a server whose agent polls."""

    number: int
    action: Action
    errand: Any
    """An Errand's fields, as one secret."""
    begun_at: float
    expires: int
    """When its signal URL does."""
    offered: bool
    """The server's agent is shown it."""
    answered: bool = False


@dataclass(slots=True)
class Running:
    """An action under way. One for the workers is also the outbox: a takeover sends it again."""

    verb: Verb
    deadline: float
    before: tuple[Action, Status]
    """To go back to, if the action is withdrawn before it starts."""
    properties: dict[str, Any] | None = None
    """For an update, the new ones."""
    attempt: int = 1
    held: bool = False
    """A worker has leased it."""
    claim: str | None = None
    """The one run that may start this attempt."""
    hosts: tuple[str, ...] = ()
    """Where attempts were allowed to start."""
    losses: int = 0
    wait: Wait | None = None
    intact: bool = False
    """As the resource was before."""
    scheduled: bool = False
    """A check that belongs to no operation."""


@dataclass(frozen=True, slots=True)
class Finding:
    """What a resource's last check found amiss."""

    kind: FindingKind
    reason: str
    found: dict[str, Any] = field(default_factory=dict)
    """The actual values of the properties that have changed."""


@dataclass(slots=True, eq=False)
class Resource:
    """One incarnation. A replacement is another `Resource` at the same path."""

    id: int
    path: str
    parent: int
    kind: Kind
    type: str
    """What implements it: a type's name, or a template's file."""
    declared_type: str
    created_at: float
    updated_at: float
    action: Action = "INIT"
    status: Status = "COMPLETE"
    reason: str = ""
    intact: bool = False
    """It failed with no harm to the object, so there is no need to replace it."""
    operation: int = 0
    """The last operation that acted on it."""
    established: int = 0
    """The operation in which it first completed."""
    current: bool = True
    """False for a replaced copy that still exists."""
    physical_id: Any = None
    properties: dict[str, Any] = field(default_factory=dict)
    """For a template, its parameters."""
    attributes: Any = None
    """By name; for a template, its outputs."""
    metadata: dict[str, Any] | None = None
    needs: tuple[int, ...] = ()
    """The resources that it uses, none of which may be deleted before it."""
    awaits: tuple[str, ...] = ()
    """Until the walk reaches it and fills in `needs`, their names. It is only for people to see."""
    earlier_needs: tuple[int, ...] | None = None
    """If `needs` has changed since the stack last converged, what it was. Its users may hold those ids."""
    host: str | None = None
    """For an instance of a component, the path of the member or the resource that it is on."""
    retain: bool = False
    external: bool = False
    hooks: tuple[str, ...] = ()
    waiting_hook: str | None = None
    cleared_hooks: tuple[tuple[int, str], ...] = ()
    data: dict[str, Any] | None = None
    """What its kind must remember, such as a group's size."""
    steps: int = 0
    task: Running | None = None
    guest_run: GuestRun | None = None
    finding: Finding | None = None
    pseudo_parameters: dict[Any, str] | None = None
    """For a template that was adopted, its id and name where it came from."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def server(self) -> int | None:
        """For an instance that has begun, the first of its `needs`. The second is its host."""
        return self.needs[0] if self.host and self.needs else None

    @property
    def uses(self) -> tuple[int, ...]:
        """What it needs, or did when the stack last converged."""
        return (*self.needs, *(self.earlier_needs or ()))

    @property
    def broken(self) -> bool:
        return self.status == "FAILED" and not self.intact

    @property
    def aimed_at(self) -> dict[str, Any]:
        """Its properties, as they will be if its running action succeeds."""
        return self.task.properties if self.task and self.task.properties is not None else self.properties

    def remember(self, **items: Any) -> None:
        self.data = (self.data or {}) | items

    @property
    def drifted(self) -> bool:
        return self.finding is not None and self.finding.kind != "unchecked"

    @property
    def failed_its_check(self) -> bool:
        """Its finding is its status too. A walk acts on no other, so a scheduled check changes no plan."""
        failed = self.finding is not None and (self.action, self.status) == ("CHECK", "FAILED")
        return failed and not self.remembered("marked")

    def remembered(self, key: str, default: Any = None) -> Any:
        return self.data.get(key, default) if self.data else default


@dataclass(slots=True)
class Progress:
    """How far one policy's rollout has come."""

    opened: int = 0
    """The number of the last batch that began."""
    batches: int = 0
    batch: Batch | None = None
    phase: Phase = "before"
    actions: dict[str, MemberAction] = field(default_factory=dict)
    originals: dict[str, Any] = field(default_factory=dict)
    """The batch's members' attributes as they were, for its gates."""
    withdrawing: list[str] = field(default_factory=list)
    """Members that the consumers are being told to drop, and may still list."""
    next_at: float = 0
    """When the policy's pause ends."""


@dataclass(slots=True)
class Resize:
    """A pool's size before its rollout and after it. They fix its floor and ceiling, also on the way back."""

    targets: list[str]
    old: int
    new: int


@dataclass(slots=True)
class Listing:
    """The revision that a pool's consumers are at, and so the targets that they can name."""

    revision: int = 0
    targets: list[str] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    """Those of them that have a consumer."""
    had: list[str] = field(default_factory=list)
    """Every target that the pool has had since a revision was last reached."""


@dataclass(slots=True)
class Operation:
    id: int
    action: Action
    revision: int
    started_at: float
    remaining: float
    """Of the timeout, at `counting_since`."""
    counting_since: float | None
    """None while the operation waits for a gate or is paused."""
    status: Status = "IN_PROGRESS"
    reason: str = ""
    ended_at: float | None = None
    jobs: list[str] = field(default_factory=list)
    """The jobs that wait for its outcome."""
    cancellers: list[str] = field(default_factory=list)
    """The jobs that wait for it to stop."""
    failure: str | None = None
    """Why it starts nothing more. It ends once its running actions have."""
    held: bool = False
    cause: str | None = None
    """For a rollback, the failure that led to it."""
    rollback_on_failure: bool = False
    abandon: bool = False
    spares_state: bool = False
    """Hold, and do not delete, a stateful resource."""
    traceparent: str | None = None
    """Of the job that began it."""
    repairs: bool = False
    """It mends drift or, if it is a check, is followed by an operation that does."""
    guards_state: bool = False
    """Nobody has consented to what drift may call for, so hold and do not replace a stateful resource."""
    findings: list[dict[str, Any]] = field(default_factory=list)
    """For the replies to a check's jobs."""
    signalled: list[str] = field(default_factory=list)
    """The scaling policies whose signals it carries out."""
    follows: Action | None = None
    """If a signal began it, the action of the last operation that a user asked for."""
    adopt: dict[str, Any] = field(default_factory=dict)
    inherited_policies: dict[str, Any] = field(default_factory=dict)
    """A rollback goes back under the policies that it went forward with."""
    memberships: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What groups remembered before `retire` or a signal resized them, in case that is aborted."""
    rollouts: dict[str, Progress] = field(default_factory=dict)
    walked_for: list[str] = field(default_factory=list)
    """The components whose inputs changed, or whose users let go, after their pool had rolled."""

    def deadline(self, now: float) -> float:
        return (now if self.counting_since is None else self.counting_since) + self.remaining


@dataclass(slots=True)
class LostRun:
    """A create or update that was allowed to start, and whose worker fell silent. It may yet take effect."""

    path: str
    type: str
    properties: dict[str, Any]
    forget_at: float
    host: str | None = None
    """Where it ran. Set once its worker has reported after all."""
    physical_id: Any = None


@dataclass(slots=True)
class Checks:
    """A stack's last check, and its schedule."""

    checked_at: float | None = None
    drifted: int = 0
    unchecked: int = 0
    every: float | None = None
    repair: bool = False
    due_at: float | None = None


@dataclass(slots=True)
class Header:
    """All of a stack that is not a resource, a gate or an event."""

    created_at: float
    operation: Operation | None = None
    """The running one, or else the last."""
    interrupted: Operation | None = None
    """An update or rollback that failed or was held, once a check or a suspension has followed it."""
    revision: int = 0
    """The one that the stack is at or is going to."""
    revisions: int = 0
    completed: list[int] = field(default_factory=list)
    """The revisions that the stack has reached, the latest last."""
    source_digest: str = ""
    digests: dict[int, str] = field(default_factory=dict)
    """The digest of each source that the stack has reached or is going to, by revision."""
    serial: int = 0
    description: str = ""
    timeout: float | None = None
    tags: list[str] = field(default_factory=list)
    rollback_on_failure: bool = False
    """As the last `apply` asked."""
    paused: bool = False
    policies: dict[str, Any] = field(default_factory=dict)
    holds_room: bool = False
    """Whether it has claimed any of the inventory."""
    placement_policies: set[str] = field(default_factory=set)
    withdrawn: set[str] = field(default_factory=set)
    """Members that their groups' attributes leave out."""
    unverified: set[str] = field(default_factory=set)
    """Members that were changed, and that their after-gates have not approved."""
    rolling: dict[str, Resize] = field(default_factory=dict)
    """By policy, the rollouts that have begun and not finished."""
    listings: dict[str, Listing] = field(default_factory=dict)
    """By policy."""
    confined_to: list[str] = field(default_factory=list)
    """After an abort, the targets that go back to `revision`. Other resources may be ahead of it."""
    settled_in: int = 0
    """The last operation that left every resource at one revision."""
    adopted: set[str] = field(default_factory=set)
    """Until the first revision completes, the paths whose objects are older than the stack."""
    authority: Authority | None = None
    """If it uses OpenStack: where, and as whom."""
    spent_trusts: list[Authority] = field(default_factory=list)
    """Those that it no longer acts by, until Keystone has deleted them."""
    owner: str = ""
    lost_runs: dict[int, dict[str, LostRun]] = field(default_factory=dict)
    """By resource and run. They outlive the resource, and the stack."""
    checks: Checks | None = None

    @property
    def running(self) -> Operation | None:
        return self.operation if self.operation and self.operation.status == "IN_PROGRESS" else None

    @property
    def unfinished(self) -> Operation | None:
        """The operation that was to reach `revision`, if it has not."""
        last = self.interrupted or self.operation
        return last if last and last.action not in SWEPT and last.status != "COMPLETE" else None

    @property
    def suspended(self) -> bool:
        last = self.operation
        return last is not None and (
            last.action == "SUSPEND" or (last.action == "RESUME" and last.status != "COMPLETE")
        )

    @property
    def held(self) -> bool:
        """A check since then does not end a hold."""
        return self.unfinished is not None and self.unfinished.held

    @property
    def gone(self) -> bool:
        return bool(
            self.operation and (self.operation.action, self.operation.status) == ("DELETE", "COMPLETE")
        )


@dataclass(slots=True)
class Gate:
    id: str
    policy: str
    name: str
    when: When
    settings: dict[str, Any]
    operation: int
    revision: int
    batch: int
    batches: int
    rollback: bool
    in_service: int
    members: list[dict[str, Any]]
    opened_at: float
    deadline: float
    status: GateStatus = "open"
    decided_by: str | None = None
    reason: str = ""
    asked: int = 1
    """A `wait` verdict can have the hook asked again."""
    ask_at: float = 0
    outcome: BatchOutcome | None = None
    closed_at: float | None = None
    finished: bool = False
    """Its batch is over, and its hook has been told."""
    traceparent: str | None = None


class Happening(NamedTuple):
    """An event as it is stored. The envelope is added when someone reads it."""

    sequence: int
    time: float
    kind: EventKind
    path: str
    data: dict[str, Any]
