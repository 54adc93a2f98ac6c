"""What a job would do."""

from typing import Any, Literal

from stackroll_schemas.base import Model
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.gates import MemberAction
from stackroll_schemas.inventory import Placement


class PropertyChange(Model):
    name: str
    old: Any = None
    new: Any = None
    forces_replacement: bool = False


class ResourceChange(Model):
    path: str
    type: str
    action: Literal["create", "update", "replace", "restore", "delete"]
    """`restore` goes back to a replaced copy that still exists."""
    certain: bool = True
    """False where the action depends on a value that is not known yet: "may replace"."""
    wipes: bool = False
    """An update that erases a server's disk, or may, as a rebuild does."""
    reason: str = ""
    properties: list[PropertyChange] = []
    needs: list[str] = []
    """The names of the resources beside it that it depends on."""

    @property
    def destroys(self) -> bool:
        return self.wipes or self.action in ("replace", "restore", "delete")


class PlannedBatch(Model):
    members: dict[str, MemberAction]
    gates: list[str]
    in_service: int


class PlannedRollout(Model):
    policy: str
    floor: int
    lowest_in_service: int
    batches: list[PlannedBatch]
    consumers: list[str] = []
    """Converged around every batch."""
    deferred_consumers: list[str] = []
    """Converged once, at the end."""


class Plan(Model):
    id: str
    """For a job's `if_plan`."""
    revision: int
    """The revision that the plan starts from; 0 for a new stack."""
    changes: list[ResourceChange]
    unchanged: list[str]
    rollouts: list[PlannedRollout] = []
    placement: dict[str, Placement] = {}
    """Where each server would be, by path."""
    dropped_policies: list[str] = []
    leftovers: list[str] = []
    """Paths at which an earlier operation left a replaced copy or a failed create. Those are deleted."""
    warnings: list[Diagnostic] = []

    @property
    def needs_consent(self) -> bool:
        return bool(self.dropped_policies) or any(change.destroys for change in self.changes)
