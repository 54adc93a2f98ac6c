from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from stackroll_workers.openstack.claims import Claim, TagClaim
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import QOS_POLICIES, Collection
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.fields import NotSent
from stackroll_workers.openstack.neutron.common import Description, NeutronObject, Owner
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import Context, ForcesReplacement, PermanentError, PropertyModel


class PolicyProperties(PropertyModel):
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    description: Description | None = None
    """What it is for."""
    shared: Boolean = False
    """Whether every project may use it."""
    tenant_id: Owner = None


class QoSPolicy(NeutronObject[PolicyProperties]):
    """A set of limits for networks and ports. It takes an administrator."""

    name = "OS::Neutron::QoSPolicy"
    Properties = PolicyProperties
    collection = QOS_POLICIES
    attributes = {"rules": "The rules that it had when it was last created or updated."}


class LimitProperties(PropertyModel):
    policy: Annotated[String, ForcesReplacement, NotSent]
    """The name or id of the policy that gets the rule."""
    max_kbps: Annotated[Integer, Field(ge=0)]
    """The limit, in kilobits a second."""
    max_burst_kbps: Annotated[Integer, Field(ge=0)] = 0
    """How many kilobits may pass at once."""
    direction: Literal["egress", "ingress"] = "egress"
    """Out of a port, or into it."""
    tenant_id: Owner = None


class QoSBandwidthLimitRule(NeutronObject[LimitProperties]):
    """Limits the traffic of a policy's ports in one direction. It takes an administrator."""

    name = "OS::Neutron::QoSBandwidthLimitRule"
    Properties = LimitProperties
    collection = Collection("network", "qos/policies/{}/bandwidth_limit_rules", "bandwidth_limit_rule")
    can_have_twins = False

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        """Whatever the policy, since one policy has both a name and an id."""
        return {str(properties.get("direction"))}

    async def home(self, cloud: Cloud, properties: LimitProperties) -> Collection:
        return self.collection.within(await QOS_POLICIES.id_of(cloud, properties.policy))

    async def made_earlier(self, cloud: Cloud, ctx: Context, want: LimitProperties) -> list[Json]:
        with suppress(NotFound):
            if await (await self._claim(cloud, ctx, want)).is_staked():
                return await self._rivals(cloud, want)
        return []

    async def make(self, cloud: Cloud, ctx: Context, want: LimitProperties) -> Json:
        if await self._rivals(cloud, want):
            raise PermanentError(f"the policy {want.policy!r} has an {want.direction} limit already")
        await (await self._claim(cloud, ctx, want)).stake()
        return await (await self.home(cloud, want)).create(cloud, await self.body(cloud, ctx, want))

    async def remove(self, cloud: Cloud, ctx: Context, have: LimitProperties, object_id: str) -> None:
        await super().remove(cloud, ctx, have, object_id)
        with suppress(NotFound):
            await (await self._claim(cloud, ctx, have)).drop()

    async def _rivals(self, cloud: Cloud, want: LimitProperties) -> list[Json]:
        rules = await (await self.home(cloud, want)).list(cloud)
        return [rule for rule in rules if rule["direction"] == want.direction]

    async def _claim(self, cloud: Cloud, ctx: Context, want: LimitProperties) -> Claim:
        return TagClaim(cloud, ctx, QOS_POLICIES, await QOS_POLICIES.id_of(cloud, want.policy))
