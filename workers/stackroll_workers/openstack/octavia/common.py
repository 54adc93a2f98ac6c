"""Octavia changes one part of a load balancer at a time, and refuses the others meanwhile."""

import re
from collections.abc import Awaitable, Callable, Set
from typing import Literal, TypeVar

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.base import CloudObject
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import Collection
from stackroll_workers.openstack.errors import Conflict
from stackroll_workers.openstack.marks import InTags
from stackroll_workers.resource_type import Context, P, PermanentError

LOAD_BALANCERS = Collection("load_balancer", "lbaas/loadbalancers", "loadbalancer")
LISTENERS = Collection("load_balancer", "lbaas/listeners", "listener")
POOLS = Collection("load_balancer", "lbaas/pools", "pool")
FLAVORS = Collection("load_balancer", "lbaas/flavors", "flavor")

Protocol = Literal["TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP"]

_LOCKED_BY = re.compile(r"Load Balancer ([0-9a-f-]{36})")

T = TypeVar("T")


class OctaviaObject(CloudObject[P]):
    mark = InTags("tags")
    status_key = "provisioning_status"
    busy = frozenset({"PENDING_CREATE", "PENDING_UPDATE", "PENDING_DELETE"})

    @classmethod
    def as_sent(cls, found: Json) -> Json:
        """Octavia shows a parent in a list."""
        parents = {name: found.get(f"{name}s") or [] for name in ("loadbalancer", "listener", "pool")}
        return found | {f"{name}_id": listed[0]["id"] for name, listed in parents.items() if len(listed) == 1}

    async def make(self, cloud: Cloud, ctx: Context, want: P) -> Json:
        make = super().make
        return await _in_turn(cloud, lambda: make(cloud, ctx, want))

    async def alter(
        self, cloud: Cloud, ctx: Context, have: P, want: P, found: Json, changed: Set[str]
    ) -> None:
        """Null resets any attribute to Octavia's default."""
        if body := dict.fromkeys(fields.cleared(have, want)) | await self.body(cloud, ctx, want, changed):
            body, home = self.marked(ctx, body) if "tags" in body else body, await self.home(cloud, want)
            await _in_turn(cloud, lambda: home.update(cloud, found["id"], body))

    async def remove(self, cloud: Cloud, ctx: Context, have: P, object_id: str) -> None:
        remove = super().remove
        await _in_turn(cloud, lambda: remove(cloud, ctx, have, object_id))


async def _in_turn(cloud: Cloud, request: Callable[[], Awaitable[T]]) -> T:
    """Behind a hundred members, the wait outlasts the client's patience. That has paused already."""
    while True:
        try:
            return await request()
        except Conflict as conflict:
            if not conflict.may_pass("PUT"):
                raise
            named = _LOCKED_BY.search(str(conflict))
            balancer = named and await LOAD_BALANCERS.get_or_none(cloud, named[1])
            if balancer and balancer["provisioning_status"] == "ERROR":
                raise PermanentError(f"its load balancer {balancer['id']} is in status ERROR") from None
