"""Where one operation stands, as its events have told it, in a few lines at any size."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from stackroll.cli.narration import batch_name, in_service
from stackroll.cli.printing import duration
from stackroll_schemas.events import Event
from stackroll_schemas.views import StackDetail

_SHOWN = 5
_ASKED = {"person": "a person", "url": "its webhook", "queue": "its queue", "run": "its command"}


def is_own_failure(data: dict[str, Any]) -> bool:
    """A container only repeats what went wrong inside, and a withdrawn action never began."""
    return bool(data["kind"] == "leaf" and not data["reason"].startswith("withdrawn: "))


class Line(NamedTuple):
    text: str
    share: float | None = None
    """For a bar."""
    needs_person: bool = False


@dataclass(slots=True)
class _Rollout:
    batch: dict[str, Any]
    """The data of its latest `batch.started`."""
    is_open: bool = True
    done: int = 0
    members: int | None = None


@dataclass(slots=True)
class Tally:
    stack: str
    began: float
    title: str = ""
    paused: bool = False
    total: int | None = None
    may_skip: bool = False
    """An update passes over what is unchanged, so its total is only a ceiling."""
    done: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    running: dict[str, tuple[str, float]] = field(default_factory=dict)
    """By path, each verb and its start. The oldest is first."""
    rollouts: dict[str, _Rollout] = field(default_factory=dict)
    gates: dict[str, dict[str, Any]] = field(default_factory=dict)
    events: int = 0

    def note(self, event: Event, kind: str) -> None:
        data, path = event.data, event.subject or ""
        self.events += 1
        match kind:
            case "resource.started" if data["kind"] == "leaf":
                self.running[path] = (data["action"].lower(), event.time.timestamp())
            case "resource.completed":
                self.running.pop(path, None)
                self.done.add(path)
            case "resource.failed":
                self.running.pop(path, None)
                if is_own_failure(data):
                    self.failed.add(path)
            case "batch.started":
                rollout = self.rollouts.setdefault(data["policy"], _Rollout(data))
                rollout.batch, rollout.is_open = data, True
                if (ahead := data.get("ahead")) is not None:
                    rollout.members = rollout.done + len(data["members"]) + sum(map(len, ahead))
            case "batch.closed":
                self._close_batch(data)
            case "gate.opened":
                self.gates[data["gate"]] = data
            case "gate.extended" if data["gate"] in self.gates:
                self.gates[data["gate"]] |= data
            case "gate.approved" | "gate.aborted" | "gate.expired":
                self.gates.pop(data["gate"], None)
            case "rollout.paused" | "rollout.resumed":
                self.paused = kind == "rollout.paused"

    def measure(self, stack: StackDetail) -> None:
        """No event says how much is to come."""
        action, stored = stack.status.partition("_")[0], sum(stack.resources.values())
        self.paused, self.may_skip = stack.paused, action in ("UPDATE", "ROLLBACK")
        if action == "DELETE":
            self.total = self.total or len(self.done) + stored
        else:
            self.total = max(stored, self.total or 0) if self.may_skip else stored

    def counts(self) -> Line:
        done = len(self.done)
        # A rollout has a bar of its own, which is exact.
        total = None if self.rollouts else self.total and max(self.total, done + len(self.running))
        parts = [
            f"{done:,} of {'up to ' if self.may_skip else ''}{total:,} done" if total else f"{done:,} done",
            f"{len(self.running):,} running",
        ]
        parts += [f"{len(self.failed):,} failed"] if self.failed else []
        return Line(", ".join(parts), done / total if total else None)

    def batches(self) -> Iterator[Line]:
        for rollout in islice(self.rollouts.values(), _SHOWN):
            batch, total = rollout.batch, rollout.members
            parts = [batch_name(batch) + ("" if rollout.is_open else " is over")]
            parts += [f"{rollout.done:,} of {total:,} members done"] if total else []
            parts += [in_service(batch)] if rollout.is_open else []
            share = rollout.done / total if total else (batch["batch"] - rollout.is_open) / batch["batches"]
            yield Line(", ".join(parts), min(share, 1))

    def waits(self, now: float) -> Iterator[Line]:
        for gate in islice(self.gates.values(), _SHOWN):
            who, left = _ASKED[gate["transport"]], duration(gate["deadline"] - now)
            by_hand = gate["transport"] == "person"
            yield Line(f"gate {gate['name']} waits for {who}, {left} left", needs_person=by_hand)
            if by_hand:
                yield Line(f"  stackroll approve|abort {gate['gate']}", needs_person=True)
        if self.paused:
            yield Line(f"paused: no batch starts until `stackroll resume {self.stack}`", needs_person=True)
        elif not self.running and any(not rollout.is_open for rollout in self.rollouts.values()):
            yield Line("pausing between batches")
        for path, (verb, since) in islice(self.running.items(), _SHOWN):
            yield Line(f"{verb} {path}  {duration(now - since)}")

    def _close_batch(self, data: dict[str, Any]) -> None:
        self.gates = {key: gate for key, gate in self.gates.items() if gate["policy"] != data["policy"]}
        if data["batch"] >= data["batches"]:
            self.rollouts.pop(data["policy"], None)
        elif rollout := self.rollouts.get(data["policy"]):
            rollout.is_open = False
            rollout.done += len(data["members"]) if data["outcome"] == "completed" else 0
