"""Finds out what a tree of templates takes: each nested one, with the values that its parent gives it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from stackroll.errors import Refused
from stackroll.service.access import Caller
from stackroll.service.engine import Engine
from stackroll.service.sources import define
from stackroll.template.check import check
from stackroll.template.definition import Definition
from stackroll.template.document import Problems, TemplateError
from stackroll.template.scope import Scope, bind_parameters, child_path
from stackroll.template.template import Template
from stackroll.template.wanted import Undetermined, want
from stackroll_schemas.sources import Source
from stackroll_schemas.values import UNKNOWN, Value, is_unknown

MAX_USES = 10_000


class Use(NamedTuple):
    type: str
    template: Template
    given: dict[str, Value]
    inside: dict[str, "Use"]


def top_parameters(definition: Definition, caller: Caller) -> dict[str, dict[str, Any]]:
    """A member sees hidden defaults, as in the template itself, since forms are filled in from these."""
    parameters, overridden = definition.describe_parameters(), definition.environment.parameter_defaults
    if caller.has("member"):
        for name, parameter in definition.template.parameters.items():
            if parameter.hidden and parameter.default is not None and name not in overridden:
                parameters[name]["Default"] = parameter.default
    return parameters


def survey(engine: Engine, source: Source) -> tuple[Definition, dict[str, Use]]:
    """The uses are by resource name. Raises Refused.

    People ask this to learn which values to supply, so as in Heat a nested parameter may lack its value,
    and a nested template need only be well formed.
    """
    definition = define(engine, source)
    walk = _Walk(definition)
    uses = walk.uses(definition.template, definition.parameters, "")
    definition.problems.refuse_on_errors()
    checked = define(engine, source)
    checked.environment.parameter_defaults |= dict.fromkeys(walk.unset, UNKNOWN)
    check(checked, values_required=False)
    errors = [found for found in checked.problems.diagnostics if found.severity == "error"]
    if outer := [e for e in errors if e.file not in walk.files or e.file == source.template_name]:
        raise Refused.because(outer)
    return definition, uses


class _Walk:
    """Also the world of its scopes, in which nothing has been made."""

    def __init__(self, definition: Definition) -> None:
        self.unset: set[str] = set()
        self.files: set[str] = set()
        self._definition, self._uses = definition, count(1)

    def uses(self, template: Template, given: dict[str, Value], path: str) -> dict[str, Use]:
        definition, uses = self._definition, {}
        lacking = definition.without_default(template)
        self.unset.update(lacking)
        declared = {name: value for name, value in given.items() if name in template.parameters}
        values = dict.fromkeys(lacking, UNKNOWN) | declared
        scope = Scope(
            definition, template, bind_parameters(definition, template, values, None, Problems()), self, path
        )
        for name, resource in template.resources.items():
            if name in template.components:
                continue
            inner = child_path(path, name)
            with suppress(TemplateError, Undetermined):  # The check reports them.
                if name not in scope.graph.needs and name not in scope.graph.undecided:
                    continue
                nested = None
                with definition.problems.collecting():
                    nested = definition.resolve(resource.type, inner, resource.place / "type")
                if isinstance(nested, Template):
                    self._admit(nested, inner)
                    passed = want(resource, scope).properties
                    known = {key: value for key, value in passed.items() if not is_unknown(value)}
                    uses[name] = Use(resource.type, nested, known, self.uses(nested, passed, inner))
        return uses

    def reference(self, path: str) -> Value:
        return UNKNOWN

    def attribute(self, path: str, keys: Sequence[Value]) -> Value:
        return UNKNOWN

    def pseudo_parameter(self, name: str, path: str) -> Value:
        return UNKNOWN

    def _admit(self, template: Template, path: str) -> None:
        if path.count("/") >= (limit := self._definition.limits.max_nesting):
            raise Refused(f"{template.document.name} nests deeper than the limit max_nesting ({limit})")
        if next(self._uses) > MAX_USES:
            raise Refused(f"show_nested describes at most {MAX_USES} nested templates")
        self.files.add(template.document.name)
