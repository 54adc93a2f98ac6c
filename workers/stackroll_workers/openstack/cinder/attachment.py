"""OS::Cinder::VolumeAttachment."""

import asyncio
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Annotated, Any

from stackroll_workers.openstack.claims import VolumeClaim
from stackroll_workers.openstack.client import Cloud, Json, connect
from stackroll_workers.openstack.collection import SERVERS, VOLUMES, Collection
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.openstack.nova.server_actions import Actions
from stackroll_workers.openstack.waiting import DETACH_SECONDS, pauses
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

_ATTACHMENTS = Collection("compute", "servers/{}/os-volume_attachments", "volumeAttachment")
_IN_PASSING = ("attaching", "detaching", "extending", "retyping", "backing-up", "uploading")


class AttachmentProperties(PropertyModel):
    instance_uuid: Annotated[String, ForcesReplacement]
    """The server."""
    volume_id: Annotated[String, ForcesReplacement]
    """The volume."""
    mountpoint: Annotated[String | None, ForcesReplacement] = None
    """Such as `/dev/vdb`. Most hypervisors choose their own, so guests should go by `/dev/disk/by-id`."""


class VolumeAttachment(Managed[AttachmentProperties]):
    """Gives a volume to a server. On a change the volume is detached first, so its group cannot surge."""

    name = "OS::Cinder::VolumeAttachment"
    Properties = AttachmentProperties
    needs_cloud = True

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return {f"volume {properties.get('volume_id')}"}

    @classmethod
    def respelled(cls, new: Mapping[str, Any], attributes: Mapping[str, Any]) -> Set[str]:
        """To go from a server's name to its id must not detach the volume."""
        shown, keys = attributes.get("show") or {}, {"instance_uuid": "serverId", "volume_id": "volumeId"}
        return {name for name, key in keys.items() if key in shown and shown[key] == new.get(name)}

    async def create(self, ctx: Context, want: AttachmentProperties) -> Done:
        async with connect(ctx) as cloud:
            pair = await _Pair.of(cloud, ctx, want)
            claim = VolumeClaim(cloud, ctx, pair.server_id, pair.volume_id)
            if not await pair.in_nova():
                await claim.make(lambda: pair.attach(want.mountpoint), pair.in_nova)
            elif not await claim.is_the_stacks():
                raise PermanentError(f"the server has the volume {want.volume_id!r} already")
            waits = pauses()
            while not await pair.in_cinder():
                if not await pair.in_nova():
                    await claim.drop()
                    raise await pair.server.failure("attach the volume to")
                await asyncio.sleep(next(waits))
            return Done(f"{pair.server_id}:{pair.volume_id}", {"show": await pair.in_nova()})

    async def delete(self, ctx: Context, have: AttachmentProperties) -> None:
        async with connect(ctx) as cloud:
            server_id, volume_id = _recorded_ends(ctx)
            with suppress(NotFound):  # It has gone with the server or the volume.
                pair = await _Pair.of(cloud, ctx, have)
                server_id, volume_id = pair.server_id, pair.volume_id
                claim = VolumeClaim(cloud, ctx, server_id, volume_id)
                if not (ctx.task.physical_id or await claim.is_staked()):
                    return
                if await pair.in_nova():
                    await pair.detach()
            if volume_id:
                await VolumeClaim(cloud, ctx, server_id, volume_id).drop_the_stacks()

    async def check(self, ctx: Context, have: AttachmentProperties) -> None:
        async with connect(ctx) as cloud:
            with suppress(NotFound):
                if await (await _Pair.of(cloud, ctx, have)).in_nova():
                    return
        raise Drift.gone("the volume is no longer attached")


def _recorded_ends(ctx: Context) -> tuple[str, str]:
    """Names may have changed since it was made. The id of one that Heat made tells of no pair."""
    server_id, _, volume_id = (ctx.task.physical_id or "").partition(":")
    return server_id, volume_id


class _Pair:
    def __init__(self, cloud: Cloud, server: Json, volume: Json) -> None:
        self._cloud, self._volume, self._status = cloud, volume, server["status"]
        self._is_running = server["OS-EXT-STS:power_state"] == 1
        self.server, self.server_id, self.volume_id = Actions(cloud, server), server["id"], volume["id"]

    @classmethod
    async def of(cls, cloud: Cloud, ctx: Context, properties: AttachmentProperties) -> "_Pair":
        server_id, volume_id = _recorded_ends(ctx)
        if volume_id:
            return cls(cloud, await SERVERS.get(cloud, server_id), await VOLUMES.get(cloud, volume_id))
        server = await SERVERS.find(cloud, properties.instance_uuid)
        return cls(cloud, server, await VOLUMES.find(cloud, properties.volume_id))

    async def in_nova(self) -> Json | None:
        """Nova has it from the start of attaching to the end of detaching."""
        return await _ATTACHMENTS.within(self.server_id).get_or_none(self._cloud, self.volume_id)

    async def in_cinder(self) -> bool:
        """Cinder has it while the guest can use the volume."""
        volume = self._volume = await VOLUMES.get(self._cloud, self.volume_id)
        servers = [entry["server_id"] for entry in volume["attachments"]]
        return volume["status"] == "in-use" and self.server_id in servers

    async def attach(self, device: str | None) -> None:
        body = {"volumeAttachment": {"volumeId": self.volume_id, "device": device or None}}
        path = ("servers", self.server_id, "os-volume_attachments")
        await self._cloud.compute.post(
            *path, body=body, version="2.60" if self._volume["multiattach"] else None
        )

    async def detach(self) -> None:
        """Nova detaches nothing from a server that is suspended or in ERROR."""
        if self._status == "ERROR":
            # To start one that is not running disturbs nobody.
            if self._is_running or (await self.server.act("reboot", {"type": "HARD"}))["status"] == "ERROR":
                raise PermanentError(f"the server {self.server_id} is in ERROR: reboot or delete it first")
        if self._status == "SUSPENDED":
            await self.server.act("resume")
        waits = pauses()
        while self._volume["status"] in _IN_PASSING and await self.in_nova():  # An earlier attempt's work.
            await asyncio.sleep(next(waits))
            await self.in_cinder()
        await _ATTACHMENTS.within(self.server_id).delete(self._cloud, self.volume_id)
        # A volume that several servers share never shows as detaching, so only time tells of a refusal.
        waits = pauses(DETACH_SECONDS)
        while await self.in_nova():
            if (pause := next(waits, None)) is None:
                raise await self.server.failure("detach the volume from")
            await asyncio.sleep(pause)
        if self._status == "SUSPENDED":
            await self.server.act("suspend")
