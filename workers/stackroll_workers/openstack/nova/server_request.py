"""The request that creates a server."""

from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import FLAVORS, IMAGES, NOVA
from stackroll_workers.openstack.nova.server_properties import ServerProperties
from stackroll_workers.openstack.nova.user_data import unquoted, user_data_for
from stackroll_workers.openstack.nova.wiring import Wiring
from stackroll_workers.resource_type import Context

_ROOT_DISK = {
    "source_type": "image",
    "destination_type": "local",
    "boot_index": 0,
    "delete_on_termination": True,
}


async def request_server(cloud: Cloud, ctx: Context, want: ServerProperties, known: Json) -> str:
    """Gives its id. `known` is its name and its tags."""
    devices = [await device.body(cloud) for device in want.block_devices]
    image_id = want.image and await IMAGES.id_of(cloud, want.image)
    if image_id and devices:  # Nova takes the list for all of the disks, and wants the root among them.
        devices.insert(0, _ROOT_DISK | {"uuid": image_id})
    optional = {
        "imageRef": image_id,
        "block_device_mapping_v2": devices,
        **_destination(want),
        "key_name": want.key_name,
        "adminPass": want.admin_pass,
        "metadata": want.metadata_as_text,
        "config_drive": want.config_drive,
        "OS-DCF:diskConfig": want.disk_config,
        "personality": want.files,
        "user_data": user_data_for(ctx, want),
    }
    server = {
        **known,
        "flavorRef": await FLAVORS.id_of(cloud, want.flavor),
        **{key: value for key, value in optional.items() if value},
        **await Wiring(cloud, ctx, want).request(),
    }
    version = "2.67" if any("volume_type" in device for device in devices) else NOVA
    version = "2.74" if "host" in server else version
    body = {"server": server, "os:scheduler_hints": want.scheduler_hints}
    with unquoted(server):
        return str((await cloud.compute.post("servers", body=body, version=version))["server"]["id"])


def _destination(want: ServerProperties) -> Json:
    """A host is named for the create alone. The zone goes with it, since Nova holds the server to that."""
    bound = want.placement and want.placement.binding
    if not bound:
        return {"availability_zone": want.availability_zone}
    if bound.host and want.personality:  # The microversions that take a host take no files.
        return {"availability_zone": f"{bound.zone or ''}:{bound.host}:{bound.node}"}
    return {"availability_zone": bound.zone, "host": bound.host, "hypervisor_hostname": bound.node}
