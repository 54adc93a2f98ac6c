"""What joins a router to a subnet or to the outside. Neither is an object with an id, so each gets Heat's."""

from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import model_validator

from stackroll_workers.openstack.addresses import Blank
from stackroll_workers.openstack.claims import Claim, TagClaim
from stackroll_workers.openstack.client import Cloud, Json, connect
from stackroll_workers.openstack.collection import NETWORKS, PORTS, SUBNETS
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.neutron.common import ROUTERS, holdings_of
from stackroll_workers.openstack.neutron.pointers import Pointer
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import (
    Context,
    Done,
    Drift,
    ForcesReplacement,
    Managed,
    PermanentError,
    PropertyModel,
)


class InterfaceProperties(PropertyModel):
    old_names = {"router_id": "router", "subnet_id": "subnet", "port_id": "port"}

    router: Annotated[String, ForcesReplacement]
    """The router's name or id."""
    subnet: Annotated[String | None, Blank, ForcesReplacement] = None
    """The name or id of a subnet, whose gateway address the router takes. Give this or `port`."""
    port: Annotated[String | None, Blank, ForcesReplacement] = None
    """The name or id of a port for the router to use. Neutron deletes the port with the interface."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.subnet) == bool(self.port):
            raise ValueError("it needs either 'subnet' or 'port'")
        return self


@dataclass(frozen=True)
class _Interface:
    cloud: Cloud
    router_id: str
    key: str
    """`subnet_id` or `port_id`."""
    target_id: str

    @classmethod
    async def of(cls, cloud: Cloud, ctx: Context, properties: InterfaceProperties) -> Self:
        if ctx.task.physical_id:
            router_id, _, target = ctx.task.physical_id.partition(":")
            key, _, target_id = target.rpartition("=")
            return cls(cloud, router_id, key or "subnet_id", target_id)
        router_id = await ROUTERS.id_of(cloud, properties.router)
        if properties.port:
            return cls(cloud, router_id, "port_id", await PORTS.id_of(cloud, properties.port))
        return cls(cloud, router_id, "subnet_id", await SUBNETS.id_of(cloud, properties.subnet or ""))

    def __str__(self) -> str:
        return f"{self.router_id}:{self.key}={self.target_id}"

    def claim(self, ctx: Context) -> Claim:
        return TagClaim(self.cloud, ctx, PORTS if self.key == "port_id" else SUBNETS, self.target_id)

    async def exists(self) -> bool:
        query: Json = (
            {"id": self.target_id} if self.key == "port_id" else {"fixed_ips": f"subnet_id={self.target_id}"}
        )
        ports = await PORTS.list(self.cloud, device_id=self.router_id, **query)
        return any("interface" in port["device_owner"] for port in ports)

    async def send(self, action: str) -> None:
        await self.cloud.network.put("routers", self.router_id, action, body={self.key: self.target_id})


class RouterInterface(Managed[InterfaceProperties]):
    """Joins a router to a subnet."""

    name = "OS::Neutron::RouterInterface"
    Properties = InterfaceProperties
    needs_cloud = True
    retried_in_place = True
    mended_after_failed_delete = True  # Neutron refuses to delete one that a floating IP needs.
    prepares = {"routes": (), "interfaces": ("router", "router_id")}

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        """A port is not among them: it would be deleted with the old interface."""
        return holdings_of(subnet=properties.get("subnet"))

    async def create(self, ctx: Context, want: InterfaceProperties) -> Done:
        async with connect(ctx) as cloud:
            interface = await _Interface.of(cloud, ctx, want)
            if not await interface.exists():
                await interface.claim(ctx).make(
                    lambda: interface.send("add_router_interface"), interface.exists
                )
            elif not (ctx.task.physical_id or await interface.claim(ctx).is_the_stacks()):
                raise PermanentError(f"the router {want.router!r} has this interface already")
            return Done(str(interface))

    async def update(self, ctx: Context, have: InterfaceProperties, want: InterfaceProperties) -> Done:
        return await self.create(ctx, want)

    async def delete(self, ctx: Context, have: InterfaceProperties) -> None:
        async with connect(ctx) as cloud:
            with suppress(NotFound):
                interface = await _Interface.of(cloud, ctx, have)
                if ctx.task.physical_id or await interface.claim(ctx).is_staked():
                    with suppress(NotFound):
                        await interface.send("remove_router_interface")
                    await interface.claim(ctx).drop_the_stacks()

    async def check(self, ctx: Context, have: InterfaceProperties) -> None:
        async with connect(ctx) as cloud:
            if not await (await _Interface.of(cloud, ctx, have)).exists():
                raise Drift.gone()


class GatewayProperties(PropertyModel):
    old_names = {"network_id": "network"}

    router_id: Annotated[String, ForcesReplacement]
    """The router's name or id."""
    network: String
    """The name or id of an external network."""


class RouterGateway(Pointer[GatewayProperties]):
    """Gives a router its way out. A router's own `external_gateway_info` does the same."""

    name = "OS::Neutron::RouterGateway"
    Properties = GatewayProperties
    collection = ROUTERS
    undone = {"external_gateway_info": {}}
    prepares = {"routes": ()}
    follows = frozenset({"subnets", "interfaces"})

    async def ends(self, cloud: Cloud, properties: GatewayProperties) -> tuple[str, str]:
        router_id = await ROUTERS.id_of(cloud, properties.router_id)
        return router_id, await NETWORKS.id_of(cloud, properties.network)

    def body(self, want: GatewayProperties, target_id: str) -> Json:
        return {"external_gateway_info": {"network_id": target_id}}

    def target_of(self, source: Json) -> str | None:
        return (source["external_gateway_info"] or {}).get("network_id")

    async def check(self, ctx: Context, have: GatewayProperties) -> None:
        async with connect(ctx) as cloud:
            if not await self.leads(cloud, *await self.recorded_ends(cloud, ctx, have)):
                raise Drift.gone()
