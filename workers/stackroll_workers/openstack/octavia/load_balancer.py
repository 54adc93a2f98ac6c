from typing import Annotated

from stackroll_workers.openstack.addresses import Address, Blank
from stackroll_workers.openstack.collection import SUBNETS
from stackroll_workers.openstack.fields import Sent
from stackroll_workers.openstack.neutron.common import Owner
from stackroll_workers.openstack.octavia.common import FLAVORS, LOAD_BALANCERS, OctaviaObject
from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import ForcesReplacement, PropertyModel


class BalancerProperties(PropertyModel):
    vip_subnet: Annotated[String, ForcesReplacement, Sent("vip_subnet_id", id_in=SUBNETS)]
    """The name or id of the subnet that its address is on."""
    vip_address: Annotated[Address | None, Blank, ForcesReplacement] = None
    """By default, Neutron chooses."""
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    description: String = ""
    """What it is for."""
    admin_state_up: Boolean = True
    """Whether it takes traffic."""
    provider: Annotated[String | None, Blank, ForcesReplacement] = None
    """The driver, such as `amphora` or `ovn`."""
    flavor: Annotated[String | None, Blank, ForcesReplacement, Sent("flavor_id", id_in=FLAVORS)] = None
    """The name or id of one of Octavia's flavors."""
    availability_zone: Annotated[String | None, Blank, ForcesReplacement] = None
    """One of Octavia's zones."""
    tenant_id: Owner = None


class LoadBalancer(OctaviaObject[BalancerProperties]):
    """An address whose traffic is shared out by its listeners."""

    name = "OS::Octavia::LoadBalancer"
    Properties = BalancerProperties
    collection = LOAD_BALANCERS
    attributes = {
        "vip_address": "Its address.",
        "vip_port_id": "The port that has the address, for a floating IP.",
        "vip_subnet_id": "The id of the address's subnet.",
        "flavor_id": "The id of its flavor.",
        "pools": "The pools that it had when it was last created or updated.",
    }
