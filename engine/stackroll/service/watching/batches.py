"""Works out a pool's batches from the events of its operation, since only the open batch is stored."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import cast

from stackroll.converge.state import Happening
from stackroll.service.watching.tree import STATES, TELLING_FIRST
from stackroll.template.scope import lineage
from stackroll_schemas.events import EventKind
from stackroll_schemas.gates import GateStatus, MemberAction
from stackroll_schemas.watching import BatchState, GateMark, MemberCell, State

GATE_STATUS: dict[EventKind, GateStatus] = {
    "gate.opened": "open",
    "gate.approved": "approved",
    "gate.aborted": "aborted",
    "gate.expired": "expired",
}
_STATES: dict[str, State] = {"planned": "pending", "open": "running", "completed": "complete"}


@dataclass(slots=True)
class PlayedBatch:
    number: int
    members: dict[str, MemberAction | None]
    started: Happening | None = None
    closed: Happening | None = None
    gates: dict[str, Happening] = field(default_factory=dict)
    """The last event of each."""

    @property
    def state(self) -> BatchState:
        if self.closed:
            return cast(BatchState, self.closed.data["outcome"])
        return "open" if self.started else "planned"

    @property
    def marks(self) -> list[GateMark]:
        return [
            GateMark(
                name=name,
                status="void" if self.closed and last.kind == "gate.opened" else GATE_STATUS[last.kind],
                decided_by=last.data.get("decided_by"),
                reason=last.data["reason"],
            )
            for name, last in self.gates.items()
        ]

    def cells(self, events: Iterable[Happening], hosts: Mapping[str, str]) -> list[MemberCell]:
        """`events` are those of resources during the batch, and `hosts` says where each component is."""
        parts: defaultdict[str, dict[str, State]] = defaultdict(dict)
        for event in events:
            for path in lineage(hosts.get(event.path, event.path)):
                parts[path][event.path] = STATES[event.data["status"]]
        untouched: State = "complete" if self.state == "completed" else "pending"

        def cell(path: str, action: MemberAction | None) -> MemberCell:
            states = parts.get(path) or {path: untouched}
            # What holds others only follows them, so the deepest tells the most.
            part = min(states, key=lambda part: (TELLING_FIRST.index(states[part]), -part.count("/")))
            state = states[part]
            return MemberCell(
                path=path, action=action, state=state, part=path if state == "complete" else part
            )

        return [cell(*member) for member in self.members.items()]


class PlayedPool:
    def __init__(self, policy: str) -> None:
        self.policy, self.floor = policy, 0
        self._begun: dict[int, PlayedBatch] = {}
        self._planned: dict[int, list[str]] = {}

    def play(self, event: Happening) -> None:
        number = event.data["batch"]
        if event.kind == "batch.started":
            self._begun[number], self.floor = (
                PlayedBatch(number, event.data["members"], event),
                event.data["floor"],
            )
            if (ahead := event.data.get("ahead")) is not None:
                self._planned = dict(enumerate(ahead, number + 1))
        elif batch := self._begun.get(number):  # Its start may have expired.
            if event.kind == "batch.closed":
                batch.closed = event
            else:
                batch.gates[event.data["name"]] = event

    @property
    def begun(self) -> list[PlayedBatch]:
        return list(self._begun.values())

    def batches(self) -> list[PlayedBatch]:
        last = max(self._begun)
        planned = (PlayedBatch(n, dict.fromkeys(paths)) for n, paths in self._planned.items() if n > last)
        return [*self.begun, *planned]


def play(events: Iterable[Happening]) -> list[PlayedPool]:
    """The pools with an open batch come first."""
    pools: dict[str, PlayedPool] = {}
    for event in events:
        if (policy := event.data["policy"]) not in pools:
            pools[policy] = PlayedPool(policy)
        pools[policy].play(event)
    return sorted(
        (pool for pool in pools.values() if pool.begun), key=lambda pool: bool(pool.begun[-1].closed)
    )


def tally(batches: list[PlayedBatch]) -> Counter[State]:
    """A spare is in two batches, and counts by the later."""
    return Counter({path: _STATES.get(b.state, "failed") for b in batches for path in b.members}.values())
