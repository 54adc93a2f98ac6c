"""What makes a type one that the placement stage finds a host for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from stackroll_schemas.inventory import Placement
from stackroll_schemas.values import Value
from stackroll_workers.resource_type import ForcesReplacement, PropertyModel, Text

PLACEMENT = "$placement"
"""The key under which the decision is kept among a resource's properties."""


@dataclass(frozen=True, slots=True)
class Wish:
    """What a server's properties ask of its host."""

    flavor: Value
    of_nova: bool = False
    zone: Value = None
    diskless: bool = False


@dataclass(frozen=True, slots=True)
class Whereabouts:
    """What Nova has said of a server. It tells the node only to an admin."""

    zone: str | None = None
    node: str | None = None


class Placeable(PropertyModel):
    placement: SkipJsonSchema[Placement | None] = Field(default=None, alias=PLACEMENT, exclude=True)
    """Set by the engine, never by a template."""

    @classmethod
    def wish(cls, properties: Mapping[str, Value]) -> Wish:
        """In a plan, any of the properties may be UNKNOWN."""
        return Wish(properties["flavor"])


class PlacedProperties(Placeable):
    """A type whose properties extend these is placed. It need only make its object on `placement.host`."""

    flavor: Annotated[Text, ForcesReplacement]
    """The name of one of the inventory's flavors."""


class ScheduledProperties(Placeable):
    """Of a server that is left to Nova's scheduler, unless a rule or a pin covers it."""

    @classmethod
    def wish(cls, properties: Mapping[str, Value]) -> Wish:
        zone = properties.get("availability_zone") or None
        return Wish(properties["flavor"], of_nova=True, zone=zone, diskless=not properties.get("image"))

    @classmethod
    def whereabouts(cls, attributes: Value) -> Whereabouts:
        match attributes:
            case {"show": {"OS-EXT-AZ:availability_zone": str(zone)} as shown}:
                node = shown.get("OS-EXT-SRV-ATTR:hypervisor_hostname")
                return Whereabouts(zone or None, node if isinstance(node, str) else None)
        return Whereabouts()


def without_placement(properties: dict[str, Any]) -> dict[str, Any]:
    """As a template gives them."""
    return {name: value for name, value in properties.items() if name != PLACEMENT}
