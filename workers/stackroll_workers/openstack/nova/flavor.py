"""OS::Nova::Flavor."""

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import FLAVORS
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.offerings import Offering
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import Context, ForcesReplacement, PropertyModel

_PUBLIC = "os-flavor-access:is_public"


class FlavorProperties(PropertyModel):
    name: Annotated[String | None, ForcesReplacement] = None
    flavorid: Annotated[String | None, ForcesReplacement, Sent("id")] = None
    """By default Nova chooses one."""
    vcpus: Annotated[Integer, ForcesReplacement] = Field(ge=1)
    ram: Annotated[Integer, ForcesReplacement] = Field(ge=1)
    """In MiB."""
    disk: Annotated[Integer, ForcesReplacement] = Field(default=0, ge=0)
    """The root disk in GiB. With 0, it is as large as the image."""
    ephemeral: Annotated[Integer, ForcesReplacement, Sent("OS-FLV-EXT-DATA:ephemeral")] = Field(
        default=0, ge=0
    )
    """A second local disk, in GiB."""
    swap: Annotated[Integer, ForcesReplacement] = Field(default=0, ge=0)
    """In MiB."""
    rxtx_factor: Annotated[float, ForcesReplacement] = 1.0
    extra_specs: Annotated[dict[str, str | int | float | bool], NotSent] = {}
    is_public: Annotated[Boolean, ForcesReplacement, Sent(_PUBLIC)] = True
    tenants: Annotated[list[String], NotSent] = []
    """The projects that may use a flavor that is not public. By default, the stack's own."""


class Flavor(Offering[FlavorProperties]):
    """A size of server. For administrators. Its description holds the idempotency key."""

    name = "OS::Nova::Flavor"
    Properties = FlavorProperties
    attributes = {"is_public": "Whether every project may use it.", "extra_specs": "Its extra specs."}
    collection = replace(FLAVORS, version="2.61")
    specs_property, specs_path = "extra_specs", "os-extra_specs"
    projects_property, access_path = "tenants", "os-flavor-access"

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        given = {key: properties.get(key) for key in ("name", "flavorid")}
        return {
            f"{key} {value}" for key, value in given.items() if value and (key, value) != ("flavorid", "auto")
        }

    def access_action(self, verb: str, project_id: str) -> Json:
        return {f"{verb}TenantAccess": {"tenant": project_id}}

    async def body(
        self, cloud: Cloud, ctx: Context, want: FlavorProperties, only: Set[str] | None = None
    ) -> Json:
        body = await super().body(cloud, ctx, want, only)
        return {key: value for key, value in body.items() if key != "id" or value not in ("", "auto")}

    async def projects(self, cloud: Cloud, properties: FlavorProperties) -> set[str]:
        return await super().projects(cloud, properties) or {cloud.login.project_id}

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: FlavorProperties, found: Json) -> Json:
        return {"is_public": found[_PUBLIC], "extra_specs": found["extra_specs"]}
