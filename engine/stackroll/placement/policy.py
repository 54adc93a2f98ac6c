"""A placement policy, as a template writes it."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stackroll_workers.property_types import one_or_more
from stackroll_workers.resource_type import PropertyModel, Text


class Pack(PropertyModel):
    by: Text
    """A level of the inventory's topology, or `host`."""
    soft: bool = False


class Spread(Pack):
    max_per: int = Field(default=1, ge=1)


class PlacementPolicy(PropertyModel):
    type: Literal["placement"]
    targets: Annotated[list[Text], Field(min_length=1), BeforeValidator(one_or_more)]
    """It covers every server in or under these resources."""
    spread: Spread | None = None
    pack: Pack | None = None
    soft: bool = False
    """Makes both a preference."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.spread and not self.pack:
            raise ValueError("it needs 'spread' or 'pack'")
        return self
