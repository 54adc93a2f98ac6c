"""Events, as structured CloudEvents."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from stackroll_schemas.base import Model

EventKind = Literal[
    "operation.started",
    "operation.completed",
    "operation.failed",
    "resource.started",
    "resource.completed",
    "resource.failed",
    "resource.paused",
    "resource.resumed",
    "resource.signalled",
    "batch.started",
    "batch.closed",
    "gate.opened",
    "gate.extended",
    "gate.approved",
    "gate.aborted",
    "gate.expired",
    "rollout.held",
    "rollout.paused",
    "rollout.resumed",
    "drift.found",
    "drift.cleared",
]
TYPE_PREFIX = "stackroll."
STACK_ID_HEADER = "Stack-Id"
"""On one stack's stream: what to resume by, since a name can pass to a new stack."""


class Envelope(Model):
    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str
    """`/v1/<project>/stacks/<name>/<id>`"""
    time: datetime
    datacontenttype: Literal["application/json"] = "application/json"
    dataschema: Literal["urn:stackroll:schema:1"] = "urn:stackroll:schema:1"
    """The version of `data`."""


class Event(Envelope):
    type: str
    """`stackroll.<noun>.<verb>`"""
    subject: str | None = None
    """The resource's path, on an event about one."""
    sequence: str
    """Counts from 1 in each stack, without gaps. Padded with zeros, since CloudEvents compares it as text."""
    project: str
    stack: str
    stackid: str
    data: dict[str, Any]

    @property
    def kind(self) -> str:
        return self.type.removeprefix(TYPE_PREFIX)

    @property
    def routing_key(self) -> str:
        return f"{self.kind}.{self.project}.{self.stack}"

    def encode(self) -> bytes:
        """The bytes that AMQP, SSE and the CLI all deliver."""
        return self.model_dump_json(exclude_none=True).encode()


EventPage = list[tuple[int, Event]]
"""Each event with its position: its sequence in one stack, or its place in the project's feed."""


class EventFilter(NamedTuple):
    """An empty field lets everything through."""

    resource: str = ""
    """A path, with what is inside it."""
    kinds: frozenset[str] = frozenset()

    def admits(self, kind: str, path: str) -> bool:
        inside = not self.resource or f"{path}/".startswith(f"{self.resource}/")
        return inside and (not self.kinds or kind in self.kinds)


ALL_EVENTS = EventFilter()
