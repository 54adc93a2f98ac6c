"""Which resources name which objects.

Two can name one object, as when a file's resource is renamed. Only the last of them deletes it.
"""

from collections.abc import Iterable

from stackroll.converge.state import Resource
from stackroll_schemas.values import reveal
from stackroll_workers.resource_type import Catalog


class Objects:
    def __init__(self, catalog: Catalog, resources: Iterable[Resource]) -> None:
        self._catalog = catalog
        self._owners: dict[tuple[str, str], list[Resource]] = {}
        for resource in resources:
            self.add(resource)

    def add(self, resource: Resource) -> list[Resource]:
        """Gives all the resources that name its object."""
        if (key := self._object(resource)) is None:
            return []
        self._owners.setdefault(key, []).append(resource)
        return self._owners[key]

    def remove(self, resource: Resource) -> None:
        if key := self._object(resource):
            self._owners[key].remove(resource)
            if not self._owners[key]:
                del self._owners[key]

    def is_shared(self, resource: Resource) -> bool:
        return (key := self._object(resource)) is not None and len(self._owners[key]) > 1

    def _object(self, resource: Resource) -> tuple[str, str] | None:
        in_the_world = getattr(self._catalog.get(resource.type), "claimed", False)
        physical_id = reveal(resource.physical_id) if in_the_world else None
        return (resource.type, physical_id) if isinstance(physical_id, str) else None
