"""A plug-in for a cloud that is a folder. Like a real one, it chooses each object's id itself."""

import asyncio
import uuid
from pathlib import Path

from stackroll_workers.resource_type import Done, Managed, PropertyModel

SURPRISES = {"KeyError": KeyError, "SystemExit": SystemExit, "CancelledError": asyncio.CancelledError}


class VolumeProperties(PropertyModel):
    world: str
    surprise: str | None = None


class Volume(Managed[VolumeProperties]):
    name = "Cloud::Volume"
    Properties = VolumeProperties

    async def create(self, ctx, want):
        if want.surprise:
            raise SURPRISES[want.surprise]("oops")
        if not (tagged := _tagged(ctx, want)):
            tagged.append(Path(want.world, "objects", uuid.uuid4().hex))
            tagged[0].write_text(ctx.key)
        while Path(want.world, "hold").exists():
            await asyncio.sleep(0.05)
        return Done(tagged[0].name)

    async def delete(self, ctx, have):
        for volume in _tagged(ctx, have):
            volume.unlink()


def _tagged(ctx, properties):
    return [volume for volume in Path(properties.world, "objects").iterdir() if volume.read_text() == ctx.key]
