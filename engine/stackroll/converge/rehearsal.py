"""Runs an operation on a copy of its stack, where every action succeeds at once and nothing waits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stackroll.converge.actions import Actions
from stackroll.converge.ledger import Ledger
from stackroll.converge.observer import Observer
from stackroll.converge.operations import Operations
from stackroll.converge.placements import Placements, Stage
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll_schemas.values import UNKNOWN, Value, is_unknown, reveal
from stackroll_workers.guests.errands import RunByAgent
from stackroll_workers.resource_type import Catalog, Computed

_ALL_AT_ONCE = 1 << 62


class Silent(Observer):
    rehearsing = True


@dataclass(frozen=True, slots=True)
class Rehearsal:
    stack: Stack
    catalog: Catalog
    limits: Limits
    begin: Callable[[Operations], bool]
    """Sets the operation going on the copy. False if there is none."""

    def copy(self) -> tuple[Stack, Actions]:
        """The stack as it will be once its running actions have succeeded."""
        twin = self.stack.clone()
        twin.header.paused, twin.header.source_digest = False, "none"
        if not twin.header.operation:  # The stack that is applied will have another id than this one.
            twin.root.physical_id = UNKNOWN
        actions = _Pretence(twin, self.catalog, lease=0, ledger=_PretendedLedger(twin, self.catalog))
        actions.stop_looking()
        actions.take_over(workers_survive=False)
        return twin, actions

    def play(
        self, twin: Stack, actions: Actions, observer: Observer, placements: Placements | None
    ) -> Refused | None:
        """Gives why the operation would fail, if that is plain already."""
        operations = Operations(twin, actions, self.catalog, self.limits, observer)
        if self.begin(operations):
            twin.operation.spares_state, twin.placements = False, placements
            operations.advance(_ALL_AT_ONCE)
            if (halt := operations.halted_by) and twin.operation.status == "FAILED":
                return Refused.because(halt.diagnostics) if halt.diagnostics else Refused(halt.reason)
        return None

    def place(self, stage: Stage) -> Placements:
        """If the operation would fail on the way, only the servers before that point are placed."""
        from stackroll.converge import placing  # Most stacks never need the solver.

        (twin, actions), needs = self.copy(), Placements()
        self.play(twin, actions, Silent(), needs)
        return placing.place(stage, self.stack, twin, needs, self.catalog)


class _Pretence(Actions):
    """Every action succeeds at once, and tells only what its type can foresee."""

    def _send(self, resource: Resource) -> None:
        task, kind = resource.task, self._catalog.get(resource.type)
        assert task
        if task.verb == "check" and resource.current:  # It will be withdrawn, so what was found stands.
            return self._withdraw(resource, "")
        attributes: Value = UNKNOWN
        if kind and kind.attributes is not None:
            attributes = dict.fromkeys(kind.attributes, UNKNOWN) | kind.foresee(reveal(resource.aimed_at))
        return self._succeed(resource, resource.physical_id or UNKNOWN, attributes)

    def take_over(self, workers_survive: bool, *, overdue: bool = False) -> None:
        super().take_over(workers_survive, overdue=overdue)
        for resource in list(self.waits.pending.values()):
            self._send(resource)

    def _await(self, resource: Resource) -> None:
        kind, properties = self._catalog[resource.type], reveal(resource.aimed_at)
        assert resource.task
        if issubclass(kind, RunByAgent) and not is_unknown(properties):
            if not kind.runs_on(resource.task.verb, properties):
                return super()._await(resource)
        return self._send(resource)


class _PretendedLedger(Ledger):
    def _compute(self, kind: type[Computed[Any]], properties: dict[str, Value]) -> dict[str, Value]:
        if is_unknown(properties):
            return dict.fromkeys(kind.attributes or (), UNKNOWN) | kind.foresee(properties)
        return super()._compute(kind, properties)

    def new_id(self, resource: Resource) -> Value:
        return UNKNOWN
