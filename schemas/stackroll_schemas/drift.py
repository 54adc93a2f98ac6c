"""What a check found."""

from datetime import datetime
from typing import Any, Literal

from stackroll_schemas.base import Model

DriftKind = Literal["gone", "broken", "changed"]
FindingKind = Literal[DriftKind, "unchecked"]


class Difference(Model):
    """Secrets are masked, and a long value is given by its size."""

    name: str
    wanted: Any = None
    found: Any = None


class FindingView(Model):
    path: str
    type: str
    kind: FindingKind
    """`broken`: it exists and is of no use. `unchecked`: the check could not look, which is not drift."""
    reason: str
    differences: list[Difference] = []


class ChecksView(Model):
    checked_at: datetime | None
    """When the last check of the whole stack ended."""
    drifted: int
    unchecked: int
    every: float | None
    """Seconds from one scheduled check to the next."""
    repair: bool
    """Whether a scheduled check repairs what it finds."""
