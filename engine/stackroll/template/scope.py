"""One use of a template: its parameters bound to values, in which expressions are evaluated."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

from stackroll.errors import suggest
from stackroll.template.definition import Definition, Implementation
from stackroll.template.document import Place, Problems, TemplateError, TemplateErrors
from stackroll.template.expressions import Exhausted, evaluate
from stackroll.template.graph import Graph, build_graph, disabled
from stackroll.template.parameters import PSEUDO_PARAMETERS, Parameter
from stackroll.template.shapes import kind_of
from stackroll.template.template import Output, ResourceDefinition, Template
from stackroll_schemas.values import UNKNOWN, Secret, Value, derive, is_unknown, marks, reveal


class World(Protocol):
    """The resources that expressions read, by their paths."""

    def reference(self, path: str) -> Value: ...

    def attribute(self, path: str, keys: Sequence[Value]) -> Value: ...

    def pseudo_parameter(self, name: str, path: str) -> Value: ...


def child_path(parent: str, name: str) -> str:
    """The stack itself has the empty path."""
    return f"{parent}/{name}" if parent else name


def lineage(path: str) -> Iterator[str]:
    """The path, and then each that it is inside."""
    while path:
        yield path
        path = path.rpartition("/")[0]


class Scope:
    __slots__ = (
        "_conditions",
        "_graph",
        "allowance",
        "definition",
        "facade",
        "items",
        "parameters",
        "path",
        "template",
        "world",
    )

    forgiving: ClassVar[bool] = False
    """Whether a function that fails is recorded as a problem and is UNKNOWN, so that others show too."""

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
        self.allowance = definition.limits.max_function_bytes
        self.items: Sequence[Value] | None = None
        """What `$1` and the rest stand for, inside a `map`."""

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

    def implementation(self, resource: ResourceDefinition) -> Implementation:
        return self.definition.resolve(resource.type, child_path(self.path, resource.name), resource.place)

    def spend(self, size: int) -> None:
        """Count work on the value that is being evaluated, before doing it."""
        self.allowance -= size
        if self.allowance < 0:
            limit = self.definition.limits.max_function_bytes
            raise Exhausted(f"this value takes more work than the limit max_function_bytes ({limit})")

    def recover(self, error: TemplateError) -> Value:
        """The value of a function that failed."""
        if not self.forgiving or isinstance(error, Exhausted):
            raise error from None
        self.definition.problems.record(error)
        return UNKNOWN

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
            except RecursionError:
                raise TemplateError("too many conditions are defined each by the next", place) from None
            finally:
                if known[name] is None:
                    del known[name]
        elif known[name] is None:
            raise TemplateError(f"the condition {name!r} is defined in a circle, by itself", place)
        return known[name]

    def reference(self, name: str) -> Value:
        if self._exists(name):
            return self.world.reference(child_path(self.path, name))
        # Heat lets an output do this, and fails only that output. For a resource, the graph refuses it.
        return UNKNOWN if self.forgiving and name in self.template.resources else self._absent(name)

    def attribute(self, name: str, keys: Sequence[Value]) -> Value:
        if self._exists(name):
            return self.world.attribute(child_path(self.path, name), keys)
        return self._absent(name)

    def output(self, output: Output) -> Value:
        holds = output.condition is None or evaluate(output.condition, self)
        return UNKNOWN if holds is UNKNOWN else evaluate(output.value, self) if holds else None

    def _exists(self, name: str) -> bool:
        return name in self.graph.needs

    def _absent(self, name: str) -> Value:
        if name not in self.template.resources:
            raise TemplateError(f"unknown resource {name!r}", hint=suggest(name, self.template.resources))
        if name not in self.graph.undecided:
            raise disabled(name, None)
        return UNKNOWN


def bind_parameters(
    definition: Definition,
    template: Template,
    given: Mapping[str, Any],
    place: Place | None,
    problems: Problems | None = None,
) -> dict[str, Value]:
    """Give each parameter its typed value. `place` is that of the properties of a nested template.

    With `problems`, a wrong value is recorded there and is UNKNOWN, and nothing is raised.
    """
    environment, values, errors = definition.environment, {}, []

    def where(name: str) -> Place | None:
        return source_of(definition, template, name, given, place)

    for name, parameter in template.parameters.items():
        value = given[name] if name in given else environment.parameter_defaults.get(name, parameter.default)
        try:
            if value is None and name not in given:
                message = f"parameter {name!r} of {template.document.name} has no value"
                how = "as a property" if place else f"as with -p {name}=VALUE"
                raise TemplateError(message, place or parameter.place, f"give it one, {how}, or a default")
            if place and name in given:
                value = _from_property(parameter, value)
            values[name] = parameter.accept(value, definition.confined)
        except TemplateError as error:
            values[name], error.place = UNKNOWN, error.place or where(name) or parameter.place
            errors.append(error)
    if not given.keys() <= values.keys():
        for name in sorted(given.keys() - values.keys()):
            message = f"{template.document.name} has no parameter {name!r}"
            errors.append(TemplateError(message, where(name), suggest(name, template.parameters)))
    if place and (errors or problems) and any(p.hidden for p in template.parameters.values()):
        for name in given:
            if name not in template.parameters or template.parameters[name].hidden:
                (place / name).conceal()
    if errors:
        if problems is None:
            raise TemplateErrors(errors)
        problems.record(TemplateErrors(errors))
    return values


def source_of(
    definition: Definition, template: Template, name: str, given: Mapping[str, Any], place: Place | None
) -> Place | None:
    """Where a parameter got its value, if that was in a file."""
    places = definition.environment.places
    if name not in given:
        return places.get(("parameter_defaults", name)) or template.parameters[name].place / "default"
    return place.key(name) if place else places.get(("parameters", name))


def refuse_immutable_changes(template: Template, old: Mapping[str, Value], new: Mapping[str, Value]) -> None:
    """`old` and `new` are bound values. One that is not known yet is checked when it is."""
    errors = [
        TemplateError(f"parameter {name!r} is immutable, and cannot change", parameter.place)
        for name, parameter in template.parameters.items()
        if parameter.immutable and name in old and not is_unknown([old[name], new[name]])
        if reveal(old[name]) != reveal(new[name])
    ]
    if errors:
        raise TemplateErrors(errors)


def _from_property(parameter: Parameter, value: Value) -> Value:
    """Heat reads a nested template's properties a little differently from a stack's own parameters."""
    plain = value.value if type(value) is Secret else value
    if parameter.type == "string" and isinstance(plain, dict | list):
        raise TemplateError(f"parameter {parameter.name!r} must be of type string; it is {kind_of(value)}")
    if parameter.type == "comma_delimited_list" and type(plain) is list and not is_unknown(plain):
        if plain and all(type(item) is dict for item in reveal(plain)):  # As Fn::MemberListToMap reads them.
            rows = enumerate(reveal(plain))
            members = [f".member.{index}.{key}={item}" for index, row in rows for key, item in row.items()]
            return derive(members, value) if marks(value) else members
    return value
