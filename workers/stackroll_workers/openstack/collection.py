"""The objects of one kind in a service, and finding one by its name or id."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from stackroll_workers.openstack.client import Cloud, Json, Service
from stackroll_workers.openstack.errors import NotFound
from stackroll_workers.resource_type import PermanentError

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.I)


@dataclass(frozen=True)
class Collection:
    service: str
    """An attribute of `Cloud`."""
    path: str
    """With `{}` for the id of each parent, which `within` gives."""
    one: str
    """The key that wraps an object in a body."""
    many: str = ""
    """The key of a listing, if it is not `one` with an s."""
    version: str | None = None
    detailed: bool = False
    """Whole objects are listed under `detail`."""
    by_name: Callable[[str], Json] = lambda name: {"name": name}
    """The query whose results include the objects of that name."""
    own_first: bool = False
    """Of several objects with one name, the project's own is meant."""
    parents: tuple[str, ...] = ()

    @property
    def noun(self) -> str:
        return self.one.replace("_", " ")

    def within(self, *parents: str) -> Self:
        return replace(self, parents=parents)

    async def get(self, cloud: Cloud, object_id: str) -> Json:
        return self._unwrap(await self.of(cloud).get(*self._path, object_id, version=self.version))

    async def get_or_none(self, cloud: Cloud, object_id: str) -> Json | None:
        with suppress(NotFound):
            return await self.get(cloud, object_id)
        return None

    async def list(self, cloud: Cloud, **query: Any) -> list[Json]:
        path = (*self._path, "detail") if self.detailed else self._path
        return await self.of(cloud).list(
            *path, key=self.many or f"{self.one}s", version=self.version, **query
        )

    async def create(self, cloud: Cloud, body: Json) -> Json:
        made = await self.of(cloud).post(*self._path, body={self.one: body}, version=self.version)
        return self._unwrap(made)

    async def update(self, cloud: Cloud, object_id: str, body: Json) -> Json:
        changed = await self.of(cloud).put(
            *self._path, object_id, body={self.one: body}, version=self.version
        )
        return self._unwrap(changed)

    async def delete(self, cloud: Cloud, object_id: str, **query: Any) -> None:
        await self.of(cloud).delete(*self._path, object_id, version=self.version, **query)

    async def find(self, cloud: Cloud, name_or_id: str, **query: Any) -> Json:
        """An id comes before a name. `query` narrows the search by name."""
        if _UUID.fullmatch(name_or_id) and (found := await self.get_or_none(cloud, name_or_id)):
            return found
        listed = await self.list(cloud, **self.by_name(name_or_id), **query) if name_or_id else []
        matches = [item for item in listed if item["id"] == name_or_id]
        matches = matches or [item for item in listed if item.get("name") == name_or_id]
        if self.own_first:
            matches = [item for item in matches if item["project_id"] == cloud.login.project_id] or matches
        if not matches:
            raise NotFound(f"there is no {self.noun} {name_or_id!r}")
        if len(matches) > 1:
            ids = ", ".join(sorted(item["id"] for item in matches)[:5])
            raise PermanentError(f"more than one {self.noun} is named {name_or_id!r}; give an id: {ids}")
        return matches[0]

    async def id_of(self, cloud: Cloud, name_or_id: str, **query: Any) -> str:
        return str((await self.find(cloud, name_or_id, **query))["id"])

    @property
    def _path(self) -> tuple[str, ...]:
        parents = iter(self.parents)
        return tuple(next(parents) if step == "{}" else step for step in self.path.split("/"))

    def of(self, cloud: Cloud) -> Service:
        service: Service = getattr(cloud, self.service)
        return service

    def _unwrap(self, body: Json) -> Json:
        """Glance does not wrap its objects."""
        inner = body.get(self.one)
        return inner if isinstance(inner, dict) else body


NOVA = "2.52"
"""The microversion of Pike, which is the first that tags a server as it makes it."""

# Nova reads a name as a regular expression, in its database's dialect. A dot means the same in all.
SERVERS = Collection(
    "compute",
    "servers",
    "server",
    version=NOVA,
    detailed=True,
    by_name=lambda name: {"name": re.sub(r"[^A-Za-z0-9]", ".", name)},
)
FLAVORS = Collection("compute", "flavors", "flavor", detailed=True, by_name=lambda _: {"is_public": "None"})
SERVER_GROUPS = Collection("compute", "os-server-groups", "server_group", version=NOVA, by_name=lambda _: {})
# Glance reads whatever comes before a colon as an operator.
IMAGES = Collection("image", "images", "image", by_name=lambda name: {"name": f"eq:{name}"})
VOLUMES = Collection("volume", "volumes", "volume", detailed=True)
SNAPSHOTS = Collection("volume", "snapshots", "snapshot", detailed=True)
VOLUME_TYPES = Collection("volume", "types", "volume_type", by_name=lambda _: {"is_public": "None"})
NETWORKS = Collection("network", "networks", "network")
SUBNETS = Collection("network", "subnets", "subnet")
PORTS = Collection("network", "ports", "port")
SECURITY_GROUPS = Collection("network", "security-groups", "security_group", own_first=True)
FLOATING_IPS = Collection("network", "floatingips", "floatingip")
QOS_POLICIES = Collection("network", "qos/policies", "policy", "policies")
USERS = Collection("identity", "users", "user")
PROJECTS = Collection("identity", "projects", "project")
