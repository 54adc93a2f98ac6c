"""OS::Nova::Server."""

import asyncio
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from typing import Any

from stackroll_schemas.inventory import Binding
from stackroll_schemas.values import Secret
from stackroll_workers.guests.boot import collector_settings
from stackroll_workers.openstack import fields
from stackroll_workers.openstack.base import CloudObject
from stackroll_workers.openstack.client import Cloud, Json, connect
from stackroll_workers.openstack.collection import FLAVORS, IMAGES, SERVERS
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.marks import InTags, default_name
from stackroll_workers.openstack.neutron.common import column, holdings_of
from stackroll_workers.openstack.nova.addresses import addresses_of
from stackroll_workers.openstack.nova.server_actions import Actions
from stackroll_workers.openstack.nova.server_properties import ServerProperties
from stackroll_workers.openstack.nova.server_request import request_server
from stackroll_workers.openstack.nova.user_data import user_data_for
from stackroll_workers.openstack.nova.watching import is_busy, look_again
from stackroll_workers.openstack.nova.wiring import Wiring
from stackroll_workers.openstack.waiting import pauses
from stackroll_workers.resource_type import Change, Context, Drift, PermanentError
from stackroll_workers.software.model import POLLING, Reachable

_POLICIES = {name: f"{name}_update_policy" for name in ("flavor", "image", "user_data")}
_ONLY_RECORDED = {*_POLICIES.values(), "software_config_transport", "deployment_swift_data"}
_PRIVATE = {"adminPass", "OS-EXT-SRV-ATTR:user_data"}

_DELETION_SECONDS = 10


