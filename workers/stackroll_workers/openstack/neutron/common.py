"""What Neutron's types have in common: tags, `value_specs`, and the mark in the description."""

from collections.abc import Mapping, Set
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from stackroll_workers.openstack import fields
from stackroll_workers.openstack.base import CloudObject
from stackroll_workers.openstack.client import Cloud, Json
from stackroll_workers.openstack.collection import Collection
from stackroll_workers.openstack.fields import NotSent, Sent
from stackroll_workers.openstack.marks import InTags
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import Context, ForcesReplacement, P, PropertyModel

ROUTERS = Collection("network", "routers", "router")
SEGMENTS = Collection("network", "segments", "segment")
SUBNET_POOLS = Collection("network", "subnetpools", "subnetpool")

TAG = InTags("tags")

Description = Annotated[String, Field(max_length=206)]
"""Neutron takes 255 characters, and the mark needs the rest."""
Owner = Annotated[
    String | None,
    ForcesReplacement,
    Sent("project_id"),
    Field(description="The id of the project that owns it. Only an administrator can name another."),
]
Tags = Annotated[list[String] | None, NotSent, Field(description="Its tags.")]


class WithValueSpecs(PropertyModel):
    value_specs: Annotated[dict[str, Any], NotSent] = {}
    """Further attributes, which go to Neutron as they are."""

    @property
    def description(self) -> str | None:
        return self.value_specs.get("description")

    @model_validator(mode="after")
    def _keep_apart(self) -> Self:
        if clashing := sorted(self.value_specs.keys() & {"shared", "tenant_id", *type(self).model_fields}):
            raise ValueError(f"value_specs cannot have {clashing[0]!r}")
        return self


class NeutronObject(CloudObject[P]):
    when_unset: ClassVar[Mapping[str, Any]] = {}
    """Neutron's defaults, for the attributes that an empty value does not reset."""

    async def body(self, cloud: Cloud, ctx: Context, want: P, only: Set[str] | None = None) -> Json:
        specs = _value_specs(want) if only is None else {}
        return await super().body(cloud, ctx, want, only) | specs

    async def undoing(self, cloud: Cloud, have: P, want: P, found: Json) -> Json:
        """What resets the properties that the template no longer sets."""
        return {key: self.when_unset.get(key, empty) for key, empty in fields.cleared(have, want).items()}

    async def complete(self, cloud: Cloud, ctx: Context, want: P, found: Json) -> Json:
        if not _tags(want):
            return found
        await self._retag(cloud, want, found)
        return await self.read(cloud, want, found["id"])

    async def alter(
        self, cloud: Cloud, ctx: Context, have: P, want: P, found: Json, changed: Set[str]
    ) -> None:
        body = await self.undoing(cloud, have, want, found) | await self.body(cloud, ctx, want, changed)
        if "value_specs" in changed:
            body |= _respecified(_value_specs(have), _value_specs(want), self.unmarked(found))
        if body:
            body = self.marked(ctx, body) if self.mark.field in body else body
            await (await self.home(cloud, want)).update(cloud, found["id"], body)
        if "tags" in changed:
            await self._retag(cloud, want, found)

    async def differences(self, cloud: Cloud, properties: P, found: Json) -> Json:
        differing = await super().differences(cloud, properties, found)
        specs = _value_specs(properties)
        if not fields.agrees(specs, actual := {key: found.get(key, specs[key]) for key in specs}):
            differing["value_specs"] = actual
        if (tags := _tags(properties)) is not None and set(tags) != set(TAG.removed(found["tags"])):
            differing["tags"] = TAG.removed(found["tags"])
        return differing

    async def _retag(self, cloud: Cloud, want: P, found: Json) -> None:
        claims = set(found["tags"]).difference(TAG.removed(found["tags"]))
        tags = sorted(claims.union(_tags(want) or ()))
        await cloud.network.put(*self.collection.path.split("/"), found["id"], "tags", body={"tags": tags})


def holdings_of(**held: Any) -> set[str]:
    """Names each value that is given, also inside a list. One that a plan does not know is left out."""
    return {
        f"{kind} {item}"
        for kind, value in held.items()
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, str)
    }


def column(rows: Any, key: str) -> list[Any]:
    """One key of each map in a property's list, as far as a plan knows them."""
    return [row.get(key) for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def _tags(properties: PropertyModel) -> list[str] | None:
    return getattr(properties, "tags", None)


def _value_specs(properties: PropertyModel) -> Json:
    return getattr(properties, "value_specs", {})


def _respecified(old: Json, new: Json, found: Json) -> Json:
    """Only what differs, as Neutron refuses an attribute that cannot change even if it is the same.

    A map keeps the keys that others have put in it, as Nova does in a port's `binding:profile`.
    Null removes one.
    """
    body: Json = {}
    for key, value in new.items():
        actual, before = found.get(key, old.get(key)), old.get(key)
        if isinstance(value, dict) and isinstance(actual, dict):
            ours = before if isinstance(before, dict) else {}
            value = {name: item for name, item in actual.items() if name not in ours} | value
            value = {name: item for name, item in value.items() if item is not None}
        if value != actual:
            body[key] = value
    return body
