"""OS::Nova::ServerGroup."""

from collections.abc import Set
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from stackroll_workers.openstack.base import CloudObject
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import SERVER_GROUPS, Collection
from stackroll_workers.openstack.marks import InText
from stackroll_workers.property_types import Integer, String
from stackroll_workers.resource_type import Context, ForcesReplacement, PropertyModel

Policy = Literal["anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity"]


class Rules(PropertyModel):
    max_server_per_host: Integer | None = Field(default=None, ge=1)
    """For `anti-affinity`. Nova's default is 1."""


class ServerGroupProperties(PropertyModel):
    name: Annotated[String | None, ForcesReplacement] = None
    """The idempotency key is added to it, since a group has nowhere else to carry one."""
    policies: Annotated[list[Policy], ForcesReplacement] = Field(
        ["anti-affinity"], min_length=1, max_length=1
    )
    """Exactly one."""
    rules: Annotated[Rules | None, ForcesReplacement] = None


class ServerGroup(CloudObject[ServerGroupProperties]):
    """Keeps servers on one host, or on different ones. A server joins by `scheduler_hints: {group: ID}`."""

    name = "OS::Nova::ServerGroup"
    Properties = ServerGroupProperties
    collection = SERVER_GROUPS
    mark = InText("name")
    name_limit = 200

    async def home(self, cloud: Cloud, properties: ServerGroupProperties) -> Collection:
        return replace(SERVER_GROUPS, version="2.64") if properties.rules else SERVER_GROUPS

    async def body(
        self, cloud: Cloud, ctx: Context, want: ServerGroupProperties, only: Set[str] | None = None
    ) -> Json:
        body = await super().body(cloud, ctx, want, only)
        if "rules" in body:
            body["policy"] = body.pop("policies")[0]
        return body
