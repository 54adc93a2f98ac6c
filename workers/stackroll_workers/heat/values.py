"""Types that only hold a value, or nothing."""

from collections.abc import Mapping, Set
from functools import cache
from typing import Any, Literal, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError, model_validator

from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import Change, Computed, PropertyModel

_ACCEPTS: dict[str, Any] = {
    "string": String,
    "number": float,
    "boolean": Boolean,
    "json": dict[str, Any],
    "comma_delimited_list": list[Any],
}


@cache
def _checker(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(_ACCEPTS[kind])


class ValueProperties(PropertyModel):
    value: Any
    """What the attribute `value` gives."""
    type: Literal["string", "number", "comma_delimited_list", "json", "boolean"] | None = None
    """The value is checked against this type, and not converted."""

    @model_validator(mode="after")
    def _has_its_type(self) -> Self:
        if self.type and self.value is not None:
            try:
                _checker(self.type).validate_python(self.value)
            except ValidationError:
                raise ValueError(f"value {self.value!r} is not of type {self.type}") from None
        return self


class ValueResource(Computed[ValueProperties]):
    """Gives a name to a value, so that it is worked out once and used in many places."""

    name = "OS::Heat::Value"
    Properties = ValueProperties
    attributes = {"value": "The value."}

    @classmethod
    def compute(cls, want: ValueProperties) -> dict[str, Any]:
        return {"value": want.value}

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        return {"value": properties["value"]}


class AnyProperties(PropertyModel):
    model_config = ConfigDict(extra="allow")


class NoneResource(Computed[AnyProperties]):
    """Stands in for any type: it takes every property, does nothing, and all its attributes are null."""

    name = "OS::Heat::None"
    Properties = AnyProperties
    attributes = None
    placeholder = True

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        return Change.RECORD

    @classmethod
    def compute(cls, want: AnyProperties) -> dict[str, Any]:
        return {}
