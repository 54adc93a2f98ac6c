"""Routes for the inventory. There is one for the whole engine, whichever project the path names."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import ValidationError

from stackroll.api.common import answer, read_object
from stackroll.api.native.common import NativeSession, json_body, native_router
from stackroll.errors import Refused
from stackroll_schemas.inventory import (
    FlavorView,
    Imported,
    ImportRequest,
    Inventory,
    InventoryFile,
    ProviderView,
)

router = native_router("inventory")

Listed = Annotated[list[str], Query(default_factory=list, description="Separated by commas, or repeated.")]


@router.post("/inventory", response_model=dict[str, int], openapi_extra=json_body(InventoryFile))
async def load_inventory(session: NativeSession, request: Request) -> Response:
    """Replaces the whole inventory. For admins."""
    try:
        file = InventoryFile.model_validate(await read_object(request))
    except ValidationError:
        raise Refused("the body must have the inventory file's `text`, and may have its `name`") from None
    return answer(await session.inventory.load(file))


@router.post("/inventory/import", response_model=Imported, openapi_extra=json_body(ImportRequest))
async def import_inventory(session: NativeSession, request: Request) -> Response:
    """Reads hosts and flavors from OpenStack, with the caller's credentials. For admins."""
    try:
        asked = ImportRequest.model_validate(await read_object(request))
    except ValidationError:
        raise Refused("the body may have `levels`, a list of names, and `dry_run`") from None
    return answer(await session.inventory.import_cloud(asked))


@router.get("/inventory", response_model=Inventory)
async def show_inventory(session: NativeSession) -> Response:
    """For admins."""
    return answer(await session.inventory.show())


@router.get("/resource_providers", response_model=list[ProviderView])
async def find_providers(
    session: NativeSession, resources: Listed, requires: Listed, prefers: Listed
) -> Response:
    """Those with room and every required tag, best first. `!tag` in `requires` forbids it. For admins."""
    return answer(await session.inventory.find(*map(",".join, (resources, requires, prefers))))


@router.get("/flavors", response_model=list[FlavorView])
async def list_flavors(session: NativeSession) -> Response:
    return answer(await session.inventory.flavors())
