"""What joins a router to a subnet or to the outside. Neither is an object with an id, so each gets Heat's."""

from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import model_validator

from stackroll_workers.openstack.addresses import Blank
from stackroll_workers.openstack.client import Cloud, Json, connect
from stackroll_workers.openstack.collection import NETWORKS, PORTS, SUBNETS
from stackroll_workers.openstack.errors import CloudError, NotFound
from stackroll_workers.openstack.neutron.claims import Claim
from stackroll_workers.openstack.neutron.common import ROUTERS, holdings_of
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
        return Claim(self.cloud, PORTS if self.key == "port_id" else SUBNETS, self.target_id, ctx.key)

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
                await interface.claim(ctx).stake()
                try:
                    await interface.send("add_router_interface")
                except CloudError:
                    if not await interface.exists():  # A request that is sent again meets its own result.
                        raise
            elif not (ctx.task.physical_id or await interface.claim(ctx).is_staked()):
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
                    await interface.claim(ctx).drop()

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


class RouterGateway(Managed[GatewayProperties]):
    """Gives a router its way out. A router's own `external_gateway_info` does the same."""

    name = "OS::Neutron::RouterGateway"
    Properties = GatewayProperties
    needs_cloud = True
    retried_in_place = True
    prepares = {"routes": ()}
    follows = frozenset({"subnets", "interfaces"})

    async def create(self, ctx: Context, want: GatewayProperties) -> Done:
        async with connect(ctx) as cloud:
            router_id, network_id = await _ends(cloud, want)
            await ROUTERS.update(cloud, router_id, {"external_gateway_info": {"network_id": network_id}})
            return Done(f"{router_id}:{network_id}")

    async def update(self, ctx: Context, have: GatewayProperties, want: GatewayProperties) -> Done:
        """A router has one gateway, so a replacement would leave no old copy to roll back to."""
        return await self.create(ctx, want)

    async def delete(self, ctx: Context, have: GatewayProperties) -> None:
        async with connect(ctx) as cloud:
            with suppress(NotFound):
                router_id, network_id = await _ends(cloud, have, ctx.task.physical_id)
                if await _gateway_network(cloud, router_id) == network_id:
                    await ROUTERS.update(cloud, router_id, {"external_gateway_info": {}})

    async def check(self, ctx: Context, have: GatewayProperties) -> None:
        async with connect(ctx) as cloud:
            router_id, network_id = await _ends(cloud, have, ctx.task.physical_id)
            if await _gateway_network(cloud, router_id) != network_id:
                raise Drift.gone()


async def _ends(
    cloud: Cloud, properties: GatewayProperties, physical_id: str | None = None
) -> tuple[str, str]:
    if physical_id:
        router_id, _, network_id = physical_id.partition(":")
        return router_id, network_id
    return await ROUTERS.id_of(cloud, properties.router_id), await NETWORKS.id_of(cloud, properties.network)


async def _gateway_network(cloud: Cloud, router_id: str) -> str | None:
    router = await ROUTERS.get_or_none(cloud, router_id) or {}
    return (router.get("external_gateway_info") or {}).get("network_id")
