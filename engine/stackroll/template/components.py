"""Software, and where it runs: what the sections `components` and `hosting` ask for.

A component is compiled as a resource, so references, conditions and cycles need nothing of their own.
It reads like a group, whose members are its instances.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stackroll.errors import suggest
from stackroll.template.document import Place, TemplateError
from stackroll.template.expressions import Expression, evaluate
from stackroll.template.functions.references import Reference
from stackroll.template.properties import normalise
from stackroll.template.shapes import kind_of
from stackroll.template.template import ResourceDefinition
from stackroll.template.wanted import Undetermined, entries
from stackroll_schemas.values import UNKNOWN, Value, is_unknown, marks
from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import PropertyModel
from stackroll_workers.software.model import Software

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

COMPONENT_ATTRIBUTES = ("refs", "refs_map", "attributes")
"""A component's own. Any other name is passed on to its instances."""
SERVER = "server"
"""The attribute of an instance that has those of its server."""


class _Stated(PropertyModel):
    servers: list[String] | String
    once: Boolean = False


@dataclass(slots=True)
class Hosting:
    servers: list[str]
    """Resources of the component's own template: servers, groups, and templates with a server inside."""
    once: bool
    place: Place
    after: tuple[str, ...] = ()
    """What the component itself refers to or depends on. Of a server it otherwise needs only its own."""

    @property
    def stated(self) -> dict[str, Value]:
        return {"servers": self.servers, "once": self.once}


def declared_hosting(scope: Scope) -> dict[str, tuple[Expression, Place]]:
    """An environment's entry replaces the top template's for that component."""
    section = scope.template.document.root / "hosting"
    declared = {name: (expression, section / name) for name, expression in scope.template.hosting.items()}
    return declared if scope.path else declared | scope.definition.environment.hosting


def read_hosting(name: str, expression: Expression, place: Place, scope: Scope) -> Hosting | None:
    """None if the entry is null. Raises Undetermined while a parameter that it reads has no value."""
    template, owner = scope.template, f"the hosting of {name!r}"
    if any(isinstance(part, Reference) for part in expression.walk(scope)):
        raise TemplateError(f"{owner} cannot come from a resource", place, "write the resource's name")
    given = evaluate(expression, scope)
    if given is None:
        return None
    if is_unknown(given):
        raise Undetermined
    if marks(given):
        raise TemplateError(f"{owner} cannot come from a secret", place)
    if not isinstance(given, str | list | dict):
        raise TemplateError(f"{owner} must be a name, a list of names or a map, not {kind_of(given)}", place)
    stated = normalise(_Stated, given if type(given) is dict else {"servers": given}, place, owner, "setting")
    servers = stated["servers"] if type(stated["servers"]) is list else [stated["servers"]]
    for server in servers:
        if server not in template.resources or server in template.components:
            hint = suggest(server, template.resources.keys() - template.components)
            if "/" in server:
                hint = "name a resource of the template that has the component"
            raise TemplateError(f"{name!r} is hosted on the unknown server {server!r}", place, hint)
    return Hosting(list(dict.fromkeys(servers)), stated["once"], place)


def read_software(component: ResourceDefinition, scope: Scope) -> dict[str, Value]:
    """What each instance runs. The inputs are set apart, so the rest is checked while they are not known."""
    place, owner = component.place, f"component {component.name!r}"
    given = entries(evaluate(component.properties, scope), owner, place)
    inputs: Value = given.get("inputs")
    if inputs is not UNKNOWN:
        inputs = entries(inputs, f"inputs of {component.name!r}", place / "inputs")
    names = dict.fromkeys(inputs) if type(inputs) is dict else {}
    return normalise(Software, given | {"inputs": names}, place, owner, "key") | {"inputs": inputs}


def instance_name(host: str, member: str | None = None) -> str:
    """Not joined by a dot, which would end the name in `resource.NAME.ATTRIBUTE`."""
    return host if member is None else f"{host}-{member}"
