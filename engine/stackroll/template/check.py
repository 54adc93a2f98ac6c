"""Finds every problem of a definition that shows before anything runs.

Each expression is evaluated with the attributes of resources unknown. A group is checked through
one member, so the cost follows the templates and not the stack.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from stackroll.errors import suggest
from stackroll.template.definition import Definition, Implementation
from stackroll.template.document import Place, TemplateError
from stackroll.template.graph import Graph
from stackroll.template.groups import GroupType, refuse_oversize
from stackroll.template.inline import read_inline
from stackroll.template.policies import DeclaredPolicy, declared_policies
from stackroll.template.properties import normalise
from stackroll.template.scope import Scope, bind_parameters, child_path
from stackroll.template.template import Template
from stackroll.template.wanted import Undetermined, Wanted, want
from stackroll_schemas.values import UNKNOWN, Value
from stackroll_workers.heat.inline_stack import InlineStack
from stackroll_workers.resource_type import ResourceType


@dataclass(slots=True)
class Findings:
    """What a definition needs of the engine that runs it."""

    types: dict[str, Place] = field(default_factory=dict)
    policies: list[DeclaredPolicy] = field(default_factory=list)


def check(definition: Definition, *, values_required: bool = True) -> Findings:
    """Adds to `definition.problems`. Without `values_required`, a parameter may lack its value."""
    checker = _Checker(definition)
    given = definition.parameters
    if not values_required:
        defaults = definition.environment.parameter_defaults
        declared = definition.template.parameters.items()
        given = {n: UNKNOWN for n, p in declared if p.default is None and defaults.get(n) is None} | given
    checker.check_template(definition.template, given, "", None, 1)
    checker.check_targets()
    return checker.findings


class _Checker:
    def __init__(self, definition: Definition) -> None:
        self.findings = Findings()
        self._definition, self._problems = definition, definition.problems
        self._implementations: dict[str, Implementation] = {}
        self._unexplored: set[str] = set()
        self._sizes: dict[str, int | None] = {}
        self._resources = 0

    def check_template(
        self, template: Template, given: dict[str, Any], path: str, owner: Wanted | None, copies: int
    ) -> None:
        parameters = dict.fromkeys(template.parameters, UNKNOWN)
        with self._problems.collecting():
            parameters = bind_parameters(
                self._definition, template, given, owner.place / "properties" if owner else None
            )
        scope = _CheckedScope(
            self._definition, template, parameters, self, path, owner.facade if owner else None
        )
        for name, condition in template.conditions.items():
            with self._problems.collecting():
                scope.condition(name, condition.place)
        names = scope.settle_graph()
        for name in template.resources.keys() - set(names):
            self._unexplored.add(child_path(path, name))
        paths = {name: child_path(path, name) for name in names}
        for name, inner in paths.items():  # All types first, since any resource may read any other.
            self._resolve(template.resources[name].type, inner, template.resources[name].place)
        for name, inner in paths.items():
            try:
                if inner in self._implementations:
                    self._check_resource(want(template.resources[name], scope), inner, copies)
            except TemplateError as error:
                self._problems.record(error, template.resources[name].place)
                self._unexplored.add(inner)
            except Undetermined:
                self._unexplored.add(inner)
        for output in template.outputs.values():
            with self._problems.collecting(output.place):
                scope.output(output)
        with self._problems.collecting(), suppress(Undetermined):
            for declared in declared_policies(scope):
                self.findings.policies.append(declared)

    def check_targets(self) -> None:
        claimed: dict[str, str] = {}
        for declared in self.findings.policies:
            for index, target in enumerate(declared.settings["targets"]):
                place = declared.place / "targets" / index
                if target not in self._implementations and not any(
                    _within(target, p) for p in self._unexplored
                ):
                    message = f"policy {declared.name!r} targets the unknown resource {target!r}"
                    self._problems.error(place, message, suggest(target, self._implementations))
                for other, policy in claimed.items():
                    if _within(target, other) or _within(other, target):
                        message = f"{target!r} overlaps {other!r}, a target of policy {policy!r}"
                        self._problems.error(place, message, "a resource can be in one pool only")
                claimed[target] = declared.name
            self._check_floor(declared)

    def _check_floor(self, declared: DeclaredPolicy) -> None:
        targets, floor = declared.settings["targets"], declared.policy.min_in_service
        sizes = [self._sizes.get(target) for target in targets]
        if isinstance(floor, int) and None not in sizes and floor > (size := sum(filter(None, sizes))):
            message = f"policy {declared.name!r} has min_in_service {floor}, but its pool has {size} members"
            self._problems.error(declared.place / "min_in_service", message)

    def _resolve(self, name: str, path: str, place: Place) -> bool:
        try:
            self._implementations[path] = self._definition.resolve(name, path, place / "type")
        except TemplateError as error:
            self._problems.record(error)
            self._unexplored.add(path)
        return path in self._implementations

    def _check_resource(self, wanted: Wanted, path: str, copies: int) -> None:
        limits, implementation = self._definition.limits, self._implementations[path]
        self._resources += copies
        self._sizes[path] = 1
        if self._resources > limits.max_resources:
            with self._problems.collecting():
                refuse_oversize(self._resources, limits.max_resources, wanted.place)
            self._problems.refuse_on_errors()
        if implementation is InlineStack:
            implementation, wanted = read_inline(self._definition, wanted, repr(path))
        if not isinstance(implementation, Template) and issubclass(implementation, ResourceType):
            self.findings.types.setdefault(implementation.name, wanted.place)
            if wanted.external_id is None:
                normalise(
                    implementation.Properties, wanted.properties, wanted.place / "properties", repr(path)
                )
        elif path.count("/") >= limits.max_nesting:
            message = f"templates and groups nest deeper than the limit max_nesting ({limits.max_nesting})"
            self._problems.error(wanted.place, message, "does a template include itself?")
            self._problems.refuse_on_errors()
        elif isinstance(implementation, Template):
            self.check_template(implementation, wanted.properties, path, wanted, copies)
        else:
            self._check_group(implementation, wanted, path, copies)

    def _check_group(self, kind: type[GroupType[Any]], wanted: Wanted, path: str, copies: int) -> None:
        self._sizes[path] = None
        group = kind.read(wanted, repr(path))
        self._sizes[path] = group.size
        size = group.size if group.size is not None else max(1, (group.bounds or (1,))[0])
        names = range(len(group.member_types)) if group.member_types is not None else range(1)
        for name in map(str, names):
            member, member_path = group.wanted(name), child_path(path, name)
            if self._resolve(member.type, member_path, member.place) and size:
                self._check_resource(member, member_path, copies * (size // len(names)))

    def reference(self, path: str) -> Value:
        return UNKNOWN

    def pseudo_parameter(self, name: str, path: str) -> Value:
        return UNKNOWN

    def attribute(self, path: str, keys: Sequence[Value]) -> Value:
        implementation = self._implementations.get(path)
        if not keys or implementation is None or keys[0] == "show":
            return UNKNOWN
        if isinstance(implementation, Template):
            known: Any = None if str(keys[0]).startswith("resource.") else implementation.outputs
        else:
            known = implementation.attributes if issubclass(implementation, ResourceType) else None
        if known is not None and not (isinstance(keys[0], str) and keys[0] in known):
            raise TemplateError(f"{path!r} has no attribute {keys[0]!r}", hint=suggest(keys[0], known))
        return UNKNOWN


class _CheckedScope(Scope):
    __slots__ = ()

    def settle_graph(self) -> list[str]:
        """The resources to check. If the graph has problems, its other resources are still checked."""
        try:
            return list(self.graph.needs)
        except TemplateError as error:
            self.definition.problems.record(error)
            reported = {
                part.place.path[1] for part in error.each() if part.place and len(part.place.path) > 1
            }
            plain = [name for name, resource in self.template.resources.items() if resource.condition is None]
            self._graph = Graph(undecided=set(self.template.resources), needs={name: [] for name in plain})
            return [name for name in plain if name not in reported]


def _within(path: str, ancestor: str) -> bool:
    return path == ancestor or path.startswith(f"{ancestor}/")
