"""For an object that cannot carry a mark, such as a router's interface.

A tag on what it belongs to, set before it is made, tells a later attempt that the object is its own, and
not one that was there before and that `down` must leave alone.
"""

from contextlib import suppress
from dataclasses import dataclass

from stackroll_workers.openstack.client import Cloud
from stackroll_workers.openstack.collection import Collection
from stackroll_workers.openstack.errors import Forbidden
from stackroll_workers.openstack.neutron.common import TAG


@dataclass(frozen=True)
class Claim:
    cloud: Cloud
    collection: Collection
    object_id: str
    key: str

    async def is_staked(self) -> bool:
        return TAG.is_on(await self.collection.get_or_none(self.cloud, self.object_id) or {}, self.key)

    async def stake(self) -> None:
        with suppress(Forbidden):  # On another project's object. A retry then fails, and takes nothing.
            await self.cloud.network.put(*self._path)

    async def drop(self) -> None:
        if await self.is_staked():  # Neutron answers 500 for the tag of an object that is gone.
            await self.cloud.network.delete(*self._path)

    @property
    def _path(self) -> tuple[str, ...]:
        return *self.collection.path.split("/"), self.object_id, "tags", *TAG.added(None, self.key)
