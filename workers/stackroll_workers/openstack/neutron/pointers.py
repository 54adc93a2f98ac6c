"""The base of the types that make one object lead to another, as a floating IP does to a port.

As in Heat, one succeeds if that is so already. It has then only borrowed the link, and does not undo it.
"""

from abc import abstractmethod
from contextlib import suppress
from typing import ClassVar

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.base import is_unread
from stackroll_workers.openstack.claims import TagClaim
from stackroll_workers.openstack.client import Cloud, Json, connect
from stackroll_workers.openstack.collection import Collection
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.resource_type import Context, Done, Managed, P

_BORROWED = "borrowed-"
"""Begins the physical id, which is what lasts through an export."""
_READ = {"show": None}
"""A link has nothing to show. The key tells it from one that is still being adopted."""


class Pointer(Managed[P]):
    collection: ClassVar[Collection]
    """That of the source, which is the object that leads to the target."""
    undone: ClassVar[Json]
    """The body that makes the source lead nowhere."""
    needs_cloud = True
    read_when_adopted = True
    retried_in_place = True

    @abstractmethod
    async def ends(self, cloud: Cloud, properties: P) -> tuple[str, str]:
        """The ids of the source and the target."""

    @abstractmethod
    def body(self, want: P, target_id: str) -> Json: ...

    @abstractmethod
    def target_of(self, source: Json) -> str | None: ...

    async def create(self, ctx: Context, want: P) -> Done:
        return await self.point(ctx, want, is_own=False)

    async def update(self, ctx: Context, have: P, want: P) -> Done:
        """A source has one target, so a replacement would leave no old copy to roll back to."""
        if is_unread(ctx) and have == want:
            return await self._adopt(ctx, have)
        return await self.point(ctx, want, is_own=_has_made_it(ctx))

    async def delete(self, ctx: Context, have: P) -> None:
        """A source that has moved on to another target is left there."""
        async with connect(ctx) as cloud:
            with suppress(NotFound):
                source_id, target_id = await self.recorded_ends(cloud, ctx, have)
                claim = TagClaim(cloud, ctx, self.collection, source_id)
                is_own = _has_made_it(ctx) or await claim.is_staked()
                if is_own and await self.leads(cloud, source_id, target_id):
                    await self.collection.update(cloud, source_id, self.undone)
                    await claim.drop_the_stacks()
                else:
                    await claim.drop()

    async def point(self, ctx: Context, want: P, *, is_own: bool) -> Done:
        async with connect(ctx) as cloud:
            source_id, target_id = await self.ends(cloud, want)
            source, body = await self.collection.get(cloud, source_id), self.body(want, target_id)
            claim = TagClaim(cloud, ctx, self.collection, source_id)
            if self.target_of(source) != target_id:
                await claim.make(
                    lambda: self.collection.update(cloud, source_id, body),
                    lambda: self.leads(cloud, source_id, target_id),
                )
                is_own = True
            elif not fields.agrees(body, source):
                await self.collection.update(cloud, source_id, body)
            is_own = is_own or await claim.is_the_stacks()
            return Done(f"{source_id}:{target_id}" if is_own else _BORROWED + ctx.key, _READ)

    async def recorded_ends(self, cloud: Cloud, ctx: Context, have: P) -> tuple[str, str]:
        """Names may have changed since the link was made."""
        source_id, _, target_id = (ctx.task.physical_id or "").partition(":")
        return (source_id, target_id) if target_id else await self.ends(cloud, have)

    async def leads(self, cloud: Cloud, source_id: str, target_id: str) -> bool:
        source = await self.collection.get_or_none(cloud, source_id)
        return source is not None and self.target_of(source) == target_id

    async def _adopt(self, ctx: Context, have: P) -> Done:
        """Without a claim, a renamed resource would only borrow the link, and its old self would undo it."""
        async with connect(ctx) as cloud:
            with suppress(NotFound):
                source_id, target_id = await self.recorded_ends(cloud, ctx, have)
                if _has_made_it(ctx) and await self.leads(cloud, source_id, target_id):
                    await TagClaim(cloud, ctx, self.collection, source_id).stake()
                    return Done(f"{source_id}:{target_id}", _READ)
        return Done(ctx.physical_id, _READ)


def _has_made_it(ctx: Context) -> bool:
    return bool(ctx.task.physical_id) and not ctx.physical_id.startswith(_BORROWED)
