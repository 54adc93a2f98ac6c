from collections.abc import Mapping, Set
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from stackroll_workers.openstack.addresses import Blank, Cidr, PortNumber
from stackroll_workers.openstack.fields import Sent
from stackroll_workers.openstack.neutron.common import Owner
from stackroll_workers.openstack.octavia.common import (
    LISTENERS,
    LOAD_BALANCERS,
    POOLS,
    OctaviaObject,
    Protocol,
)
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import ForcesReplacement, PropertyModel


class ListenerProperties(PropertyModel):
    loadbalancer: Annotated[String, ForcesReplacement, Sent("loadbalancer_id", id_in=LOAD_BALANCERS)]
    """The load balancer's name or id."""
    protocol: Annotated[Protocol, ForcesReplacement]
    """What it speaks."""
    protocol_port: Annotated[PortNumber, ForcesReplacement]
    """The port that it listens on."""
    default_pool: Annotated[String | None, Blank, Sent("default_pool_id", id_in=POOLS)] = None
    """The name or id of the pool that gets its traffic. A pool's `listener` does the same."""
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    description: String = ""
    """What it is for."""
    admin_state_up: Boolean = True
    """Whether it takes traffic."""
    connection_limit: Annotated[Integer, Field(ge=-1)] = -1
    """The most connections at a time, or -1 for the provider's default."""
    allowed_cidrs: list[Cidr] | None = None
    """The addresses that may connect. By default, all."""
    default_tls_container_ref: Annotated[String | None, Blank] = None
    """The key manager's reference to its certificate."""
    sni_container_refs: list[String] | None = None
    """Those to further certificates, of which a client picks one by name."""
    tenant_id: Owner = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.protocol == "TERMINATED_HTTPS" and not self.default_tls_container_ref:
            raise ValueError("the protocol TERMINATED_HTTPS needs 'default_tls_container_ref'")
        return self


class Listener(OctaviaObject[ListenerProperties]):
    """One port of a load balancer."""

    name = "OS::Octavia::Listener"
    Properties = ListenerProperties
    collection = LISTENERS
    attributes = {
        "loadbalancers": "Its load balancer, as a list of maps with `id`.",
        "default_pool_id": "The pool that it had when it was last created or updated.",
    }

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return {f"{properties.get('loadbalancer')} {properties.get('protocol_port')}"}
