"""OS::Heat::ScalingPolicy. The coordinator acts on its signals."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from stackroll_workers.guests.errands import Addressed
from stackroll_workers.property_types import Integer, String
from stackroll_workers.resource_type import Computed, ForcesReplacement, PropertyModel


class ScalingPolicyProperties(PropertyModel):
    auto_scaling_group_id: Annotated[String, ForcesReplacement]
    """The id of an AutoScalingGroup of this stack."""
    adjustment_type: Literal["change_in_capacity", "exact_capacity", "percent_change_in_capacity"]
    """What `scaling_adjustment` is."""
    scaling_adjustment: float
    """A number of members, or a percentage. A negative one shrinks the group."""
    cooldown: float | None = None
    """Seconds after a resize in which signals are ignored. By default the group's."""
    min_adjustment_step: Integer | None = Field(default=None, ge=0)
    """The fewest members that a percentage adds or removes."""

    @field_validator("min_adjustment_step")
    @classmethod
    def _is_for_percentages(cls, step: int | None, info: ValidationInfo) -> int | None:
        if step is not None and info.data.get("adjustment_type") in ("change_in_capacity", "exact_capacity"):
            raise ValueError("it needs the adjustment_type percent_change_in_capacity")
        return step


class ScalingPolicy(Addressed, Computed[ScalingPolicyProperties]):
    """Resizes an AutoScalingGroup, within its bounds, each time that it gets a signal."""

    name = "OS::Heat::ScalingPolicy"
    Properties = ScalingPolicyProperties
    attributes = {
        "signal_url": "The path on the server to which a member of the project posts a signal.",
        "alarm_url": "A signed URL for signals. Null if the engine has no public address.",
    }
    signal_attribute = "signal_url"
    purpose = "signal"
    needs_address = False

    @classmethod
    def compute(cls, want: ScalingPolicyProperties) -> dict[str, Any]:
        return {}

    @classmethod
    def attributes_at(cls, url: str) -> dict[str, Any]:
        return {"alarm_url": url}
