"""Brings the inventory up to date with an OpenStack cloud."""

import asyncio

from stackroll.converge.placements import placement_of
from stackroll.errors import Refused
from stackroll.placement.translation import merge, translate
from stackroll.service.access import Caller
from stackroll.service.authorities import require_login
from stackroll.service.cloud_errors import asking_the_cloud
from stackroll.service.engine import Engine
from stackroll_schemas.inventory import HOST_LEVEL, Cloud, Imported, ImportRequest, Inventory
from stackroll_schemas.values import reveal
from stackroll_workers.openstack.client import cloud_of
from stackroll_workers.openstack.surveying import survey


async def import_cloud(engine: Engine, caller: Caller, request: ImportRequest) -> Imported:
    if HOST_LEVEL in request.levels:
        raise Refused(f"the level {HOST_LEVEL!r} is built in, and is the provider's own name")
    login = await require_login(engine, caller, "an import")
    with asking_the_cloud():
        async with cloud_of(login) as cloud:
            landscape = await survey(cloud)
    imported, notes = await asyncio.to_thread(
        translate, landscape, request.levels, await _our_servers(engine)
    )
    imported.cloud = Cloud(id=login.authority.cloud or None, region=login.authority.region)
    market = await engine.store.inventory.market()
    occupied = {name for name, used in market.usage.items() if any(used.values())}
    _refuse_loss(market.inventory, imported, occupied)
    merged, kept = merge(market.inventory, imported, occupied)
    if not request.dry_run:
        await engine.store.inventory.replace(merged)
    return Imported(providers=len(imported.providers), flavors=len(imported.flavors), notes=notes + kept)


async def _our_servers(engine: Engine) -> set[str]:
    store = engine.store
    return {
        reveal(resource.physical_id)
        for stack_id in await store.inventory.claimants()
        for resource in await store.queries.resources(stack_id)
        if placement_of(resource)
    }


def _refuse_loss(old: Inventory, imported: Inventory, occupied: set[str]) -> None:
    """Either would come of having the wrong credentials at hand."""
    theirs = {name: provider.nova for name, provider in old.providers.items() if provider.nova}
    is_elsewhere = old.cloud.id and (old.cloud.id, old.cloud.region) != (
        imported.cloud.id,
        imported.cloud.region,
    )
    if is_elsewhere and not occupied.isdisjoint(theirs):
        raise Refused("the inventory is of another cloud or region, where stacks have servers", "conflict")
    reads_hosts = any(provider.nova and provider.nova.host for provider in imported.providers.values())
    if not (is_elsewhere or reads_hosts) and any(nova.host for nova in theirs.values()):
        raise Refused("the inventory has Nova's hosts, and these credentials show none", "forbidden")
