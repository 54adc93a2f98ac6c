"""OS::Cinder::VolumeType."""

from collections.abc import Set
from typing import Annotated, Self

from pydantic import Field, model_validator

from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import VOLUME_TYPES
from stackroll_workers.openstack.fields import NotSent
from stackroll_workers.openstack.offerings import Offering
from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import Context, PropertyModel


class VolumeTypeProperties(PropertyModel):
    name: String
    description: String | None = Field(default=None, max_length=206)
    """The idempotency key is added to it."""
    metadata: Annotated[dict[str, str | int | float | bool], NotSent] = {}
    """Its extra specs."""
    is_public: Boolean = True
    projects: Annotated[list[String], NotSent] = []
    """The projects that may use a type that is not public."""

    @model_validator(mode="after")
    def _is_private_if_shared(self) -> Self:
        if self.projects and self.is_public:
            raise ValueError("projects are for a type whose is_public is false")
        return self


class VolumeType(Offering[VolumeTypeProperties]):
    """A class of storage. For administrators."""

    name = "OS::Cinder::VolumeType"
    Properties = VolumeTypeProperties
    collection = VOLUME_TYPES
    specs_property, specs_path = "metadata", "extra_specs"
    projects_property, access_path = "projects", "os-volume-type-access"

    def access_action(self, verb: str, project_id: str) -> Json:
        return {f"{verb}ProjectAccess": {"project": project_id}}

    async def body(
        self, cloud: Cloud, ctx: Context, want: VolumeTypeProperties, only: Set[str] | None = None
    ) -> Json:
        body = await super().body(cloud, ctx, want, only)
        if only is None:  # Cinder has one name for it in a create, and another in an update.
            body["os-volume-type-access:is_public"] = body.pop("is_public")
        return body
