import ipaddress
from collections.abc import Set
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from stackroll_workers.openstack.addresses import Address, Blank, Cidr, plain_address
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import NETWORKS, SUBNETS
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.neutron.common import (
    SEGMENTS,
    SUBNET_POOLS,
    NeutronObject,
    Owner,
    Tags,
    WithValueSpecs,
)
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import Context, ForcesReplacement, PropertyModel

Ipv6Mode = Annotated[Literal["dhcpv6-stateful", "dhcpv6-stateless", "slaac"] | None, Blank, ForcesReplacement]
IpVersion = Annotated[
    Literal[4, 6], BeforeValidator(lambda given: int(given) if given in ("4", "6") else given)
]


class AllocationPool(PropertyModel):
    start: Address
    """The first address."""
    end: Address
    """The last address."""


class HostRoute(PropertyModel):
    destination: Cidr
    """The addresses that the route leads to."""
    nexthop: Address
    """The address that it goes through."""


class SubnetProperties(WithValueSpecs):
    old_names = {"network_id": "network"}

    network: Annotated[String, ForcesReplacement, Sent("network_id", id_in=NETWORKS)]
    """The name or id of its network."""
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    cidr: Annotated[Cidr | None, Blank, ForcesReplacement] = None
    """Its addresses. Give this or `subnetpool`."""
    subnetpool: Annotated[
        String | None, Blank, ForcesReplacement, Sent("subnetpool_id", id_in=SUBNET_POOLS)
    ] = None
    """The name or id of the pool that its addresses come from."""
    prefixlen: Annotated[Annotated[Integer, Field(ge=0)] | None, ForcesReplacement] = None
    """How much to take from `subnetpool`."""
    ip_version: Annotated[IpVersion, ForcesReplacement] = 4
    """IPv4 or IPv6."""
    gateway_ip: Annotated[String, NotSent] = "auto"
    """An address; `auto` for the subnet's first; or null or empty for no gateway."""
    enable_dhcp: Boolean = True
    """Whether Neutron hands out its addresses by DHCP."""
    dns_nameservers: list[Address] = []
    """What DHCP gives as the name servers, in order."""
    allocation_pools: list[AllocationPool] | None = None
    """The ranges that addresses are taken from. By default, all but the gateway's."""
    host_routes: list[HostRoute] | None = None
    """What DHCP gives as further routes."""
    ipv6_ra_mode: Ipv6Mode = None
    """What its router advertises."""
    ipv6_address_mode: Ipv6Mode = None
    """How its ports get their addresses."""
    segment: Annotated[String | None, Blank, Sent("segment_id", id_in=SEGMENTS)] = None
    """The name or id of the network's segment that it is on. Once it is set, Neutron keeps it."""
    tenant_id: Owner = None
    tags: Tags = None

    @classmethod
    def as_named_now(cls, given: Any) -> dict[str, Any]:
        """Here null does not stand for the default."""
        read = super().as_named_now(given)
        return read | {"gateway_ip": ""} if read.get("gateway_ip", "auto") is None else read

    @field_validator("gateway_ip")
    @classmethod
    def _read_gateway(cls, text: str) -> str:
        return "" if text in ("", "~") else text if text == "auto" else plain_address(text)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.cidr) == bool(self.subnetpool):
            raise ValueError("it needs either 'cidr' or 'subnetpool'")
        if self.cidr and self.prefixlen:
            raise ValueError("'prefixlen' goes with 'subnetpool', and not with 'cidr'")
        modes = {self.ipv6_ra_mode, self.ipv6_address_mode} - {None}
        if modes and self.ip_version == 4:
            raise ValueError("'ipv6_ra_mode' and 'ipv6_address_mode' need 'ip_version' 6")
        if len(modes) > 1:
            raise ValueError("'ipv6_ra_mode' and 'ipv6_address_mode' must be the same")
        return self


class Subnet(NeutronObject[SubnetProperties]):
    """A range of a network's addresses."""

    name = "OS::Neutron::Subnet"
    Properties = SubnetProperties
    collection = SUBNETS
    prepares = {"subnets": ("network", "network_id")}
    attributes = {
        "name": "Its name.",
        "network_id": "The id of its network.",
        "tenant_id": "The project that owns it.",
        "cidr": "Its addresses.",
        "ip_version": "4 or 6.",
        "gateway_ip": "Its gateway's address.",
        "enable_dhcp": "Whether it has DHCP.",
        "dns_nameservers": "Its name servers.",
        "allocation_pools": "The ranges that addresses are taken from.",
        "host_routes": "Its further routes.",
    }

    async def body(
        self, cloud: Cloud, ctx: Context, want: SubnetProperties, only: Set[str] | None = None
    ) -> Json:
        body = await super().body(cloud, ctx, want, only)
        if want.gateway_ip != "auto" and (only is None or "gateway_ip" in only):
            body["gateway_ip"] = want.gateway_ip or None
        return body

    async def undoing(
        self, cloud: Cloud, have: SubnetProperties, want: SubnetProperties, found: Json
    ) -> Json:
        """Neutron works out its defaults only for a new subnet."""
        body, addresses = await super().undoing(cloud, have, want, found), ipaddress.ip_network(found["cidr"])
        gateway = want.gateway_ip if want.gateway_ip != "auto" else found["gateway_ip"]
        if want.gateway_ip == "auto" and have.gateway_ip != "auto":
            gateway = body["gateway_ip"] = str(addresses[1 if addresses.version == 4 else 0])
        if want.allocation_pools is None and (have.allocation_pools or have.gateway_ip != want.gateway_ip):
            body["allocation_pools"] = _pools_around(addresses, gateway)
        return body

    async def differences(self, cloud: Cloud, properties: SubnetProperties, found: Json) -> Json:
        differing = await super().differences(cloud, properties, found)
        if properties.gateway_ip not in ("auto", actual := found["gateway_ip"] or ""):
            differing["gateway_ip"] = actual
        return differing


def _pools_around(
    addresses: ipaddress.IPv4Network | ipaddress.IPv6Network, gateway: str | None
) -> list[Json]:
    """Every address that a port can have, but for the gateway's."""
    first, last = 1, addresses.num_addresses - (2 if addresses.version == 4 else 1)
    gap = int(ipaddress.ip_address(gateway)) - int(addresses[0]) if gateway else 0
    ranges = [(first, gap - 1), (gap + 1, last)] if first <= gap <= last else [(first, last)]
    return [
        {"start": str(addresses[start]), "end": str(addresses[end])} for start, end in ranges if start <= end
    ]
