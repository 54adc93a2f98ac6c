"""Which resources name which objects.

Two can name one object, as when a file's resource is renamed. Only the last of them deletes it.
"""

from collections.abc import Collection

from stackroll.converge.state import Resource
from stackroll_schemas.values import reveal
from stackroll_workers.guests.wait_conditions import Handle
from stackroll_workers.heat.configs import Config
from stackroll_workers.resource_type import Catalog
from stackroll_workers.software.model import Reachable


class Objects:
    def __init__(self, catalog: Catalog, resources: Collection[Resource]) -> None:
        """`resources` is a live view of the stack's."""
        self._catalog, self._resources = catalog, resources
        self._by_id: dict[str, Resource] | None = None  # Only a stack that asks pays for it.
        self._owners: dict[tuple[str, str], list[Resource]] = {}
        for resource in resources:
            self.add(resource)

    def find(self, physical_id: str) -> Resource | None:
        """The stack's own server, config or handle with this id."""
        if self._by_id is None:
            self._by_id = {reveal(row.physical_id): row for row in self._resources if self._is_sought(row)}
        return self._by_id.get(physical_id)

    def add(self, resource: Resource) -> list[Resource]:
        """Gives all the resources that name its object."""
        if self._by_id is not None and self._is_sought(resource):
            self._by_id[reveal(resource.physical_id)] = resource
        if (key := self._object(resource)) is None:
            return []
        self._owners.setdefault(key, []).append(resource)
        return self._owners[key]

    def remove(self, resource: Resource) -> None:
        if (
            self._by_id
            and self._is_sought(resource)
            and self._by_id.get(reveal(resource.physical_id)) is resource
        ):
            del self._by_id[reveal(resource.physical_id)]
        if key := self._object(resource):
            self._owners[key].remove(resource)
            if not self._owners[key]:
                del self._owners[key]

    def is_shared(self, resource: Resource) -> bool:
        return (key := self._object(resource)) is not None and len(self._owners[key]) > 1

    def _is_sought(self, resource: Resource) -> bool:
        kind = self._catalog.get(resource.type) if type(reveal(resource.physical_id)) is str else None
        return kind is not None and not resource.external and issubclass(kind, Reachable | Config | Handle)

    def _object(self, resource: Resource) -> tuple[str, str] | None:
        in_the_world = getattr(self._catalog.get(resource.type), "claimed", False)
        physical_id = reveal(resource.physical_id) if in_the_world else None
        return (resource.type, physical_id) if isinstance(physical_id, str) else None
