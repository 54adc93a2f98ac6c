from collections.abc import Mapping, Set
from typing import Annotated, Any, Self

from pydantic import model_validator

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.addresses import Address, Blank, DnsName
from stackroll_workers.openstack.client import Cloud, Json, connect
from stackroll_workers.openstack.collection import FLOATING_IPS, NETWORKS, PORTS, SUBNETS
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.neutron.common import NeutronObject, WithValueSpecs, holdings_of
from stackroll_workers.openstack.neutron.pointers import Pointer
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import Context, Done, Drift, ForcesReplacement, PropertyModel

_TARGET = frozenset({"port_id", "fixed_ip_address"})


class FloatingIPProperties(WithValueSpecs):
    old_names = {"floating_network_id": "floating_network"}

    floating_network: Annotated[String, ForcesReplacement, Sent("floating_network_id", id_in=NETWORKS)]
    """The name or id of the external network that it comes from."""
    floating_subnet: Annotated[String | None, Blank, ForcesReplacement, Sent("subnet_id", id_in=SUBNETS)] = (
        None
    )
    """The name or id of the subnet that it comes from."""
    floating_ip_address: Annotated[Address | None, Blank, ForcesReplacement] = None
    """The address to take. Setting it takes an administrator."""
    port_id: Annotated[String | None, Blank, Sent(id_in=PORTS)] = None
    """The name or id of the port that it leads to."""
    fixed_ip_address: Annotated[Address | None, Blank] = None
    """Which of the port's addresses it leads to."""
    dns_name: DnsName | None = None
    """Its name in DNS, without the domain. Neutron cannot change it."""
    dns_domain: DnsName | None = None
    """The domain of that name. It ends in a dot."""
    value_specs: Annotated[dict[str, Any], NotSent, ForcesReplacement] = {}
    """Further attributes, which go to Neutron as they are."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.fixed_ip_address and not self.port_id:
            raise ValueError("'fixed_ip_address' needs 'port_id'")
        return self


class FloatingIP(NeutronObject[FloatingIPProperties]):
    """An address on an external network, which can lead to a port."""

    name = "OS::Neutron::FloatingIP"
    Properties = FloatingIPProperties
    collection = FLOATING_IPS
    follows = frozenset({"subnets", "routes"})
    when_unset = {"fixed_ip_address": None}
    attributes = {
        "floating_ip_address": "The address.",
        "floating_network_id": "The id of its network.",
        "port_id": "The port that it led to when it was last created or updated.",
        "fixed_ip_address": "That port's address.",
        "router_id": "The router between the two.",
        "tenant_id": "The project that owns it.",
    }

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return holdings_of(address=properties.get("floating_ip_address"), port=properties.get("port_id"))

    async def body(
        self, cloud: Cloud, ctx: Context, want: FloatingIPProperties, only: Set[str] | None = None
    ) -> Json:
        """Neutron takes the port and its address only together."""
        return await super().body(cloud, ctx, want, only | _TARGET if only and only & _TARGET else only)


class AssociationProperties(PropertyModel):
    floatingip_id: Annotated[String, NotSent]
    """The floating IP's id."""
    port_id: Annotated[String, Sent(id_in=PORTS)]
    """The name or id of the port that it is to lead to."""
    fixed_ip_address: Annotated[Address | None, Blank] = None
    """Which of the port's addresses it is to lead to."""


class FloatingIPAssociation(Pointer[AssociationProperties]):
    """Makes a floating IP that exists already lead to a port."""

    name = "OS::Neutron::FloatingIPAssociation"
    Properties = AssociationProperties
    collection = FLOATING_IPS
    undone = {"port_id": None}
    follows = frozenset({"routes"})

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return holdings_of(floating_ip=properties.get("floatingip_id"))

    async def ends(self, cloud: Cloud, properties: AssociationProperties) -> tuple[str, str]:
        return properties.floatingip_id, await PORTS.id_of(cloud, properties.port_id)

    def body(self, want: AssociationProperties, target_id: str) -> Json:
        address = {"fixed_ip_address": want.fixed_ip_address} if want.fixed_ip_address else {}
        return {"port_id": target_id, **address}

    def target_of(self, source: Json) -> str | None:
        return source.get("port_id")

    async def update(self, ctx: Context, have: AssociationProperties, want: AssociationProperties) -> Done:
        if have.floatingip_id == want.floatingip_id:
            return await super().update(ctx, have, want)
        await self.delete(ctx, have)
        return await self.create(ctx, want)

    async def check(self, ctx: Context, have: AssociationProperties) -> None:
        async with connect(ctx) as cloud:
            found = await FLOATING_IPS.get_or_none(cloud, have.floatingip_id)
            if not (found and found["port_id"]):
                raise Drift.gone()
            if differing := await fields.differences(cloud, have, found):
                raise Drift(found=differing)
