"""The nested templates of a definition, each with the values that its parent is known to give it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from stackroll.template.definition import Definition
from stackroll.template.document import TemplateError
from stackroll.template.scope import Scope, bind_parameters, child_path
from stackroll.template.template import Template
from stackroll.template.wanted import Undetermined, want
from stackroll_schemas.values import UNKNOWN, Value, is_unknown


class Use(NamedTuple):
    type: str
    template: Template
    given: dict[str, Value]
    inside: dict[str, "Use"]


class _NothingMade:
    def reference(self, path: str) -> Value:
        return UNKNOWN

    def attribute(self, path: str, keys: Sequence[Value]) -> Value:
        return UNKNOWN

    def pseudo_parameter(self, name: str, path: str) -> Value:
        return UNKNOWN


def nested_uses(definition: Definition) -> dict[str, Use]:
    """By resource name. The definition must have passed its checks, which bound its depth and size."""
    return _uses(definition, definition.template, definition.parameters, "")


def _uses(definition: Definition, template: Template, given: dict[str, Value], path: str) -> dict[str, Use]:
    defaults, uses = definition.environment.parameter_defaults, {}
    unset = {n: UNKNOWN for n, p in template.parameters.items() if p.default is None and n not in defaults}
    with suppress(TemplateError):
        scope = Scope(
            definition,
            template,
            bind_parameters(definition, template, unset | given, None),
            _NothingMade(),
            path,
        )
        for name in scope.graph.needs:
            resource, inner = template.resources[name], child_path(path, name)
            with suppress(TemplateError, Undetermined):
                if isinstance(
                    nested := definition.resolve(resource.type, inner, resource.place / "type"), Template
                ):
                    passed = want(resource, scope).properties
                    known = {key: value for key, value in passed.items() if not is_unknown(value)}
                    uses[name] = Use(resource.type, nested, known, _uses(definition, nested, passed, inner))
    return uses
