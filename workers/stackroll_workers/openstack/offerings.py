"""What flavors and volume types have in common: extra specs, and a list of the projects that may use them."""

from abc import abstractmethod
from collections.abc import Mapping, Set
from typing import Any, ClassVar

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.base import CloudObject
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import PROJECTS
from stackroll_workers.resource_type import Context, P


class Offering(CloudObject[P]):
    specs_property: ClassVar[str]
    specs_path: ClassVar[str]
    projects_property: ClassVar[str]
    access_path: ClassVar[str]
    can_have_twins = False

    @abstractmethod
    def access_action(self, verb: str, project_id: str) -> Json:
        """The body that adds or removes a project."""

    async def projects(self, cloud: Cloud, properties: P) -> set[str]:
        return {await PROJECTS.id_of(cloud, name) for name in getattr(properties, self.projects_property)}

    async def made_earlier(self, cloud: Cloud, ctx: Context, want: P) -> list[Json]:
        listed = await self.collection.list(cloud, is_public="None")
        return [found for found in listed if self.mark.is_on(found, ctx.key)]

    async def complete(self, cloud: Cloud, ctx: Context, want: P, found: Json) -> Json:
        await self._set_specs(cloud, want, found)
        await self._set_access(cloud, want, found)
        return await self.read(cloud, want, found["id"])

    async def alter(
        self, cloud: Cloud, ctx: Context, have: P, want: P, found: Json, changed: Set[str]
    ) -> None:
        await super().alter(cloud, ctx, have, want, found, changed)
        if self.specs_property in changed:
            await self._set_specs(cloud, want, found)
        if changed & {self.projects_property, "is_public"}:
            await self._set_access(cloud, want, found)

    async def differences(self, cloud: Cloud, properties: P, found: Json) -> Json:
        differing = await super().differences(cloud, properties, found)
        if not fields.agrees(self._specs(properties), found["extra_specs"]):
            differing[self.specs_property] = found["extra_specs"]
        if not dict(properties)["is_public"] and "is_public" not in differing:
            if (allowed := await self._allowed(cloud, found)) != await self.projects(cloud, properties):
                differing[self.projects_property] = sorted(allowed)
        return differing

    def _specs(self, properties: P) -> dict[str, str]:
        specs: Mapping[str, Any] = getattr(properties, self.specs_property)
        return {key: str(value) for key, value in specs.items()}

    async def _set_specs(self, cloud: Cloud, want: P, found: Json) -> None:
        service, path = self.collection.of(cloud), (self.collection.path, found["id"], self.specs_path)
        if specs := self._specs(want):
            await service.post(*path, body={"extra_specs": specs})
        for key in (found.get("extra_specs") or {}).keys() - specs.keys():
            await service.delete(*path, key)

    async def _allowed(self, cloud: Cloud, found: Json) -> set[str]:
        shown = await self.collection.of(cloud).get(self.collection.path, found["id"], self.access_path)
        (entries,) = shown.values()
        return {entry.get("project_id") or entry["tenant_id"] for entry in entries}

    async def _set_access(self, cloud: Cloud, want: P, found: Json) -> None:
        if dict(want)["is_public"]:
            return
        allowed, wanted = await self._allowed(cloud, found), await self.projects(cloud, want)
        for project_id in sorted(allowed ^ wanted):
            body = self.access_action("add" if project_id in wanted else "remove", project_id)
            await self.collection.of(cloud).post(self.collection.path, found["id"], "action", body=body)
