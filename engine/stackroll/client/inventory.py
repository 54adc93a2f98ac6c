"""The inventory, as an engine in this process or a server gives it."""

from typing import Any, Protocol

from stackroll.client.transport import Transport, encode
from stackroll_schemas.inventory import FlavorView, Imported, ImportRequest, InventoryFile, ProviderView


class InventoryBackend(Protocol):
    async def load(self, file: InventoryFile) -> dict[str, int]: ...

    async def import_cloud(self, request: ImportRequest) -> Imported: ...

    async def show(self) -> dict[str, Any]: ...

    async def find(
        self, resources: str = "", requires: str = "", prefers: str = ""
    ) -> list[ProviderView]: ...

    async def flavors(self) -> list[FlavorView]: ...


class RemoteInventory:
    def __init__(self, transport: Transport) -> None:
        self._query = transport.query

    async def load(self, file: InventoryFile) -> dict[str, int]:
        return await self._query(dict[str, int], "inventory", encode(file))

    async def import_cloud(self, request: ImportRequest) -> Imported:
        return await self._query(Imported, "inventory/import", encode(request))

    async def show(self) -> dict[str, Any]:
        return await self._query(dict[str, Any], "inventory")

    async def find(self, resources: str = "", requires: str = "", prefers: str = "") -> list[ProviderView]:
        wanted: dict[str, Any] = {"resources": resources, "requires": requires, "prefers": prefers}
        return await self._query(list[ProviderView], "resource_providers", **wanted)

    async def flavors(self) -> list[FlavorView]:
        return await self._query(list[FlavorView], "flavors")
