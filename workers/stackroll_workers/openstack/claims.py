"""For a link that cannot carry a mark, such as a router's interface or a volume's attachment.

A mark on one of its ends, set before it is made, tells a later attempt that the link is its own, and
not one that was there before and that `down` must leave alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from stackroll_workers.openstack.client import Cloud
from stackroll_workers.openstack.collection import VOLUMES, Collection
from stackroll_workers.openstack.errors import CloudError, Forbidden
from stackroll_workers.openstack.marks import is_of_stack, mark_of
from stackroll_workers.resource_type import Context


@dataclass(frozen=True)
class Claim(ABC):
    cloud: Cloud
    ctx: Context

    async def is_staked(self) -> bool:
        return mark_of(self.ctx.key) in await self._marks()

    async def is_the_stacks(self) -> bool:
        """A resource that is renamed in its template takes the link over from its old self."""
        return any(is_of_stack(mark, self.ctx) for mark in await self._marks())

    async def stake(self) -> None:
        with suppress(Forbidden):  # On another project's object. A retry then takes nothing.
            await self._add(mark_of(self.ctx.key))

    async def make(
        self, request: Callable[[], Awaitable[object]], exists: Callable[[], Awaitable[object]]
    ) -> None:
        """Make a link that was not there a moment ago."""
        await self.stake()
        try:
            await request()
        except CloudError:
            if await exists():  # A request that is sent again meets its own result.
                return
            if not self.ctx.task.physical_id:  # Whoever makes the link from now on keeps it.
                await self.drop()
            raise

    async def drop(self) -> None:
        if await self.is_staked():  # Neutron answers 500 for the tag of an object that is gone.
            await self._remove(mark_of(self.ctx.key))

    async def drop_the_stacks(self) -> None:
        for mark in await self._marks():
            if is_of_stack(mark, self.ctx):
                await self._remove(mark)

    @abstractmethod
    async def _marks(self) -> list[str]: ...

    @abstractmethod
    async def _add(self, mark: str) -> None: ...

    @abstractmethod
    async def _remove(self, mark: str) -> None: ...


@dataclass(frozen=True)
class TagClaim(Claim):
    """On one of Neutron's objects."""

    collection: Collection
    object_id: str

    async def _marks(self) -> list[str]:
        found = await self.collection.get_or_none(self.cloud, self.object_id) or {}
        return found.get("tags") or []

    async def _add(self, mark: str) -> None:
        await self.cloud.network.put(*self._tags, mark)

    async def _remove(self, mark: str) -> None:
        await self.cloud.network.delete(*self._tags, mark)

    @property
    def _tags(self) -> tuple[str, ...]:
        return *self.collection.path.split("/"), self.object_id, "tags"


@dataclass(frozen=True)
class VolumeClaim(Claim):
    """An entry in a volume's metadata. Its value is the server, since several can share a volume."""

    server_id: str
    volume_id: str

    async def _marks(self) -> list[str]:
        found = await VOLUMES.get_or_none(self.cloud, self.volume_id) or {}
        return [name for name, value in found.get("metadata", {}).items() if value == self.server_id]

    async def _add(self, mark: str) -> None:
        await self.cloud.volume.post(
            "volumes", self.volume_id, "metadata", body={"metadata": {mark: self.server_id}}
        )

    async def _remove(self, mark: str) -> None:
        await self.cloud.volume.delete("volumes", self.volume_id, "metadata", mark)
