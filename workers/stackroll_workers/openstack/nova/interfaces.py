"""What a template says of a server's interfaces, and which port stands for which."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import model_validator

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.addresses import Address, Blank
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import NETWORKS, PORTS, SUBNETS
from stackroll_workers.openstack.neutron.port import FixedIp, PortProperties
from stackroll_workers.openstack.neutron.port_extras import PortExtras
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import PermanentError, PropertyModel


class Interface(PropertyModel):
    old_names = {"uuid": "network"}

    network: Annotated[String | None, Blank] = None
    """A name or an id. A port is made on it, and is deleted with the server."""
    subnet: Annotated[String | None, Blank] = None
    """Where that port's address comes from."""
    fixed_ip: Annotated[Address | None, Blank] = None
    """That port's address."""
    port_extra_properties: PortExtras | None = None
    """That port's other settings, as `OS::Neutron::Port` has them."""
    port: Annotated[String | None, Blank] = None
    """An existing port, which outlives the server."""
    floating_ip: Annotated[String | None, Blank] = None
    """The id of a floating IP that is to lead to the port."""
    tag: Annotated[String | None, Blank] = None
    """Names the device in the guest's metadata."""
    allocate_network: Literal["none", "auto"] | None = None
    """No interface at all, or one on a network that Nova finds or makes."""

    @model_validator(mode="after")
    def _names_a_place(self) -> Self:
        if self.allocate_network and any(value for name, value in self if name != "allocate_network"):
            raise ValueError("allocate_network cannot have other settings beside it")
        if not (self.network or self.subnet or self.port or self.allocate_network):
            raise ValueError("it needs a network, a subnet, a port or allocate_network")
        if self.port and (self.fixed_ip or self.port_extra_properties):
            raise ValueError(
                "it cannot have a port and also fixed_ip or port_extra_properties; set them on the port"
            )
        if self.port_extra_properties and self.port_extra_properties.description:
            raise ValueError(
                "value_specs cannot have 'description', which holds the server's idempotency key"
            )
        return self

    async def by_ids(self, cloud: Cloud) -> Self:
        """The same with no names in it, and with the network of its subnet."""
        if self.port:
            return self.model_copy(update={"port": await PORTS.id_of(cloud, self.port)})
        network = self.network and await NETWORKS.id_of(cloud, self.network)
        if not self.subnet:
            return self.model_copy(update={"network": network})
        subnet = await SUBNETS.find(cloud, self.subnet, network_id=network)
        if network and subnet["network_id"] != network:
            raise PermanentError(f"the subnet {self.subnet!r} is not of the network {self.network!r}")
        return self.model_copy(update={"network": subnet["network_id"], "subnet": subnet["id"]})

    def as_port(self, security_groups: list[str]) -> PortProperties:
        """The port to make for it. It must be `by_ids`."""
        extras = self.port_extra_properties or PortExtras()
        wants_address = self.address and not extras.no_fixed_ips
        return PortProperties.model_construct(
            **dict(extras),
            network=str(self.network),
            fixed_ips=[FixedIp(subnet=self.subnet, ip_address=self.fixed_ip)] if wants_address else [],
            security_groups=security_groups or None,
        )

    def is_met_by(self, port: Json) -> bool:
        if self.port:
            return bool(port["id"] == self.port)
        extras = self.port_extra_properties or PortExtras()
        return (
            port["network_id"] == self.network
            and extras.mac_address in (None, port["mac_address"])
            and (
                not self.address
                or extras.no_fixed_ips
                or any(fields.agrees(self.address, other) for other in port["fixed_ips"])
            )
        )

    @property
    def address(self) -> Json:
        """As an entry of a port's `fixed_ips`."""
        return {
            key: value for key, value in (("subnet_id", self.subnet), ("ip_address", self.fixed_ip)) if value
        }


def pair_up(interfaces: Sequence[Interface], ports: Iterable[Json]) -> list[Json | None]:
    """The port of each interface, which must be `by_ids`. The most particular choose first."""
    free = list(ports)
    paired: list[Json | None] = [None] * len(interfaces)
    for index, interface in sorted(enumerate(interfaces), key=lambda entry: _leeway(entry[1])):
        if port := next(filter(interface.is_met_by, free), None):
            paired[index] = port
            free.remove(port)
    return paired


def _leeway(interface: Interface) -> tuple[bool, ...]:
    extras = interface.port_extra_properties
    demands = (interface.port, interface.fixed_ip, extras and extras.mac_address, interface.subnet, extras)
    return tuple(not demand for demand in demands)
