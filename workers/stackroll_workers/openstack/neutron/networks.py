from contextlib import suppress
from typing import Annotated, Literal, Self, TypeVar

from pydantic import model_validator

from stackroll_workers.openstack.addresses import Blank, DnsName
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import NETWORKS, QOS_POLICIES
from stackroll_workers.openstack.errors import Forbidden, NotFound
from stackroll_workers.openstack.fields import Sent
from stackroll_workers.openstack.neutron.common import SEGMENTS, NeutronObject, Owner, Tags, WithValueSpecs
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import Context, ForcesReplacement, PropertyModel


class _NetworkProperties(PropertyModel):
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    admin_state_up: Boolean = True
    """Whether it carries traffic."""
    port_security_enabled: Boolean | None = None
    """What its ports have unless they say otherwise."""
    dns_domain: DnsName | None = None
    """The domain in which its ports' names are published. It ends in a dot."""
    availability_zone_hints: Annotated[list[String] | None, ForcesReplacement] = None
    """The zones in which it may be served."""
    tenant_id: Owner = None
    tags: Tags = None


class NetProperties(WithValueSpecs, _NetworkProperties):
    unsupported = {"dhcp_agent_ids": "Neutron chooses the agents; availability_zone_hints narrows its choice"}

    shared: Boolean = False
    """Whether every project may use it."""
    qos_policy: Annotated[String | None, Blank, Sent("qos_policy_id", id_in=QOS_POLICIES)] = None
    """The name or id of the policy for its ports."""


class ProviderNetProperties(_NetworkProperties):
    network_type: Annotated[
        Literal["local", "vlan", "vxlan", "gre", "geneve", "flat"], Sent("provider:network_type")
    ]
    """How it is carried."""
    physical_network: Annotated[String | None, Blank, Sent("provider:physical_network")] = None
    """What a `flat` or `vlan` network is carried on."""
    segmentation_id: Annotated[Integer | None, Blank, Sent("provider:segmentation_id")] = None
    """Its VLAN's or tunnel's number. By default, Neutron chooses."""
    shared: Boolean = True
    """Whether every project may use it."""
    router_external: Annotated[Boolean, Sent("router:external")] = False
    """Whether routers can have their gateways on it."""
    availability_zone_hints: list[String] | None = None
    """The zones in which it may be served."""

    @model_validator(mode="after")
    def _fit_the_type(self) -> Self:
        if self.segmentation_id and self.network_type in ("local", "flat"):
            raise ValueError(f"a {self.network_type} network has no segmentation_id")
        if self.physical_network and self.network_type not in ("vlan", "flat"):
            raise ValueError(f"a {self.network_type} network has no physical_network")
        return self


N = TypeVar("N", bound=_NetworkProperties)

_ATTRIBUTES = {
    "status": "Neutron's status for it.",
    "subnets": "The ids of the subnets that it had when it was last created or updated.",
    "segments": "Its segments, the one without a name first. Only an administrator sees them.",
}


class _Network(NeutronObject[N]):
    collection = NETWORKS
    busy = frozenset({"BUILD"})
    when_unset = {"port_security_enabled": True}

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: N, found: Json) -> Json:
        segments = []
        with suppress(NotFound, Forbidden):  # Segments are an extension.
            segments = await SEGMENTS.list(cloud, network_id=found["id"])
        segments.sort(key=lambda segment: segment["name"] is not None)
        return await super().attributes_of(cloud, ctx, want, found | {"segments": segments})


class Net(_Network[NetProperties]):
    """A network."""

    name = "OS::Neutron::Net"
    Properties = NetProperties
    attributes = _ATTRIBUTES | {
        "name": "Its name.",
        "admin_state_up": "Whether it carries traffic.",
        "tenant_id": "The project that owns it.",
        "port_security_enabled": "What its ports have by default.",
        "mtu": "Its largest packet, in bytes.",
        "qos_policy_id": "The id of its policy.",
        "l2_adjacency": "Whether all of it is one broadcast domain.",
    }


class ProviderNet(_Network[ProviderNetProperties]):
    """A network that is tied to the cloud's physical ones. It takes an administrator."""

    name = "OS::Neutron::ProviderNet"
    Properties = ProviderNetProperties
    attributes = _ATTRIBUTES

    async def undoing(
        self, cloud: Cloud, have: ProviderNetProperties, want: ProviderNetProperties, found: Json
    ) -> Json:
        """What Neutron is left to choose may as well stay as it is."""
        body = await super().undoing(cloud, have, want, found)
        return {key: value for key, value in body.items() if not key.startswith("provider:")}
