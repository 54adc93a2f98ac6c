"""Fleet::Server."""

from collections.abc import Mapping
from typing import Any

from stackroll_workers.placed import PLACEMENT, PlacedProperties
from stackroll_workers.resource_type import Computed
from stackroll_workers.software.model import Reachable


class Server(Reachable, Computed[PlacedProperties]):
    """A share of one of the inventory's hosts, which the placement stage chooses."""

    name = "Fleet::Server"
    Properties = PlacedProperties
    attributes = {
        "host": "The provider's name.",
        "address": "Where the provider is reached.",
        "topology": "Its domain at each level, as it was when the server was placed.",
    }

    @classmethod
    def reach(cls, properties: Mapping[str, Any]) -> Any:
        placement = properties.get(PLACEMENT)
        return placement.get("connect") if isinstance(placement, dict) else placement

    @classmethod
    def compute(cls, want: PlacedProperties) -> dict[str, Any]:
        assert want.placement
        return want.placement.model_dump(include=set(cls.attributes))
