"""What a port of its own and a port that a server makes have in common."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field

from stackroll_workers.openstack.addresses import AddressOrCidr, Blank, Mac
from stackroll_workers.openstack.client import Cloud
from stackroll_workers.openstack.collection import PORTS, QOS_POLICIES
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.neutron.common import WithValueSpecs
from stackroll_workers.openstack.waiting import DETACH_SECONDS, pauses
from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import ForcesReplacement, PermanentError, PropertyModel

VnicType = Literal[
    "normal", "direct", "macvtap", "direct-physical", "baremetal", "virtio-forwarder", "smart-nic"
]


class AddressPair(PropertyModel):
    ip_address: AddressOrCidr
    """An address, or a range of them."""
    mac_address: Annotated[Mac | None, Blank] = None
    """By default, the port's own."""


class PortExtras(WithValueSpecs):
    no_fixed_ips: Annotated[Boolean, NotSent] = False
    """It has no address at all."""
    port_security_enabled: Boolean | None = None
    """Whether security groups and the check of source addresses apply. By default, as on its network."""
    allowed_address_pairs: list[AddressPair] | None = None
    """Further addresses that it may send from."""
    mac_address: Annotated[Mac | None, Blank, ForcesReplacement] = None
    """By default, Neutron chooses."""
    admin_state_up: Boolean = True
    """Whether it carries traffic."""
    qos_policy: Annotated[String | None, Blank, Sent("qos_policy_id", id_in=QOS_POLICIES)] = None
    """The name or id of its policy."""
    vnic_type: Annotated[VnicType, Field(alias="binding:vnic_type")] = "normal"
    """The kind of device that it becomes."""
    propagate_uplink_status: Boolean | None = None
    """Whether a virtual function's link follows that of its physical one."""


async def detach(cloud: Cloud, server_id: str, port_id: str) -> None:
    await cloud.compute.delete("servers", server_id, "os-interface", port_id)
    for pause in pauses(DETACH_SECONDS):
        if not await PORTS.list(cloud, id=port_id, device_id=server_id):
            return
        await asyncio.sleep(pause)
    raise PermanentError(f"the server has not let go of the port {port_id}")
