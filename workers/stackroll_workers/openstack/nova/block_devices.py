"""The disks that a server has from the start."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stackroll_workers.openstack.addresses import Blank
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import IMAGES, SNAPSHOTS, VOLUMES
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import PropertyModel

_PASSED_ON = {
    "device_name",
    "device_type",
    "disk_bus",
    "boot_index",
    "volume_size",
    "volume_type",
    "delete_on_termination",
}


class _Disk(PropertyModel):
    volume_id: Annotated[String | None, Blank] = None
    """An existing volume."""
    snapshot_id: Annotated[String | None, Blank] = None
    """A snapshot to make a volume from."""
    volume_size: Integer | None = None
    """In GiB."""
    delete_on_termination: Boolean | None = None
    """Delete the volume with the server. By default it stays."""


class BlockDevice(_Disk):
    old_names = {"image_id": "image"}

    image: Annotated[String | None, Blank] = None
    """An image to make a volume from."""
    swap_size: Integer | None = None
    """A local swap disk, in MiB."""
    ephemeral_size: Integer | None = Field(default=None, ge=1)
    """A blank local disk, in GiB."""
    ephemeral_format: Literal["ext2", "ext3", "ext4", "xfs", "ntfs"] | None = None
    device_name: String | None = None
    """Such as `vdb`."""
    device_type: Literal["cdrom", "disk"] | None = None
    disk_bus: Literal["ide", "lame_bus", "sata", "scsi", "usb", "virtio"] | None = None
    boot_index: Integer | None = None
    """0 is the root disk, and is the default for a volume. -1 is a disk not to boot from."""
    volume_type: Annotated[String | None, Blank] = None
    """Of a volume that is made here."""

    @property
    def is_root(self) -> bool:
        return bool(self.volume_id or self.snapshot_id or self.image) and not self.boot_index

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        blank = self.ephemeral_size or self.ephemeral_format
        if sum(map(bool, (self.volume_id, self.snapshot_id, self.image, self.swap_size, blank))) != 1:
            raise ValueError(
                "it needs just one of volume_id, snapshot_id, image, swap_size and ephemeral_size"
            )
        return self

    async def body(self, cloud: Cloud) -> Json:
        body = await self._source(cloud) | self.model_dump(include=_PASSED_ON, exclude_none=True)
        if self.volume_id:  # Until the server is built, or deleting a failed one would take the data along.
            body["delete_on_termination"] = False
        return {key: value for key, value in body.items() if value not in (None, "")}

    async def finish(self, cloud: Cloud, server_id: str) -> None:
        """Once the server is built."""
        if self.volume_id and self.delete_on_termination:
            volume_id = await VOLUMES.id_of(cloud, self.volume_id)
            body = {"volumeAttachment": {"volumeId": volume_id, "delete_on_termination": True}}
            path = ("servers", server_id, "os-volume_attachments", volume_id)
            await cloud.compute.put(*path, body=body, version="2.85")

    async def _source(self, cloud: Cloud) -> Json:
        for collection, given in (
            (VOLUMES, self.volume_id),
            (SNAPSHOTS, self.snapshot_id),
            (IMAGES, self.image),
        ):
            if given:
                return {
                    "uuid": await collection.id_of(cloud, given),
                    "source_type": collection.one,
                    "destination_type": "volume",
                    "boot_index": 0,
                    "delete_on_termination": False,
                }
        return {
            "source_type": "blank",
            "destination_type": "local",
            "boot_index": -1,
            "delete_on_termination": True,
            "guest_format": "swap" if self.swap_size else self.ephemeral_format,
            "volume_size": self.swap_size or self.ephemeral_size,
        }


class NamedBlockDevice(_Disk):
    device_name: String
    """`vda` is the root disk."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.volume_id) == bool(self.snapshot_id):
            raise ValueError("it needs just one of volume_id and snapshot_id")
        return self

    def in_newer_form(self) -> BlockDevice:
        is_root = self.device_name.removeprefix("/dev/") == "vda"
        return BlockDevice(**dict(self), boot_index=0 if is_root else -1)