class Server(Reachable, CloudObject[ServerProperties]):
    """A virtual machine. If it is given a port, an address or a volume, it is deleted before its
    replacement is made, and its group cannot surge."""

    name = "OS::Nova::Server"
    Properties = ServerProperties
    attributes = {
        "name": "Its name in Nova.",
        "networks": "Its addresses, under each network's name and id.",
        "addresses": "The same, each as a map with `addr`, `version`, `port`, `subnets` and `network`.",
        "first_address": "The first address of its first interface.",
        "made_from": "The id of the `image` and the name of the `flavor` that the template gave it.",
        "accessIPv4": "What Nova has under that name.",
        "accessIPv6": "The same.",
        "instance_name": "The hypervisor's name for it, which only an administrator sees.",
        "tags": "Its tags.",
        "os_collect_config": "The settings with which its agent polls.",
    }
    secret_attributes = frozenset({"os_collect_config"})
    follows = frozenset({"subnets", "routes"})
    collection = SERVERS
    mark = InTags("tags")
    name_limit = 53
    """Leaves room for a domain in the guest's host name."""

    @classmethod
    def inline(cls, properties: dict[str, Any], content_of: Callable[[Any], Any]) -> dict[str, Any]:
        return properties | {"user_data": content_of(properties.get("user_data"))}

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        policies = {name: new.get(policy) for name, policy in _POLICIES.items() if name in changed}
        if "REPLACE" in policies.values() or ("image" in changed and not new.get("image")):
            return Change.REPLACE
        ignored = {name for name, policy in policies.items() if policy == "IGNORE"}
        if changed and changed <= _ONLY_RECORDED | ignored:
            return Change.RECORD
        return super().change(new, changed)

    @classmethod
    def wipes(cls, new: Mapping[str, Any], changed: Set[str]) -> bool:
        renews_data = "user_data" in changed and new.get("user_data_update_policy") == "REBUILD"
        return bool(new.get("image")) and ("image" in changed or renews_data)

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        interfaces = properties.get("networks")
        return holdings_of(
            port=column(interfaces, "port"),
            address=column(interfaces, "fixed_ip") + column(interfaces, "floating_ip"),
            mac=column(column(interfaces, "port_extra_properties"), "mac_address"),
            # One that is deleted with the server could not pass to the next.
            volume=_volumes(properties, deleted_with_it=False),
        )

    @classmethod
    def is_stateful(cls, properties: Mapping[str, Any]) -> bool:
        return bool(cls.takes_along(properties))

    @classmethod
    def takes_along(cls, properties: Mapping[str, Any]) -> Set[str]:
        return holdings_of(volume=_volumes(properties, deleted_with_it=True))

    @classmethod
    def hidden(cls, attribute: str, value: Any) -> Any:
        """Only the URL, or the word `request` would be masked in every error."""
        if not isinstance(value, dict):
            return super().hidden(attribute, value)
        return {key: item if key == "collectors" else Secret(item) for key, item in value.items()}

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        return {"name": properties["name"]} if properties.get("name") else {}

    @classmethod
    def reach(cls, properties: Mapping[str, Any]) -> Any:
        return None if properties.get("user_data_format") in ("RAW", "HEAT_CFNTOOLS") else POLLING

    async def suspend(self, ctx: Context, have: ServerProperties) -> None:
        await self._switch(ctx, have, "suspend", "ACTIVE", "SUSPENDED")

    async def resume(self, ctx: Context, have: ServerProperties) -> None:
        await self._switch(ctx, have, "resume", "SUSPENDED", "ACTIVE")

    async def remove_all(self, cloud: Cloud, ctx: Context, have: ServerProperties) -> None:
        await super().remove_all(cloud, ctx, have)
        await Wiring(cloud, ctx, have).remove()

    async def make(self, cloud: Cloud, ctx: Context, want: ServerProperties) -> Json:
        known = {"name": self._name(ctx, want), "tags": self.mark.added(want.tags, ctx.key)}
        return {"id": await request_server(cloud, ctx, want, known), "status": "BUILD", **known}

    async def complete(self, cloud: Cloud, ctx: Context, want: ServerProperties, found: Json) -> Json:
        await Wiring(cloud, ctx, want).finish(found["id"])
        for device in want.block_devices:
            await device.finish(cloud, found["id"])
        return found

    async def adopt(self, cloud: Cloud, ctx: Context, have: ServerProperties, found: Json) -> None:
        await Wiring(cloud, ctx, have).adopt(found["id"])

    async def alter(
        self,
        cloud: Cloud,
        ctx: Context,
        have: ServerProperties,
        want: ServerProperties,
        found: Json,
        changed: Set[str],
    ) -> None:
        server = Actions(cloud, found)
        await server.confirm_resize()
        if "name" in changed:
            await SERVERS.update(cloud, found["id"], {"name": self._name(ctx, want)})
        if "tags" in changed:
            await server.put("tags", self.mark.added(want.tags, ctx.key))
        # Before the rest, since it is what brings a server back from ERROR, where Nova refuses them.
        renews_data = "user_data" in changed and want.user_data_update_policy == "REBUILD"
        if want.image and ("image" in changed or renews_data):
            await server.rebuild(
                await IMAGES.id_of(cloud, want.image) if "image" in changed else found["image"]["id"],
                {"user_data": user_data_for(ctx, want)} if renews_data else {},
                want,
            )
        if "admin_pass" in changed and want.admin_pass and not server.rebuilt:
            await server.act("changePassword", {"adminPass": want.admin_pass})
        if "metadata" in changed:
            await server.put("metadata", want.metadata_as_text)
        if "networks" in changed:
            await Wiring(cloud, ctx, want).rewire(found["id"], have.networks)
        if "flavor" in changed:
            flavor, bound = await FLAVORS.find(cloud, want.flavor), want.placement and want.placement.binding
            # Otherwise the flavor is only called by another name.
            if not server.has(flavor) or "placement" in changed or ctx.task.after_failure:
                await server.resize(flavor, bound or Binding())

    async def remove(self, cloud: Cloud, ctx: Context, have: ServerProperties, object_id: str) -> None:
        with suppress(NotFound):
            # A build that fails meanwhile leaves the server in ERROR, with no sign of the deletion.
            for pause in pauses(_DELETION_SECONDS):
                await SERVERS.delete(cloud, object_id)
                found = await self.settled(cloud, have, await SERVERS.get(cloud, object_id), or_broken=True)
                if found["status"] not in self.broken:
                    break
                await asyncio.sleep(pause)
            if found["status"] == "SOFT_DELETED":  # It still has its ports and volumes.
                await cloud.compute.post("servers", object_id, "action", body={"forceDelete": None})
            await self.gone(cloud, have, object_id)

    async def drifted(self, cloud: Cloud, ctx: Context, properties: ServerProperties, found: Json) -> Json:
        """Images and flavors are renamed and retired, so the server is compared with what it was."""
        if found["status"] in ("DELETED", "SOFT_DELETED"):
            raise Drift.gone()
        actual, tags = _made_from(found), self.mark.removed(found["tags"])
        recorded = (ctx.task.attributes or {}).get("made_from") or actual
        differing: Json = {name: value for name, value in actual.items() if value != recorded[name]}
        if properties.name and found["name"] != properties.name:
            differing["name"] = found["name"]
        if not set(properties.tags) <= set(tags):
            differing["tags"] = tags
        if not fields.agrees(properties.metadata_as_text, found["metadata"]):
            differing["metadata"] = found["metadata"]
        if (connected := await Wiring(cloud, ctx, properties).connected(found["id"])) is not None:
            differing["networks"] = [interface.model_dump(exclude_none=True) for interface in connected]
        is_running = found["status"] == "ACTIVE" or is_busy(found)
        if ctx.task.verb == "check" and not (differing or is_running):
            # Not drift, which would be repaired by replacing a server that somebody has only stopped.
            raise PermanentError(f"its status is {found['status']}")
        return differing

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: ServerProperties, found: Json) -> Json:
        addresses = await addresses_of(cloud, found)
        networks = {key: [entry["addr"] for entry in entries] for key, entries in addresses.items()}
        task, earlier = ctx.task, ctx.task.attributes or {}
        # An update of something else must not make drift look like what was asked for.
        untouched = {
            name: value
            for name, value in (earlier.get("made_from") or {}).items()
            if not task.after_failure
            and ((task.previous or {}) | (task.found or {}))[name] == task.properties[name]
        }
        return {
            **{name: found.get(name) for name in ("name", "accessIPv4", "accessIPv6", "tags")},
            "networks": networks,
            "addresses": addresses,
            "first_address": next((listed[0] for listed in networks.values() if listed), ""),
            "instance_name": found.get("OS-EXT-SRV-ATTR:instance_name"),
            "made_from": _made_from(found) | untouched,
            "os_collect_config": earlier.get("os_collect_config") or collector_settings(task.poll_url),
            "show": {key: value for key, value in found.items() if key not in _PRIVATE},
        }

    async def fault(self, cloud: Cloud, found: Json) -> str:
        return str(found.get("fault", {}).get("message", ""))

    def is_busy(self, found: Json) -> bool:
        return is_busy(found)

    async def read_after(self, pause: float, cloud: Cloud, properties: ServerProperties, found: Json) -> Json:
        return await look_again(cloud, found, pause)

    def _name(self, ctx: Context, want: ServerProperties) -> str:
        return want.name or default_name(ctx, self.name_limit)

    async def _switch(
        self, ctx: Context, have: ServerProperties, action: str, before: str, after: str
    ) -> None:
        """A server in any other state, such as one that its user has stopped, stays so."""
        async with connect(ctx) as cloud:
            found = await self.settled(cloud, have, await SERVERS.get(cloud, ctx.physical_id))
            server = Actions(cloud, found)
            if found["status"] == before and (await server.act(action))["status"] != after:
                raise await server.failure(action)


def _made_from(server: Json) -> Json:
    """A server that boots from a volume has empty text for an image."""
    return {"image": (server["image"] or {}).get("id"), "flavor": server["flavor"]["original_name"]}


def _volumes(properties: Mapping[str, Any], *, deleted_with_it: bool) -> list[Any]:
    """The existing volumes among its block devices."""
    disks = properties.get("block_device_mapping") or properties.get("block_device_mapping_v2")
    fates = zip(column(disks, "volume_id"), column(disks, "delete_on_termination"), strict=True)
    return [volume for volume, deleted in fates if volume and bool(deleted) == deleted_with_it]
