"""What makes a type one that the placement stage finds a host for."""

from typing import Annotated

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from stackroll_schemas.inventory import Placement
from stackroll_workers.resource_type import ForcesReplacement, PropertyModel, Text

PLACEMENT = "$placement"
"""The key under which the decision is kept among a resource's properties."""


class PlacedProperties(PropertyModel):
    """A type whose properties extend these is placed. It need only make its object on `placement.host`."""

    flavor: Annotated[Text, ForcesReplacement]
    """The name of one of the inventory's flavors."""
    placement: SkipJsonSchema[Placement | None] = Field(default=None, alias=PLACEMENT, exclude=True)
    """Set by the engine, never by a template."""
