"""OS::Cinder::Volume."""

import json
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.base import CloudObject
from stackroll_workers.openstack.client import PATIENCE_SECONDS, Cloud, Json
from stackroll_workers.openstack.collection import IMAGES, SNAPSHOTS, VOLUME_TYPES, VOLUMES, Collection
from stackroll_workers.openstack.errors import CloudError, NotFound
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.marks import InMap, InText, is_mark
from stackroll_workers.openstack.waiting import pauses
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import Context, ForcesReplacement, PermanentError, PropertyModel

BACKUPS = Collection("volume", "backups", "backup", detailed=True)
_SOURCES = {"snapshot_id": SNAPSHOTS, "source_volid": VOLUMES, "backup_id": BACKUPS, "image": IMAGES}
_IN_USE = ("in-use", "reserved")
_CINDERS_OWN = ("readonly", "attached_mode")
"""Cinder shows these among the metadata, and keeps them apart."""
_WHILE_RESTORED = InText("name")
"""A restore puts the backup's metadata in place of the volume's, and leaves its name alone."""


class VolumeProperties(PropertyModel):
    old_names = {"imageRef": "image"}

    name: String | None = None
    description: String | None = None
    size: Integer | None = Field(default=None, ge=1)
    """In GiB. It can grow, also while attached, and never shrinks. A copy has its source's by default."""
    volume_type: String | None = None
    """A name or an id. A change must need no migration."""
    availability_zone: Annotated[String | None, ForcesReplacement] = None
    image: Annotated[String | None, ForcesReplacement, Sent("imageRef", IMAGES)] = None
    """An image to fill it from."""
    snapshot_id: Annotated[String | None, ForcesReplacement, Sent(id_in=SNAPSHOTS)] = None
    """A snapshot to fill it from."""
    source_volid: Annotated[String | None, ForcesReplacement, Sent(id_in=VOLUMES)] = None
    """A volume to copy."""
    backup_id: Annotated[String | None, ForcesReplacement, Sent(id_in=BACKUPS)] = None
    """A backup to fill it from."""
    metadata: dict[str, String] = {}
    """One more entry holds the idempotency key."""
    read_only: Annotated[Boolean | None, NotSent] = None
    """It can change only while the volume is detached."""
    scheduler_hints: Annotated[dict[str, Any], ForcesReplacement, NotSent] = {}
    multiattach: Annotated[Boolean, ForcesReplacement, NotSent] = False
    """It must be false: Cinder takes this from the volume's type."""

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value != ""} if type(given) is dict else given

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        sources = [name for name in _SOURCES if getattr(self, name)]
        if len(sources) > 1:
            raise ValueError(f"it can be filled from one source, and has {' and '.join(sources)}")
        if self.size is None and sources in ([], ["image"]):
            raise ValueError("it needs a size, unless it copies a volume, a snapshot or a backup")
        if self.multiattach:
            raise ValueError("multiattach is not supported; use a volume_type that allows it")
        return self


