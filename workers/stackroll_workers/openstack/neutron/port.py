from collections.abc import Mapping, Set
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.addresses import Address, Blank, DnsName
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import (
    NETWORKS,
    PORTS,
    SECURITY_GROUPS,
    SERVERS,
    SUBNETS,
)
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.neutron.common import (
    NeutronObject,
    Tags,
    column,
    holdings_of,
)
from stackroll_workers.openstack.neutron.port_extras import PortExtras, detach
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import Context, ForcesReplacement, PropertyModel


class FixedIp(PropertyModel):
    old_names = {"subnet_id": "subnet"}

    subnet: Annotated[String | None, Blank, Sent("subnet_id", id_in=SUBNETS)] = None
    """The name or id of the subnet to take an address from."""
    ip_address: Annotated[Address | None, Blank] = None
    """The address to take."""


class PortProperties(PortExtras):
    old_names = {"network_id": "network"}

    network: Annotated[String, ForcesReplacement, Sent("network_id", id_in=NETWORKS)]
    """The name or id of its network."""
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    fixed_ips: Annotated[list[FixedIp], NotSent] = []
    """Its addresses. With none, Neutron chooses, and an existing port keeps those that it has."""
    security_groups: Annotated[list[String] | None, Sent(id_in=SECURITY_GROUPS)] = None
    """Names or ids. By default, the project's group `default`."""
    device_id: Annotated[String | None, Blank] = None
    """The id of what uses it."""
    device_owner: Annotated[String | None, Blank] = None
    """The kind of thing that uses it."""
    dns_name: DnsName | None = None
    """Its name in DNS."""
    replacement_policy: Annotated[Literal["AUTO"], NotSent] = "AUTO"
    """`REPLACE_ALWAYS` is refused, as an unchanged template changes nothing."""
    tags: Tags = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.fixed_ips and self.no_fixed_ips:
            raise ValueError("it cannot have both 'fixed_ips' and 'no_fixed_ips'")
        return self


class Port(NeutronObject[PortProperties]):
    """A place on a network for a server or another device. One with a stated address or MAC address is
    deleted before its replacement is made."""

    name = "OS::Neutron::Port"
    Properties = PortProperties
    collection = PORTS
    follows = frozenset({"subnets"})
    when_unset = {"propagate_uplink_status": True}
    attributes = {
        "name": "Its name.",
        "status": "Neutron's status for it.",
        "fixed_ips": "Its addresses, each with `ip_address` and `subnet_id`.",
        "mac_address": "Its MAC address.",
        "network_id": "The id of its network.",
        "network": "Its network, as Neutron shows it.",
        "subnets": "The subnet of each of its addresses, as Neutron shows it.",
        "security_groups": "The ids of its security groups.",
        "allowed_address_pairs": "The further addresses that it may send from.",
        "port_security_enabled": "Whether it has port security.",
        "admin_state_up": "Whether it carries traffic.",
        "device_id": "The id of what used it when it was last created or updated.",
        "device_owner": "The kind of that.",
        "dns_assignment": "Its names in DNS.",
        "qos_policy_id": "The id of its policy.",
        "propagate_uplink_status": "Whether its link follows the physical one.",
        "tenant_id": "The project that owns it.",
    }

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        """Whatever the network, since one network has both a name and an id."""
        addresses = column(properties.get("fixed_ips"), "ip_address")
        return holdings_of(address=addresses, mac=properties.get("mac_address"))

    async def body(
        self, cloud: Cloud, ctx: Context, want: PortProperties, only: Set[str] | None = None
    ) -> Json:
        body = await super().body(cloud, ctx, want, only)
        if (want.fixed_ips or want.no_fixed_ips) and (only is None or only & {"fixed_ips", "no_fixed_ips"}):
            body["fixed_ips"] = [await fields.body_of(cloud, fixed) for fixed in want.fixed_ips]
        return body

    async def undoing(self, cloud: Cloud, have: PortProperties, want: PortProperties, found: Json) -> Json:
        body = await super().undoing(cloud, have, want, found)
        if "port_security_enabled" in body:
            network = await NETWORKS.get(cloud, found["network_id"])
            body["port_security_enabled"] = network["port_security_enabled"]
        secured = (found | body).get("port_security_enabled", True)
        secured = secured if want.port_security_enabled is None else want.port_security_enabled
        if want.security_groups is None and (
            "security_groups" in body or secured != found.get("port_security_enabled", True)
        ):
            default = await SECURITY_GROUPS.id_of(cloud, "default", project_id=found["project_id"])
            body["security_groups"] = [default] if secured else []
        if have.no_fixed_ips and not (want.no_fixed_ips or want.fixed_ips or found["fixed_ips"]):
            subnets = await SUBNETS.list(cloud, network_id=found["network_id"])
            one_of_each = {subnet["ip_version"]: subnet["id"] for subnet in subnets}
            body["fixed_ips"] = [{"subnet_id": subnet_id} for subnet_id in one_of_each.values()]
        return body

    async def remove(self, cloud: Cloud, ctx: Context, have: PortProperties, object_id: str) -> None:
        """A server that has the port would keep a dead device, and Neutron may forbid that."""
        found = await PORTS.get_or_none(cloud, object_id)
        if found and found["device_owner"].startswith("compute:"):
            if await SERVERS.get_or_none(cloud, found["device_id"]):
                await detach(cloud, found["device_id"], object_id)
        await super().remove(cloud, ctx, have, object_id)

    async def differences(self, cloud: Cloud, properties: PortProperties, found: Json) -> Json:
        """A further address is no difference: a port gets one from each IPv6 subnet that has SLAAC."""
        differing, actual = await super().differences(cloud, properties, found), found["fixed_ips"]
        wanted = [await fields.body_of(cloud, fixed) for fixed in properties.fixed_ips]
        if not all(any(fields.agrees(fixed, other) for other in actual) for fixed in wanted):
            differing["fixed_ips"] = [
                {"subnet": fixed["subnet_id"], "ip_address": fixed["ip_address"]} for fixed in actual
            ]
        if properties.no_fixed_ips and actual:
            differing["no_fixed_ips"] = False
        return differing

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: PortProperties, found: Json) -> Json:
        return await super().attributes_of(cloud, ctx, want, found) | {
            "network": await NETWORKS.get_or_none(cloud, found["network_id"]),
            "subnets": [await SUBNETS.get_or_none(cloud, fixed["subnet_id"]) for fixed in found["fixed_ips"]],
        }
