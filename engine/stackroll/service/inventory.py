"""Loading and searching the inventory. Only admins see providers and tags."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError

from stackroll.aside import LARGE_SOURCE_BYTES, aside_if
from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll.placement.hosts import find
from stackroll.service.access import Caller
from stackroll.service.engine import Engine
from stackroll.template.document import Document, Problems
from stackroll.template.loader import load
from stackroll.template.shapes import as_map, distinct_errors, explain
from stackroll_schemas.inventory import (
    Flavor,
    FlavorView,
    Imported,
    ImportRequest,
    Inventory,
    InventoryFile,
    Provider,
    ProviderView,
)

_ENTRIES: dict[str, type[BaseModel]] = {"providers": Provider, "flavors": Flavor}


class InventoryDesk:
    def __init__(self, engine: Engine, caller: Caller) -> None:
        self._engine, self._caller = engine, caller
        self._stored, self._limits = engine.store.inventory, engine.settings.limits

    async def load(self, file: InventoryFile) -> dict[str, int]:
        """Replace the whole inventory."""
        self._caller.require("admin", "change the inventory")
        inventory = await aside_if(len(file.text) > LARGE_SOURCE_BYTES, parse_inventory, file, self._limits)
        await self._stored.replace(inventory)
        return {"providers": len(inventory.providers), "flavors": len(inventory.flavors)}

    async def import_cloud(self, request: ImportRequest) -> Imported:
        """Replace what the inventory has of Nova's."""
        from stackroll.service.inventory_import import import_cloud  # It brings the HTTP client with it.

        self._caller.require("admin", "change the inventory")
        return await import_cloud(self._engine, self._caller, request)

    async def show(self) -> dict[str, Any]:
        self._caller.require("admin", "read the inventory")
        return (await self._stored.market()).inventory.model_dump(exclude_defaults=True)

    async def find(self, resources: str = "", requires: str = "", prefers: str = "") -> list[ProviderView]:
        """Each is a list with commas: `VCPU=2,MEMORY_MB=512`, or tags. `!tag` in `requires` forbids it."""
        self._caller.require("admin", "search the providers")
        wanted, market = _wanted(resources, requires, prefers), await self._stored.market()
        return [
            {
                "name": host.name,
                "tags": sorted(host.tags),
                "topology": host.domains,
                "capacity": host.capacity,
                "used": market.usage.get(host.name, {}),
            }
            for host in find(market.hosts.values(), market.usage, wanted)
        ]

    async def flavors(self) -> list[FlavorView]:
        flavors = (await self._stored.market()).inventory.flavors
        listed = (name for name in sorted(flavors) if not flavors[name].is_private)
        return [FlavorView(name=name, description=flavors[name].description) for name in listed]


def parse_inventory(file: InventoryFile, limits: Limits) -> Inventory:
    document, problems = Document(file.name, file.text), Problems()
    with problems.collecting():
        data = as_map(load(document, limits, problems), document.root, "an inventory", problems)
        if not data and not problems.errors:
            problems.error(document.root, "the file is empty", "to empty the inventory, load 'providers: {}'")
        # In a template the last of two equal keys wins, as in Heat. Here that would lose a host.
        for repeated in problems.warnings:
            if "repeated" in repeated.message:
                problems.add(
                    repeated.model_copy(
                        update={"severity": "error", "message": repeated.message.partition(",")[0]}
                    )
                )
        try:
            inventory = Inventory.model_validate(data)
        except ValidationError as caught:
            for error in distinct_errors(caught):
                section, *rest = error["loc"]
                if (model := _ENTRIES.get(str(section))) and len(rest) > 1:
                    place, owner = document.root / section / rest[0], f"{model.__name__.lower()} {rest[0]!r}"
                    problems.record(explain(error | {"loc": tuple(rest[1:])}, model, place, "key", owner))
                else:
                    problems.record(explain(error, Inventory, document.root, "section", "an inventory"))
    if problems.errors:
        raise Refused.because([found for found in problems.diagnostics if found.severity == "error"])
    return inventory


def _wanted(resources: str, requires: str, prefers: str) -> Flavor:
    amounts = {}
    for item in _items(resources):
        # Placement writes VCPU:2. A class may have a colon in its name, so the last one counts.
        kind, _, amount = item.rpartition("=" if "=" in item else ":")
        if not kind or not (amount := amount.strip()).isascii() or not amount.isdecimal() or len(amount) > 12:
            raise Refused(f"{item!r:.80} is not a class and a whole number, as in VCPU=2")
        amounts[kind.strip()] = int(amount)
    tags = list(_items(requires))
    return Flavor.model_construct(
        resources=amounts,
        requires=[tag for tag in tags if not tag.startswith("!")],
        forbids=[tag[1:] for tag in tags if tag.startswith("!")],
        prefers=list(_items(prefers)),
    )


def _items(text: str) -> Iterable[str]:
    return filter(None, map(str.strip, text.split(",")))
