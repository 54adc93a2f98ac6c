"""One listing for all the servers that a worker is waiting for."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import SERVERS
from stackroll_workers.openstack.marks import is_mark

_TAGS_PER_LISTING = 80
"""Keeps the URL well under the 8 KiB that web servers allow."""


@dataclass(eq=False)
class _Waiter:
    server_id: str
    tag: str | None
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    listed: Json | None = None


@dataclass
class _Watch:
    waiters: set[_Waiter] = field(default_factory=set)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


_watches: WeakKeyDictionary[Cloud, _Watch] = WeakKeyDictionary()


def is_busy(server: Json) -> bool:
    """Nova refuses most changes meanwhile."""
    return server["status"] == "BUILD" or bool(server.get("OS-EXT-STS:task_state"))


async def look_again(cloud: Cloud, server: Json, pause: float) -> Json:
    """The server after `pause`, or sooner: whoever's pause ends first looks for all."""
    watch = _watches.setdefault(cloud, _Watch())
    waiter = _Waiter(server["id"], next(filter(is_mark, server.get("tags", ())), None))
    watch.waiters.add(waiter)
    try:
        async with asyncio.timeout(pause):
            await waiter.answered.wait()
    except TimeoutError:
        async with watch.turn:
            if waiter.tag and not waiter.answered.is_set():
                await _list(cloud, [other for other in watch.waiters if other.tag])
    finally:
        watch.waiters.remove(waiter)
    # One that is not listed is gone, or was adopted and has no tag of ours.
    return waiter.listed or await SERVERS.get(cloud, server["id"])


async def _list(cloud: Cloud, waiters: list[_Waiter]) -> None:
    for start in range(0, len(waiters), _TAGS_PER_LISTING):
        asked = waiters[start : start + _TAGS_PER_LISTING]
        tags = ",".join(str(waiter.tag) for waiter in asked)
        listed = {server["id"]: server for server in await SERVERS.list(cloud, **{"tags-any": tags})}
        for waiter in asked:
            waiter.listed = listed.get(waiter.server_id)
            waiter.answered.set()
