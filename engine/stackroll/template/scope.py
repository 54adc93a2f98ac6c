"""One use of a template: its parameters bound to values, in which expressions are evaluated."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from stackroll.errors import suggest
from stackroll.template.definition import Definition
from stackroll.template.document import Place, TemplateError, TemplateErrors
from stackroll.template.expressions import evaluate
from stackroll.template.graph import Graph, build_graph
from stackroll.template.template import Output, Template
from stackroll_schemas.values import UNKNOWN, Value


class World(Protocol):
    """The resources that expressions read, by their paths."""

    def reference(self, path: str) -> Value: ...

    def attribute(self, path: str, keys: Sequence[Value]) -> Value: ...

    def pseudo_parameter(self, name: str, path: str) -> Value: ...


PSEUDO_PARAMETERS = ("OS::stack_id", "OS::stack_name", "OS::project_id")


def child_path(parent: str, name: str) -> str:
    """The stack itself has the empty path."""
    return f"{parent}/{name}" if parent else name


class Scope:
    __slots__ = ("_conditions", "_graph", "definition", "facade", "parameters", "path", "template", "world")

    def __init__(
        self,
        definition: Definition,
        template: Template,
        parameters: dict[str, Value],
        world: World,
        path: str = "",
        facade: Mapping[str, Value] | None = None,
    ) -> None:
        self.definition, self.template, self.parameters = definition, template, parameters
        self.world, self.path, self.facade = world, path, facade
        self._conditions: dict[str, Value] | None = None
        self._graph = definition.graphs.get(template)

    @property
    def version(self) -> str:
        return self.template.version

    @property
    def graph(self) -> Graph:
        if self._graph is None:
            self._graph = build_graph(self)
            if self._graph.constant:
                self.definition.graphs[self.template] = self._graph
        return self._graph

    def parameter(self, name: str) -> Value:
        if name in self.parameters:
            return self.parameters[name]
        if name in PSEUDO_PARAMETERS:
            return self.world.pseudo_parameter(name, self.path)
        hint = suggest(name, self.parameters) or "declare it under 'parameters'"
        raise TemplateError(f"unknown parameter {name!r}", hint=hint)

    def condition(self, name: str, place: Place) -> Value:
        declared = self.template.conditions
        if name not in declared:
            raise TemplateError(f"unknown condition {name!r}", place, suggest(name, declared))
        known = self._conditions = self._conditions or {}
        if name not in known:
            known[name] = None
            try:
                known[name] = declared[name].evaluate(self)
            except TemplateError:
                del known[name]
                raise
        elif known[name] is None:
            raise TemplateError(f"the condition {name!r} is defined in a circle, by itself", place)
        return known[name]

    def reference(self, name: str) -> Value:
        return self.world.reference(child_path(self.path, name)) if self._exists(name) else self._absent(name)

    def attribute(self, name: str, keys: Sequence[Value]) -> Value:
        return (
            self.world.attribute(child_path(self.path, name), keys)
            if self._exists(name)
            else self._absent(name)
        )

    def output(self, output: Output) -> Value:
        holds = output.condition is None or output.condition.evaluate(self)
        return UNKNOWN if holds is UNKNOWN else evaluate(output.value, self) if holds else None

    def _exists(self, name: str) -> bool:
        return name in self.graph.needs

    def _absent(self, name: str) -> Value:
        if name not in self.template.resources:
            raise TemplateError(f"unknown resource {name!r}", hint=suggest(name, self.template.resources))
        return UNKNOWN if name in self.graph.undecided else None


def bind_parameters(
    definition: Definition, template: Template, given: Mapping[str, Any], place: Place | None
) -> dict[str, Value]:
    """Give each parameter its typed value. `place` is that of the properties of a nested template."""
    defaults, values, errors = definition.environment.parameter_defaults, {}, []

    def where(name: str) -> Place | None:
        if place:
            return place.key(name)
        return None if name in definition.source.parameters else definition.environment.places.get(name)

    for name, parameter in template.parameters.items():
        value = given[name] if name in given else defaults.get(name)
        if value is None and name not in given and (value := parameter.default) is None:
            message = f"parameter {name!r} of {template.document.name} has no value"
            errors.append(TemplateError(message, place or parameter.place, "give it one, or a default"))
            continue
        try:
            values[name] = parameter.accept(value)
        except TemplateError as error:
            errors.append(TemplateError(error.message, where(name) or parameter.place, error.hint))
    if len(given) > len(values) or not given.keys() <= values.keys():
        for name in sorted(given.keys() - template.parameters.keys()):
            message = f"{template.document.name} has no parameter {name!r}"
            errors.append(TemplateError(message, where(name), suggest(name, template.parameters)))
    if errors:
        raise TemplateErrors(errors)
    return values
