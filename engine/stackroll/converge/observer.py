"""Where a run tells of its decisions. Only a plan listens."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stackroll.converge.decide import Decision
from stackroll.converge.state import Resource
from stackroll.rollout.schedule import Batch
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.gates import MemberAction
from stackroll_schemas.values import Value

if TYPE_CHECKING:
    from stackroll.converge.node import Node


class Observer:
    rehearsing = False
    """Nothing is real, so gates, hooks and pauses are passed at once."""

    def decided(
        self, node: Node, have: Resource, decision: Decision, properties: dict[str, Value]
    ) -> None: ...

    def concluded(self, node: Node, container: Resource) -> None:
        """Something in or of the container has changed."""

    def warned(self, warning: Diagnostic) -> None: ...

    def undetermined(self, node: Node) -> None: ...

    def batch_opened(
        self, policy: str, batch: Batch, actions: dict[str, MemberAction], gates: list[str]
    ) -> None: ...

    def consumer_seen(self, policy: str, path: str, deferred: bool) -> None: ...
