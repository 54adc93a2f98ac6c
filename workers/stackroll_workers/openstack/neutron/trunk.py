from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import PORTS, Collection
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.fields import Sent
from stackroll_workers.openstack.neutron.common import Description, NeutronObject, column, holdings_of
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import Context, ForcesReplacement, PropertyModel

TRUNKS = Collection("network", "trunks", "trunk")


class SubPort(PropertyModel):
    port: Annotated[String, Sent("port_id", id_in=PORTS)]
    """The port's name or id."""
    segmentation_type: Literal["vlan"]
    """How its traffic is told from the others'."""
    segmentation_id: Annotated[Integer, Field(ge=1, le=4094)]
    """The VLAN that the server sees it as."""


class TrunkProperties(PropertyModel):
    port: Annotated[String, ForcesReplacement, Sent("port_id", id_in=PORTS)]
    """The name or id of the parent port."""
    sub_ports: list[SubPort] = []
    """The ports that it carries."""
    name: String | None = None
    """By default, one made from the stack's and the resource's."""
    description: Description | None = None
    """What it is for."""
    admin_state_up: Boolean = True
    """False locks it against changes by others. It still carries traffic."""


class Trunk(NeutronObject[TrunkProperties]):
    """Carries several networks to a server over one port."""

    name = "OS::Neutron::Trunk"
    Properties = TrunkProperties
    collection = TRUNKS
    busy = frozenset({"BUILD"})
    broken = frozenset({"ERROR", "DEGRADED"})
    attributes = {"port_id": "The parent port's id. A server that takes it from here waits for the trunk."}

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return holdings_of(port=[properties.get("port"), *column(properties.get("sub_ports"), "port")])

    async def alter(
        self,
        cloud: Cloud,
        ctx: Context,
        have: TrunkProperties,
        want: TrunkProperties,
        found: Json,
        changed: Set[str],
    ) -> None:
        if "sub_ports" in changed:
            if not found["admin_state_up"]:
                await TRUNKS.update(cloud, found["id"], {"admin_state_up": True})
                changed |= {"admin_state_up"}
            wanted = [await fields.body_of(cloud, sub_port) for sub_port in want.sub_ports]
            ours = {each["port_id"] for each in wanted}
            for sub_port in have.sub_ports:
                with suppress(NotFound):
                    ours.add(await PORTS.id_of(cloud, sub_port.port))
            # Those that others added stay, unless an update that failed may have added them.
            stale = [each for each in found["sub_ports"] if each["port_id"] in ours or ctx.task.after_failure]
            for action, sub_ports in (
                ("remove_subports", [each for each in stale if each not in wanted]),
                ("add_subports", [each for each in wanted if each not in found["sub_ports"]]),
            ):
                if sub_ports:
                    await cloud.network.put(TRUNKS.path, found["id"], action, body={"sub_ports": sub_ports})
        await super().alter(cloud, ctx, have, want, found, changed - {"sub_ports"})

    async def remove(self, cloud: Cloud, ctx: Context, have: TrunkProperties, object_id: str) -> None:
        found = await TRUNKS.get_or_none(cloud, object_id)
        if found and not found["admin_state_up"]:
            await TRUNKS.update(cloud, object_id, {"admin_state_up": True})
        await super().remove(cloud, ctx, have, object_id)
