"""When drift may be repaired. The repair itself is a walk like any other, toward the same revision."""

from stackroll.converge.decide import Decision, decide, repair, wipes
from stackroll.converge.stack import Stack
from stackroll.converge.state import Header, Resource
from stackroll.errors import name_some
from stackroll_schemas.values import Value, reveal
from stackroll_workers.resource_type import Catalog


def hindrance(header: Header) -> str | None:
    """Converging again would also retry an update that failed, or go on with one that is held."""
    last = header.unfinished
    if header.completed[-1:] == [header.revision] and (last is None or last.repairs):
        return None
    return "its last update has not completed; finish that or roll it back first"


def in_need(stack: Stack) -> list[Resource]:
    return [r for r in stack.current.values() if r.kind == "leaf" and (r.drifted or r.broken)]


def at_risk(catalog: Catalog, resources: list[Resource]) -> list[str]:
    """The paths of those that cannot be mended without losing data."""

    def mending(resource: Resource) -> Decision:
        kind, properties = catalog[resource.type], resource.properties
        if resource.finding and not resource.broken:
            return repair(kind, resource, resource.finding, properties)
        return decide(kind, resource, properties, resource.metadata, ())

    known = (resource for resource in resources if resource.type in catalog)
    return [r.path for r in known if loses_data(catalog, r, mending(r), r.properties)]


def loses_data(
    catalog: Catalog, resource: Resource, decision: Decision, properties: dict[str, Value]
) -> bool:
    """A server whose image has drifted was rebuilt by someone, perhaps from a backup."""
    if decision.action == "update":
        return wipes(catalog[resource.type], properties, decision.changed)
    replaces = decision.action in ("replace", "restore")
    return replaces and (is_stateful(catalog, resource) or _keeps_its_disk(catalog, resource))


def _keeps_its_disk(catalog: Catalog, resource: Resource) -> bool:
    """A server that a check has found amiss, even in ERROR, may yet be rescued with all that it has."""
    is_there = resource.finding is not None and resource.finding.kind in ("broken", "changed")
    return is_there and wipes(catalog[resource.type], resource.properties, resource.properties.keys())


def is_stateful(catalog: Catalog, resource: Resource) -> bool:
    kind = catalog.get(resource.type)
    return bool(kind and resource.established and kind.is_stateful(reveal(resource.properties)))


def consent_needed(paths: list[str]) -> str:
    return (
        f"repairing would wipe a disk or replace what is stateful: {name_some(paths)}; "
        "that needs consent (check --repair --yes, or allow_destroy)"
    )
