"""Views for someone who watches. Each is of a bounded size, however large the stack or the project."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from stackroll_schemas.base import Action, Model, Status
from stackroll_schemas.gates import BatchOutcome, GateStatus, GateTransport, MemberAction, When
from stackroll_schemas.inventory import Placement
from stackroll_schemas.views import ResourceView, Role, StackDetail, StackSummary

T = TypeVar("T")

StackState = Literal["waiting", "failed", "drifted", "running", "complete"]
"""The most urgent first. `waiting` is for a person, and `failed` includes an update that was rolled back."""
State = Literal["pending", "running", "failed", "drifted", "complete"]
BatchState = BatchOutcome | Literal["open", "planned"]
Tally = dict[State, int]
"""How many resources are in each state. Groups and nested templates only hold others, and do not count."""


class Page(Model, Generic[T]):
    items: list[T]
    offset: int
    limit: int
    total: int


class CallerView(Model):
    name: str
    project: str
    role: Role


class GateCard(Model):
    """An open gate."""

    gate: str
    name: str
    stack: str
    when: When
    transport: GateTransport
    revision: int
    batch: int
    batches: int
    rollback: bool
    in_service: int
    members: Page[str]
    deadline: datetime
    on_abort: Literal["rollback", "hold"]
    """What an abort would lead to."""
    on_timeout: Literal["abort", "approve"]
    reason: str


class BoardRow(StackSummary):
    state: StackState
    gate: str | None
    """The name of a gate that waits for a person."""


class Board(Model):
    states: dict[StackState, int]
    """Of all the stacks that match the search."""
    stacks: Page[BoardRow]
    """The most urgent first, and then the latest to change."""
    gates: Page[GateCard]
    """Those that wait for a person, the nearest deadline first."""


class Tile(Model):
    """A resource, with whatever is inside it folded."""

    path: str
    type: str
    kind: Literal["leaf", "template", "group"]
    state: State
    status: str
    reason: str
    """Its beginning."""
    inside: Tally


class Rolling(Model):
    policy: str
    batch: int
    batches: int
    phase: str | None
    """Null between batches."""


class Overview(StackDetail):
    """`waiting_for` leaves out the gates, which are in `gates`."""

    state: StackState
    gate: str | None
    """The name of a gate that waits for a person."""
    tally: Tally
    rolling: list[Rolling]
    gates: Page[GateCard]
    failures: Page[Tile]
    """The first to fail comes first."""
    drift: Page[Tile]
    cause: str | None
    """Why the running operation is stopping, or is a rollback."""
    stopping: bool


class Box(Model):
    x: float
    y: float
    """Of its top left corner."""
    tile: Tile
    stands_for_type: bool
    """In a large template, one box stands for all the resources of a type."""


class Arrow(Model):
    source: int
    target: int
    """Places in `boxes`. The target depends on the source."""
    points: list[tuple[float, float]]
    """A start, and then three points for each cubic Bézier curve."""


class Graph(Model):
    width: float
    height: float
    box_width: float
    box_height: float
    boxes: list[Box]
    arrows: list[Arrow]
    """Without those that a longer way implies."""


class Contents(Model):
    states: Tally
    """Of the tiles that match all but the wanted state."""
    tiles: Page[Tile]


class ResourceDetail(ResourceView):
    tile: Tile
    needs: Page[Tile]
    needed_by: Page[Tile]
    placement: Placement | None
    runs_on: str | None
    """For an instance of a component, the path of its server."""


class MemberCell(Model):
    path: str
    action: MemberAction | None
    """Null until its batch begins."""
    state: State
    part: str
    """The resource that gives it that state: itself, one inside it, or a component on it."""


class GateMark(Model):
    name: str
    status: GateStatus
    decided_by: str | None
    reason: str


class BatchRow(Model):
    number: int
    state: BatchState
    in_service: int | None
    """The fewest that serve during the batch. Null until it begins."""
    floor: int | None
    started_at: datetime | None
    ended_at: datetime | None
    members: Page[MemberCell]
    gates: list[GateMark]


class PoolView(Model):
    policy: str
    floor: int
    size: int | None
    in_service: int | None
    """Both as they are now. Null once another operation has begun."""
    members: Tally
    """Those that the rollout changes, by the state of their batch."""
    batches: Page[BatchRow]


class RolloutView(Model):
    """An operation that went by batches."""

    operation: int
    action: Action
    status: Status
    revision: int
    reason: str
    started_at: datetime
    earlier: int | None
    """As `before`, it gives the rollout before this one."""
    pools: Page[PoolView]


class TimelineEntry(Model):
    sequence: int
    time: datetime
    kind: str
    data: dict[str, Any]
    """The event's, with no `ahead`, and with `members` as a number."""


class Timeline(Model):
    entries: list[TimelineEntry]
    """The latest first."""
    earlier: int | None
    """As `before`, it gives the next page."""


class SourceChange(Model):
    path: list[str]
    """It begins with `template`, `files`, or a section of the environment, such as `parameters`."""
    old: str | None
    new: str | None
    """Both as the beginning of their JSON, or null if absent. Secrets and files are masked."""


class Changes(Model):
    revision: int
    base: int | None
    """What it is compared with. Null for the first."""
    changes: Page[SourceChange]


class ServerCell(Model):
    path: str
    flavor: str
    state: State


class HostView(Model):
    name: str
    servers: Page[ServerCell]


class DomainView(Model):
    name: str | None
    """Null for the hosts that lack the level."""
    servers: int
    hosts: Page[HostView]


class PlacementView(Model):
    levels: list[str]
    by: str
    servers: int
    domains: Page[DomainView]
