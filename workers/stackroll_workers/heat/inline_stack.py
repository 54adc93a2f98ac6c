"""OS::Heat::Stack. It has no verbs: the core expands its template like any nested one."""

from typing import Any, Self

from pydantic import model_validator

from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import PropertyModel, ResourceType

OWN_REGION = "RegionOne"
"""What OpenStack calls the region of a cloud that has only one."""


class StackContext(PropertyModel):
    region_name: String | None = None
    credential_secret_id: String | None = None
    ca_cert: String | None = None
    insecure: Boolean = False

    @model_validator(mode="after")
    def _stays_here(self) -> Self:
        advice = "remove it, or submit that template as a stack of its own"
        if self.region_name not in (None, "", OWN_REGION):
            raise ValueError(
                f"region_name {self.region_name!r} is another region than {OWN_REGION}; {advice}"
            )
        if self.credential_secret_id:
            raise ValueError(f"credential_secret_id is not supported, as a stack has one owner; {advice}")
        return self


class InlineStackProperties(PropertyModel):
    template: String
    """The template's text, usually from `get_file`."""
    parameters: dict[str, Any] = {}
    """The values of its parameters."""
    timeout: Integer | None = None
    """Has no effect: the whole stack has one timeout."""
    context: StackContext | None = None
    """Other credentials, and any region but `RegionOne`, are refused."""


class InlineStack(ResourceType[InlineStackProperties]):
    """A nested template whose text is in a property. Its resources are part of this stack."""

    name = "OS::Heat::Stack"
    Properties = InlineStackProperties
    attributes = {"outputs": "The template's outputs, by name.", "stack_name": "The nested stack's name."}
