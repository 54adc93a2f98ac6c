"""OS::Nova::Server."""

import json
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from typing import Any

from stackroll_schemas.inventory import Binding
from stackroll_workers.guests.boot import collector_settings
from stackroll_workers.openstack import fields
from stackroll_workers.openstack.base import CloudObject
from stackroll_workers.openstack.client import Cloud, Json, connect
from stackroll_workers.openstack.collection import FLAVORS, IMAGES, NOVA, SERVERS
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.marks import InTags, default_name
from stackroll_workers.openstack.nova.addresses import addresses_of
from stackroll_workers.openstack.nova.server_actions import Actions
from stackroll_workers.openstack.nova.server_properties import ServerProperties
from stackroll_workers.openstack.nova.user_data import user_data_for
from stackroll_workers.openstack.nova.watching import is_busy, look_again
from stackroll_workers.openstack.nova.wiring import Wiring
from stackroll_workers.resource_type import Change, Context, PermanentError
from stackroll_workers.software.model import POLLING, Reachable

_POLICIES = {name: f"{name}_update_policy" for name in ("flavor", "image", "user_data")}
_ONLY_RECORDED = {*_POLICIES.values(), "software_config_transport", "deployment_swift_data"}
_PRIVATE = {"adminPass", "OS-EXT-SRV-ATTR:user_data"}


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
        interfaces = _maps(properties, "networks")
        return {
            *(
                f"{key} {item[key]}"
                for item in interfaces
                for key in ("port", "fixed_ip", "floating_ip")
                if item.get(key)
            ),
            *(
                f"mac {mac}"
                for item in _maps_in(interfaces, "port_extra_properties")
                if (mac := item.get("mac_address"))
            ),
            # A volume that is deleted with the server could not pass to the next one.
            *(
                f"volume {disk['volume_id']}"
                for disk in _volumes(properties)
                if not disk.get("delete_on_termination")
            ),
        }

    @classmethod
    def is_stateful(cls, properties: Mapping[str, Any]) -> bool:
        return any(disk.get("delete_on_termination") for disk in _volumes(properties))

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

    async def delete(self, ctx: Context, have: ServerProperties) -> None:
        await super().delete(ctx, have)
        async with connect(ctx) as cloud:
            await Wiring(cloud, ctx, have).remove()

    async def make(self, cloud: Cloud, ctx: Context, want: ServerProperties) -> Json:
        devices = [await device.body(cloud) for device in want.block_devices]
        optional = {
            "imageRef": want.image and await IMAGES.id_of(cloud, want.image),
            "block_device_mapping_v2": devices,
            **_destination(want),
            "key_name": want.key_name,
            "adminPass": want.admin_pass,
            "metadata": _as_text(want.metadata),
            "config_drive": want.config_drive,
            "OS-DCF:diskConfig": want.disk_config,
            "personality": want.files,
            "user_data": user_data_for(ctx, want),
        }
        server = {
            "name": self._name(ctx, want),
            "flavorRef": await FLAVORS.id_of(cloud, want.flavor),
            "tags": self.mark.added(want.tags, ctx.key),
            **{key: value for key, value in optional.items() if value},
            **await Wiring(cloud, ctx, want).request(),
        }
        version = "2.67" if any("volume_type" in device for device in devices) else NOVA
        version = "2.74" if "host" in server else version
        body = {"server": server, "os:scheduler_hints": want.scheduler_hints}
        made = await cloud.compute.post("servers", body=body, version=version)
        return {"id": made["server"]["id"], "status": "BUILD", "tags": server["tags"]}

    async def complete(self, cloud: Cloud, ctx: Context, want: ServerProperties, found: Json) -> Json:
        await Wiring(cloud, ctx, want).finish(found["id"])
        return found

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
        # First, since it is what brings a server back from ERROR, in which Nova refuses the rest.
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
            await server.put("metadata", _as_text(want.metadata))
        if "networks" in changed:
            await Wiring(cloud, ctx, want).rewire(found["id"], have.networks)
        if "flavor" in changed:
            bound = want.placement.binding if want.placement and "placement" in changed else None
            await server.resize(await FLAVORS.find(cloud, want.flavor), bound or Binding())

    async def remove(self, cloud: Cloud, ctx: Context, have: ServerProperties, object_id: str) -> None:
        with suppress(NotFound):
            await SERVERS.delete(cloud, object_id)
            found = await self.settled(cloud, have, await SERVERS.get(cloud, object_id))
            if (
                found["status"] == "SOFT_DELETED"
            ):  # It would keep its ports and volumes until it was reclaimed.
                await cloud.compute.post("servers", object_id, "action", body={"forceDelete": None})
            await self.gone(cloud, have, object_id)

    async def drifted(self, cloud: Cloud, ctx: Context, properties: ServerProperties, found: Json) -> Json:
        """Images and flavors are renamed and retired, so the server is compared with what it was."""
        earlier, tags = (ctx.task.attributes or {}).get("show") or found, self.mark.removed(found["tags"])
        differing: Json = {}
        if _image_id(found) != _image_id(earlier):
            differing["image"] = _image_id(found)
        if found["flavor"]["original_name"] != earlier["flavor"]["original_name"]:
            differing["flavor"] = found["flavor"]["original_name"]
        if properties.name and found["name"] != properties.name:
            differing["name"] = found["name"]
        if not set(properties.tags) <= set(tags):
            differing["tags"] = tags
        if not fields.agrees(_as_text(properties.metadata), found["metadata"]):
            differing["metadata"] = found["metadata"]
        if (connected := await Wiring(cloud, ctx, properties).connected(found["id"])) is not None:
            differing["networks"] = [interface.model_dump(exclude_none=True) for interface in connected]
        if (
            not differing
            and ctx.task.verb == "check"
            and found["status"] != "ACTIVE"
            and not self.is_busy(found)
        ):
            # Not drift, which would be repaired by replacing a server that somebody has only stopped.
            raise PermanentError(f"its status is {found['status']}")
        return differing

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: ServerProperties, found: Json) -> Json:
        addresses = await addresses_of(cloud, found)
        networks = {key: [entry["addr"] for entry in entries] for key, entries in addresses.items()}
        settings = (ctx.task.attributes or {}).get("os_collect_config") or collector_settings(
            ctx.task.poll_url
        )
        return {
            **{name: found.get(name) for name in ("name", "accessIPv4", "accessIPv6", "tags")},
            "networks": networks,
            "addresses": addresses,
            "first_address": next((listed[0] for listed in networks.values() if listed), ""),
            "instance_name": found.get("OS-EXT-SRV-ATTR:instance_name"),
            "os_collect_config": settings,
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


def _destination(want: ServerProperties) -> Json:
    """A host is named for the create alone. The zone goes with it, since Nova holds the server to that."""
    bound = want.placement and want.placement.binding
    if not bound:
        return {"availability_zone": want.availability_zone}
    if bound.host and want.personality:  # The microversions that take a host take no files.
        return {"availability_zone": f"{bound.zone or ''}:{bound.host}:{bound.node}"}
    return {"availability_zone": bound.zone, "host": bound.host, "hypervisor_hostname": bound.node}


def _as_text(metadata: Mapping[str, Any]) -> dict[str, str]:
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in metadata.items()}


def _image_id(server: Json) -> str | None:
    """A server that boots from a volume has empty text for an image."""
    return server["image"]["id"] if server["image"] else None


def _maps(properties: Mapping[str, Any], name: str) -> list[Json]:
    """In a plan, a list or any of its items may be UNKNOWN."""
    items = properties.get(name)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _maps_in(items: list[Json], key: str) -> list[Json]:
    return [item[key] for item in items if isinstance(item.get(key), dict)]


def _volumes(properties: Mapping[str, Any]) -> list[Json]:
    disks = _maps(properties, "block_device_mapping") + _maps(properties, "block_device_mapping_v2")
    return [disk for disk in disks if disk.get("volume_id")]
