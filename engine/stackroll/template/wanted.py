"""A resource as its template wants it, with every expression evaluated."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stackroll.errors import suggest
from stackroll.template.document import Place, TemplateError
from stackroll.template.expressions import NULL, Expression, evaluate
from stackroll.template.shapes import kind_of
from stackroll.template.template import ResourceDefinition
from stackroll_schemas.values import UNKNOWN, Secret, Value, reveal

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

_DELETION_POLICIES = ("Delete", "Retain", "Snapshot")


class Undetermined(Exception):
    """In a plan or a check: too little is known to go into this resource."""


@dataclass(slots=True)
class Wanted:
    type: str
    """As the template names it, before the registry is asked."""
    place: Place
    properties: dict[str, Value]
    metadata: dict[str, Value] = field(default_factory=dict)
    update_policy: dict[str, Value] = field(default_factory=dict)
    deletion_policy: str = "Delete"
    external_id: Value = None

    @property
    def facade(self) -> dict[str, Value]:
        return {name: getattr(self, name) for name in ("metadata", "update_policy", "deletion_policy")}


def want(resource: ResourceDefinition, scope: Scope) -> Wanted:
    wanted = Wanted(resource.type, resource.place, _map(resource.properties, "properties", resource, scope))
    if resource.metadata is not NULL:
        wanted.metadata = _map(resource.metadata, "metadata", resource, scope)
    if resource.update_policy is not NULL:
        wanted.update_policy = _map(resource.update_policy, "update_policy", resource, scope)
    if resource.deletion_policy is not NULL:
        wanted.deletion_policy = _deletion_policy(resource, scope)
    if resource.external_id is not NULL:
        wanted.external_id = _external_id(evaluate(resource.external_id, scope), resource)
    return wanted


def refuse_external(wanted: Wanted) -> None:
    """For a nested template or a group, whose contents would otherwise be made a second time."""
    if wanted.external_id is not None:
        message = f"{wanted.type} has resources inside it, so it cannot have an external_id"
        raise TemplateError(message, wanted.place / "external_id", "give one to each of those")


def entries(value: Value, what: str, place: Place) -> dict[str, Value]:
    """A value that must be a map. If all of it is secret, each entry is."""
    if type(value) is dict:
        return value
    if value is UNKNOWN:
        raise Undetermined
    if type(value) is Secret:
        return {key: value.part(item) for key, item in entries(value.value, what, place).items()}
    if value is None or value == "":
        return {}
    raise TemplateError(f"{what} must be a map, not {kind_of(value)}", place)


def _map(expression: Expression, key: str, resource: ResourceDefinition, scope: Scope) -> dict[str, Value]:
    value = evaluate(expression, scope)
    return (
        value if type(value) is dict else entries(value, f"{key} of {resource.name!r}", resource.place / key)
    )


def _external_id(value: Value, resource: ResourceDefinition) -> Value:
    if type(value) is Secret:
        return value.value and value.part(_external_id(value.value, resource))
    if isinstance(value, dict | list):
        raise TemplateError(f"external_id must be text, not {kind_of(value)}", resource.place / "external_id")
    return value if value is None or value is UNKNOWN else str(value)


def _deletion_policy(resource: ResourceDefinition, scope: Scope) -> str:
    given = evaluate(resource.deletion_policy, scope)
    policy: Any = reveal(given)
    place = resource.place / "deletion_policy"
    if policy is None or policy is UNKNOWN:
        return "Delete"
    name = policy.capitalize() if isinstance(policy, str) and scope.version >= "2016-10-14" else policy
    if name not in _DELETION_POLICIES:
        raise TemplateError(f"unknown deletion_policy {given!r}", place, suggest(given, _DELETION_POLICIES))
    if name == "Snapshot":
        raise TemplateError(f"{resource.type} does not support the deletion_policy Snapshot", place)
    return str(name)
