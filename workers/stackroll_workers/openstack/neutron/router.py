from typing import Annotated, Self

from pydantic import model_validator

from stackroll_workers.openstack.addresses import Address, Blank
from stackroll_workers.openstack.collection import NETWORKS, SUBNETS
from stackroll_workers.openstack.fields import Sent
from stackroll_workers.openstack.neutron.common import ROUTERS, NeutronObject, Owner, Tags, WithValueSpecs
from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import ForcesReplacement, PropertyModel

_AGENTS = "Neutron chooses the agents; availability_zone_hints narrows its choice"


class ExternalIp(PropertyModel):
    subnet: Annotated[String | None, Blank, Sent("subnet_id", id_in=SUBNETS)] = None
    """The name or id of the subnet to take an address from."""
    ip_address: Annotated[Address | None, Blank] = None
    """The address to take."""


class GatewayInfo(PropertyModel):
    network: Annotated[String, Sent("network_id", id_in=NETWORKS)]
    """The name or id of an external network."""
    enable_snat: Boolean | None = None
    """Whether what goes out takes the gateway's address. Setting it takes an administrator."""
    external_fixed_ips: list[ExternalIp] | None = None
    """The gateway's addresses. Setting them takes an administrator."""


class RouterProperties(WithValueSpecs):
    unsupported = {"l3_agent_id": _AGENTS, "l3_agent_ids": _AGENTS}

    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    external_gateway_info: GatewayInfo | None = None
    """Its way out."""
    admin_state_up: Boolean = True
    """Whether it carries traffic."""
    distributed: Annotated[Boolean | None, ForcesReplacement] = None
    """Whether it runs on every host. Setting it takes an administrator."""
    ha: Annotated[Boolean | None, ForcesReplacement] = None
    """Whether it has standbys. Setting it takes an administrator."""
    availability_zone_hints: list[String] | None = None
    """The zones in which it may run."""
    tenant_id: Owner = None
    tags: Tags = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.distributed and self.ha:
            raise ValueError("it cannot be both 'distributed' and 'ha'")
        return self


class Router(NeutronObject[RouterProperties]):
    """Joins subnets to each other and to an external network."""

    name = "OS::Neutron::Router"
    Properties = RouterProperties
    collection = ROUTERS
    busy = frozenset({"BUILD", "ALLOCATING"})
    prepares = {"routes": ()}
    follows = frozenset({"subnets"})
    attributes = {
        "name": "Its name.",
        "status": "Neutron's status for it.",
        "external_gateway_info": "Its gateway's network and addresses.",
        "admin_state_up": "Whether it carries traffic.",
        "tenant_id": "The project that owns it.",
    }
