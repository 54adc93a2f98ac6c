"""What a template says of a server."""

import base64
import json
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stackroll_workers.guests.boot import ConfigTransport
from stackroll_workers.openstack.nova.block_devices import BlockDevice, NamedBlockDevice
from stackroll_workers.openstack.nova.interfaces import Interface
from stackroll_workers.placed import ScheduledProperties
from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import ForcesReplacement

Tag = Annotated[String, Field(pattern=r"^[^/,]+$", max_length=60)]


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class ServerProperties(ScheduledProperties):
    unsupported = {"reservation_id": "Nova chooses a server's reservation id itself"}

    name: String | None = None
    """By default, one made from the names of the stack and the resource."""
    flavor: String
    """A name or an id."""
    flavor_update_policy: Literal["RESIZE", "REPLACE"] = "RESIZE"
    """What a change of `flavor` does."""
    image: String | None = None
    """A name or an id. Without one, a block device must be the root disk."""
    image_update_policy: Literal["REBUILD", "REPLACE", "REBUILD_PRESERVE_EPHEMERAL"] = "REBUILD"
    """What a change of `image` does. A rebuild keeps the ports and volumes, and wipes the root disk."""
    networks: list[Interface] = []
    """With none, Nova uses the project's only network."""
    security_groups: Annotated[list[String], ForcesReplacement] = []
    """Names or ids, for the ports that are made for the server."""
    block_device_mapping: Annotated[list[NamedBlockDevice], ForcesReplacement] = []
    """The older form of `block_device_mapping_v2`."""
    block_device_mapping_v2: Annotated[list[BlockDevice], ForcesReplacement] = []
    """The disks that it has from the start."""
    disk_config: Annotated[Literal["AUTO", "MANUAL"] | None, ForcesReplacement] = Field(
        None, alias="diskConfig"
    )
    """`AUTO` grows the image's only partition to fill the disk."""
    availability_zone: Annotated[String | None, ForcesReplacement] = None
    scheduler_hints: Annotated[dict[str, Any], ForcesReplacement] = {}
    """Such as `group`, the id of a server group."""
    key_name: Annotated[String | None, ForcesReplacement] = None
    """The key pair for logging in."""
    admin_user: Annotated[String | None, ForcesReplacement] = None
    """The account that cloud-init makes and gives the key, in place of the image's own. Not with `RAW`."""
    admin_pass: String | None = None
    metadata: dict[str, Any] = {}
    """A value that is not text is written as JSON."""
    tags: list[Tag] = Field(default=[], max_length=49)
    """One more tag holds the idempotency key."""
    config_drive: Annotated[Boolean | None, ForcesReplacement] = None
    """Also give the metadata and user data on a disk."""
    personality: Annotated[dict[str, String], ForcesReplacement] = {}
    """The content of files to inject, by path."""
    user_data: String = ""
    """Text, or the id of a config in the stack."""
    user_data_format: Annotated[Literal["HEAT_CFNTOOLS", "RAW", "SOFTWARE_CONFIG"], ForcesReplacement] = (
        "HEAT_CFNTOOLS"
    )
    """`RAW` passes the user data on as it is. `HEAT_CFNTOOLS` runs it as a script. `SOFTWARE_CONFIG` adds
    the settings with which the guest's agent polls for components and deployments."""
    user_data_update_policy: Literal["REPLACE", "IGNORE", "REBUILD"] = "REPLACE"
    """What a change of `user_data` does."""
    software_config_transport: ConfigTransport = "POLL_SERVER_CFN"
    """With each of them, the agent polls a signed URL."""
    deployment_swift_data: dict[str, String] = {}
    """Has no use, since that URL is not Swift's."""

    @property
    def metadata_as_text(self) -> dict[str, str]:
        return {
            key: item if isinstance(item, str) else json.dumps(item) for key, item in self.metadata.items()
        }

    @property
    def files(self) -> list[dict[str, str]]:
        return [{"path": path, "contents": encoded(text)} for path, text in self.personality.items()]

    @property
    def block_devices(self) -> list[BlockDevice]:
        older = [device.in_newer_form() for device in self.block_device_mapping]
        return older + self.block_device_mapping_v2

    @model_validator(mode="after")
    def _has_one_root_disk(self) -> Self:
        if self.block_device_mapping and self.block_device_mapping_v2:
            raise ValueError("it cannot have both block_device_mapping and block_device_mapping_v2")
        roots = bool(self.image) + sum(device.is_root for device in self.block_devices)
        if roots == 0:
            raise ValueError("it needs an image, or a block device to boot from")
        if roots > 1:
            raise ValueError(
                "it has more than one thing to boot from; leave out the image, since vda is the root disk"
                if self.block_device_mapping
                else "it has more than one thing to boot from; give the other disks a boot_index of -1"
            )
        if self.user_data_update_policy == "REBUILD" and not self.image:
            raise ValueError("user_data_update_policy REBUILD needs an image")
        return self

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if len(self.networks) > 1 and any(interface.allocate_network for interface in self.networks):
            raise ValueError("allocate_network must be alone in networks")
        if self.security_groups and any(interface.port for interface in self.networks):
            raise ValueError("it cannot have both security_groups and a port; give the groups to the port")
        if self.personality and any(device.volume_type for device in self.block_devices):
            raise ValueError("no version of Nova's API takes both personality and a disk's volume_type")
        if self.admin_user and self.user_data_format == "RAW":
            raise ValueError("admin_user has no effect on RAW user data; make the account there")
        return self