class Volume(CloudObject[VolumeProperties]):
    """A block device. It is stateful: a rollback never deletes it unasked."""

    name = "OS::Cinder::Volume"
    Properties = VolumeProperties
    attributes = {
        "display_name": "Its name.",
        "display_description": "Its description.",
        "size": "In GiB, as text.",
        "volume_type": "The name of its type.",
        "availability_zone": "Its zone.",
        "status": "As it was when the volume was last created or updated.",
        "attachments_list": "Likewise, its attachments.",
        "attachments": "The same, as text.",
        "metadata_values": "Its metadata.",
        "metadata": "The same, as JSON text.",
        "snapshot_id": "The snapshot that it was filled from.",
        "source_volid": "The volume that it copies.",
        "created_at": "When it was made.",
        "bootable": "`true` or `false`.",
        "encrypted": "`True` or `False`.",
        "multiattach": "`True` or `False`.",
    }
    collection = VOLUMES
    mark = InMap("metadata")
    busy = frozenset(
        {"creating", "downloading", "restoring-backup", "extending", "retyping", "deleting"}
        | {"attaching", "detaching", "backing-up", "uploading"}
    )
    broken = frozenset({"error", "error_deleting", "error_restoring"})

    @classmethod
    def is_stateful(cls, properties: Mapping[str, Any]) -> bool:
        return True

    @classmethod
    def as_sent(cls, found: Json) -> Json:
        return found | {"imageRef": found.get("volume_image_metadata", {}).get("image_id")}

    async def made_earlier(self, cloud: Cloud, ctx: Context, want: VolumeProperties) -> list[Json]:
        marked = await super().made_earlier(cloud, ctx, want)
        if want.backup_id:
            listed = await VOLUMES.list(cloud, **_WHILE_RESTORED.query(None, ctx.key))
            marked += [found for found in listed if _WHILE_RESTORED.is_on(found, ctx.key)]
        return list({found["id"]: found for found in marked}.values())

    def is_copy(self, ctx: Context, have: VolumeProperties, found: Json) -> bool:
        """A volume that is restored from a backup of ours has our name and our mark, and someone's data."""
        if _WHILE_RESTORED.is_on(found, ctx.key):
            return False
        if super().is_copy(ctx, have, found):
            return True
        if not ctx.task.physical_id:
            return False
        is_restored = "src_backup_id" in found["metadata"] or found["status"] == "restoring-backup"
        is_age_known = "show" in (ctx.task.attributes or {})
        return bool(is_restored or found["attachments"] or not is_age_known)

    async def make(self, cloud: Cloud, ctx: Context, want: VolumeProperties) -> Json:
        body = {"volume": self.marked(ctx, await self.body(cloud, ctx, want))}
        if want.volume_type:
            body["volume"]["volume_type"] = await VOLUME_TYPES.id_of(cloud, want.volume_type)
        if want.backup_id:
            body["volume"]["name"] = _WHILE_RESTORED.added(None, ctx.key)
        if want.scheduler_hints:
            body["OS-SCH-HNT:scheduler_hints"] = want.scheduler_hints
        made = await cloud.volume.post("volumes", body=body, version="3.47" if want.backup_id else None)
        return dict(made["volume"])

    async def complete(self, cloud: Cloud, ctx: Context, want: VolumeProperties, found: Json) -> Json:
        if want.backup_id:
            body = await self.body(cloud, ctx, want, {"name", "metadata"})
            found = await VOLUMES.update(cloud, found["id"], self.marked(ctx, body))
        if not want.read_only:
            return found
        return await self._act(cloud, want, found, "os-update_readonly_flag", {"readonly": True})

    async def alter(
        self,
        cloud: Cloud,
        ctx: Context,
        have: VolumeProperties,
        want: VolumeProperties,
        found: Json,
        changed: Set[str],
    ) -> None:
        size = want.size if "size" in changed and want.size else found["size"]
        if size < found["size"]:
            raise PermanentError(f"a volume cannot shrink, and this one has {found['size']} GiB")
        if "description" in changed and want.description is None:
            await VOLUMES.update(cloud, found["id"], {"description": ""})
        if body := await self.body(cloud, ctx, want, changed & {"name", "description", "metadata"}):
            if "metadata" in body:
                claims = {name: value for name, value in found["metadata"].items() if is_mark(name)}
                body = self.marked(ctx, body | {"metadata": want.metadata | claims})
            await VOLUMES.update(cloud, found["id"], body)
        if "read_only" in changed and _is_read_only(found) != bool(want.read_only):
            await self._act(cloud, want, found, "os-update_readonly_flag", {"readonly": bool(want.read_only)})
        if "volume_type" in changed and want.volume_type:
            kind = await VOLUME_TYPES.find(cloud, want.volume_type)
            if found["volume_type"] != kind["name"]:
                found = await self._act(cloud, want, found, "os-retype", {"new_type": kind["id"]})
            if found["volume_type"] != kind["name"]:
                raise await self._declined(cloud, found, "change the volume's type")
        if size > found["size"]:
            found = await self._act(cloud, want, found, "os-extend", {"new_size": size})
            if found["size"] < size:
                raise await self._declined(cloud, found, "extend the volume")

    async def remove(self, cloud: Cloud, ctx: Context, have: VolumeProperties, object_id: str) -> None:
        with suppress(NotFound):
            found = await self.settled(cloud, have, await VOLUMES.get(cloud, object_id), or_broken=True)
            # A server that is being deleted lets go of its volumes in a moment.
            waits = pauses(PATIENCE_SECONDS)
            while found["status"] in _IN_USE:
                if (pause := next(waits, None)) is None:
                    servers = ", ".join(str(entry["server_id"]) for entry in found["attachments"])
                    raise PermanentError(f"the volume is still attached to the server {servers}")
                found = await self.read_after(pause, cloud, have, found)
                found = await self.settled(cloud, have, found, or_broken=True)
            await super().remove(cloud, ctx, have, object_id)

    async def differences(self, cloud: Cloud, properties: VolumeProperties, found: Json) -> Json:
        own = {key: value for key, value in found["metadata"].items() if key not in _CINDERS_OWN}
        differing = await fields.differences(cloud, properties, found | {"metadata": own})
        if properties.volume_type and "volume_type" in differing:  # The volume gives a name for it.
            if (await VOLUME_TYPES.find(cloud, properties.volume_type))["name"] == found["volume_type"]:
                del differing["volume_type"]
        if properties.read_only not in (None, _is_read_only(found)):
            differing["read_only"] = _is_read_only(found)
        return differing

    async def attributes_of(self, cloud: Cloud, ctx: Context, want: VolumeProperties, found: Json) -> Json:
        return {name: str(found.get(name)) for name in self.attributes} | {
            "display_name": found["name"],
            "display_description": found["description"],
            "attachments_list": found["attachments"],
            "metadata_values": found["metadata"],
            "metadata": json.dumps(found["metadata"]),
        }

    async def fault(self, cloud: Cloud, found: Json) -> str:
        with suppress(CloudError):
            listed = await cloud.volume.list(
                "messages", key="messages", version="3.5", resource_uuid=found["id"]
            )
            return (
                str(max(listed, key=lambda message: message["created_at"])["user_message"]) if listed else ""
            )
        return ""

    async def _act(
        self, cloud: Cloud, want: VolumeProperties, found: Json, action: str, arguments: Json
    ) -> Json:
        # From 3.42 a volume can be extended while it is attached.
        await cloud.volume.post("volumes", found["id"], "action", body={action: arguments}, version="3.42")
        return await self.settled(cloud, want, await VOLUMES.get(cloud, found["id"]))

    async def _declined(self, cloud: Cloud, found: Json, what: str) -> PermanentError:
        return PermanentError(f"Cinder could not {what}: {await self.fault(cloud, found) or found['status']}")


def _is_read_only(volume: Json) -> bool:
    return bool(volume["metadata"].get("readonly") == "True")
