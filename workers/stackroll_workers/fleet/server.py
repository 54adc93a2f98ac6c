"""Fleet::Server."""

from typing import Any

from stackroll_workers.placed import PlacedProperties
from stackroll_workers.resource_type import Computed


class Server(Computed[PlacedProperties]):
    """A share of one of the inventory's hosts, which the placement stage chooses."""

    name = "Fleet::Server"
    Properties = PlacedProperties
    attributes = {
        "host": "The provider's name.",
        "address": "Where the provider is reached.",
        "topology": "Its domain at each level, as it was when the server was placed.",
    }

    @classmethod
    def compute(cls, want: PlacedProperties) -> dict[str, Any]:
        assert want.placement
        return want.placement.model_dump(include=set(cls.attributes))
