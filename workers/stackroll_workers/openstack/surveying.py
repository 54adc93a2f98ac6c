"""Reads a cloud's landscape, as far as the credentials allow."""

import asyncio
from collections import defaultdict

from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.errors import Forbidden
from stackroll_workers.openstack.landscape import Aggregate, Landscape, Node, OfferedFlavor, Stock

_NOVA = "2.61"
"""The first to list a flavor with its extra specs. A hypervisor's id is then that of its provider."""
_PLACEMENT = "1.14"
"""The first with nested providers."""


async def survey(cloud: Cloud) -> Landscape:
    nova = cloud.compute
    flavors = await nova.list("flavors", "detail", key="flavors", version=_NOVA, is_public="None")
    landscape = Landscape([OfferedFlavor.model_validate(flavor) for flavor in flavors])
    try:
        hypervisors = await nova.list("os-hypervisors", "detail", key="hypervisors", version=_NOVA)
    except Forbidden:
        zones = await nova.list("os-availability-zone", key="availabilityZoneInfo")
        landscape.zones = [zone["zoneName"] for zone in zones if zone["zoneState"]["available"]]
        return landscape
    aggregates = await nova.list("os-aggregates", key="aggregates")
    landscape.aggregates = [Aggregate.model_validate(aggregate) for aggregate in aggregates]
    services = await nova.list("os-services", key="services", version=_NOVA, binary="nova-compute")
    zone_of = {service["host"]: service["zone"] for service in services}
    trees = defaultdict(list)
    for provider in await cloud.placement.list(
        "resource_providers", key="resource_providers", version=_PLACEMENT
    ):
        trees[provider["root_provider_uuid"]].append(provider)
    landscape.nodes = await asyncio.gather(
        *(_node(cloud, hypervisor, zone_of, trees.pop(hypervisor["id"], [])) for hypervisor in hypervisors)
    )
    landscape.other_providers = sorted(provider["name"] for tree in trees.values() for provider in tree)
    return landscape


async def _node(cloud: Cloud, hypervisor: Json, zone_of: dict[str, str], providers: list[Json]) -> Node:
    host = hypervisor["service"]["host"]
    in_service = (hypervisor["state"], hypervisor["status"]) == ("up", "enabled")
    node = Node(hypervisor["hypervisor_hostname"], host, zone_of.get(host), in_service)
    for provider in providers:
        found = {
            part: (
                await cloud.placement.get("resource_providers", provider["uuid"], part, version=_PLACEMENT)
            )[part]
            for part in ("traits", "inventories", "allocations")
        }
        node.traits += found["traits"]
        node.stocks += [(kind, Stock.model_validate(stock)) for kind, stock in found["inventories"].items()]
        node.allocations += [(consumer, held["resources"]) for consumer, held in found["allocations"].items()]
    return node
