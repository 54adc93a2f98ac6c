"""A security group's rules: as resources of their own, and what they share with those inside a group."""

import ipaddress
from collections.abc import Hashable, Mapping, Set
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from stackroll_workers.openstack.addresses import AddressOrCidr, Blank
from stackroll_workers.openstack.client import Json
from stackroll_workers.openstack.collection import SECURITY_GROUPS, Collection
from stackroll_workers.openstack.fields import Sent
from stackroll_workers.openstack.neutron.common import Description, NeutronObject
from stackroll_workers.property_types import Integer, String
from stackroll_workers.resource_type import Change, PropertyModel

RULES = Collection("network", "security-group-rules", "security_group_rule")

_PROTOCOLS = {
    "icmp": 1,
    "igmp": 2,
    "ipip": 4,
    "tcp": 6,
    "egp": 8,
    "udp": 17,
    "dccp": 33,
    "ipv6-encap": 41,
    "ipv6-route": 43,
    "ipv6-frag": 44,
    "rsvp": 46,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "icmpv6": 58,
    "ipv6-icmp": 58,
    "ipv6-nonxt": 59,
    "ipv6-opts": 60,
    "ospf": 89,
    "vrrp": 112,
    "pgm": 113,
    "sctp": 132,
    "udplite": 136,
}
_ICMP, _ICMP_V6 = 1, 58


def _number(protocol: str | None) -> int | None:
    return None if protocol is None else int(protocol) if protocol.isdecimal() else _PROTOCOLS.get(protocol)


def _protocol(text: str) -> str:
    if _number(text.lower()) not in range(256):
        raise ValueError(f"it should be a number up to 255, or one of {', '.join(sorted(_PROTOCOLS))}")
    return text.lower()


Protocol = Annotated[String, AfterValidator(_protocol)]
Bound = Annotated[Annotated[Integer, Field(ge=0, le=65535)] | None, Blank]


class Traffic(PropertyModel):
    direction: Literal["ingress", "egress"] = "ingress"
    """Into the group's ports, or out of them."""
    ethertype: Literal["IPv4", "IPv6"] = "IPv4"
    """The version of IP."""
    port_range_min: Bound = None
    """The lowest port, or ICMP's type."""
    port_range_max: Bound = None
    """The highest port, or ICMP's code."""
    remote_ip_prefix: Annotated[AddressOrCidr | None, Blank] = None
    """The addresses at the other end. By default, all."""
    description: Description | None = None
    """What the rule is for."""

    def check_ports(self, protocol: str | None) -> None:
        low, high = self.port_range_min, self.port_range_max
        if low is not None and high is not None and low > high and _number(protocol) not in (_ICMP, _ICMP_V6):
            raise ValueError("'port_range_min' is above 'port_range_max'")


def meaning(rule: Json) -> Hashable:
    """The same for rules that let the same traffic through. Neutron rewrites some, and refuses twins."""
    protocol, ports = _number(rule.get("protocol")), (rule.get("port_range_min"), rule.get("port_range_max"))
    remote = ipaddress.ip_network(rule.get("remote_ip_prefix") or "::/0", strict=False)
    return (
        rule["direction"],
        rule["ethertype"],
        _ICMP_V6 if (protocol, rule["ethertype"]) == (_ICMP, "IPv6") else protocol,
        (None, None) if ports == (1, 65535) else ports,
        remote if remote.prefixlen else None,
        rule.get("remote_group_id") or rule.get("remote_address_group_id"),
    )


class RuleProperties(Traffic):
    security_group: Annotated[String, Sent("security_group_id", id_in=SECURITY_GROUPS)]
    """The name or id of the group that gets the rule."""
    protocol: Protocol = "tcp"
    """A name, such as `udp` or `icmp`, or a number."""
    remote_group: Annotated[String | None, Blank, Sent("remote_group_id", id_in=SECURITY_GROUPS)] = None
    """The name or id of the group whose ports are at the other end."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.remote_group and self.remote_ip_prefix:
            raise ValueError("it cannot have both 'remote_group' and 'remote_ip_prefix'")
        self.check_ports(self.protocol)
        return self


class SecurityGroupRule(NeutronObject[RuleProperties]):
    """One rule of a security group, for groups that refer to each other or belong to another stack."""

    name = "OS::Neutron::SecurityGroupRule"
    Properties = RuleProperties
    collection = RULES
    can_have_twins = False

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        return Change.REPLACE

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        """Neutron refuses a rule that differs from another only in its description."""
        return {repr(sorted(item for item in properties.items() if item[0] != "description"))}

    async def differences(self, *_: Any) -> Json:
        """A rule cannot be changed."""
        return {}
