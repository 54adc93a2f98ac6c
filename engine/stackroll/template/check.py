"""Finds every problem of a definition that shows before anything runs.

Each expression is evaluated with the attributes of resources unknown. A group is checked through
one member, so the cost follows the templates and not the stack.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any, TypeGuard

from stackroll.errors import suggest
from stackroll.template.check_components import ComponentChecker
from stackroll.template.check_policies import Explored, PolicyChecker
from stackroll.template.cloud_names import CloudName, cloud_names
from stackroll.template.definition import Definition, Implementation
from stackroll.template.document import Place, TemplateError
from stackroll.template.graph import Graph
from stackroll.template.groups import GroupType, refuse_oversize
from stackroll.template.inline import read_inline
from stackroll.template.policies import DeclaredPolicy, declared_policies
from stackroll.template.properties import normalise
from stackroll.template.scope import Scope, bind_parameters, child_path, source_of
from stackroll.template.template import Template
from stackroll.template.versions import STACKROLL
from stackroll.template.wanted import Undetermined, Wanted, refuse_external, want
from stackroll_schemas.values import UNKNOWN, Value, reveal
from stackroll_workers.guests.deployments import Deployment
from stackroll_workers.heat.inline_stack import InlineStack
from stackroll_workers.placed import PLACEMENT
from stackroll_workers.resource_type import ResourceType
from stackroll_workers.software.model import POLLING, Reachable


@dataclass(slots=True)
class Findings:
    """What a definition needs of the engine that runs it."""

    types: dict[str, Place] = field(default_factory=dict)
    policies: list[DeclaredPolicy] = field(default_factory=list)
    hosting: Place | None = None
    """That of one of its components."""
    only_agents: bool = True
    """It has no server that a worker might reach."""


def check(definition: Definition, *, values_required: bool = True) -> Findings:
    """Adds to `definition.problems`. Without `values_required`, a parameter may lack its value."""
    checker = _Checker(definition)
    given = definition.parameters
    if not values_required:
        given = dict.fromkeys(definition.without_default(definition.template), UNKNOWN) | given
    checker.check_template(definition.template, given, "", None, 1)
    checker.check_hosts()
    checker.check_policies()
    types = set(checker.findings.types)
    definition.cloud_names = [name for name in checker.cloud_names if not name.may_be_made(types)]
    return checker.findings


class _Checker:
    def __init__(self, definition: Definition) -> None:
        self.findings = Findings()
        self.cloud_names: list[CloudName] = []
        self._definition, self._problems = definition, definition.problems
        self._explored = Explored()
        self._components = ComponentChecker(definition.problems)
        self._placement_policies: list[DeclaredPolicy] = []
        self._resources = 0

    def check_template(
        self, template: Template, given: dict[str, Any], path: str, owner: Wanted | None, copies: int
    ) -> None:
        place = owner.place / "properties" if owner else None
        parameters = bind_parameters(self._definition, template, given, place, self._problems)
        for name, parameter in template.parameters.items():
            if parameter.constraints:
                at = source_of(self._definition, template, name, given, place) or parameter.place
                self.cloud_names += cloud_names(parameter, parameters[name], at, nested=bool(owner))
        scope = _CheckedScope(
            self._definition, template, parameters, self, path, owner.facade if owner else None
        )
        names = scope.settle_graph()
        for name in template.resources.keys() - set(names):
            self._explored.left_out.add(child_path(path, name))
        paths = {name: child_path(path, name) for name in names if name not in template.components}
        components = [template.resources[name] for name in names if name in template.components]
        for component in components:
            self._components.declare(component, scope)
        for name, inner in paths.items():  # All types first, since any resource may read any other.
            self._resolve(template.resources[name].type, inner, template.resources[name].place)
        for name, inner in paths.items():
            try:
                if inner in self._explored.implementations:
                    self._check_resource(want(template.resources[name], scope), inner, copies)
            except TemplateError as error:
                self._problems.record(error, template.resources[name].place)
                self._explored.left_out.add(inner)
            except Undetermined:
                self._explored.left_out.add(inner)
        for name, inner in paths.items():
            kind = self._explored.implementations.get(inner)
            if kind and _is_leaf(kind) and issubclass(kind, Deployment):
                self._components.check_deployment(template.resources[name], path)
        for component in components:
            with self._problems.collecting(component.place):
                self._components.check(component, scope)
        for hosting in scope.graph.hosting.values():
            self.findings.hosting = hosting.place if hosting.servers else self.findings.hosting
            servers = sum(
                self._explored.sizes.get(child_path(path, server)) or 0 for server in hosting.servers
            )
            self._count(copies * (1 + (min(1, servers) if hosting.once else servers)), hosting.place)
        if "OS::stack_id" in template.outputs:
            self._components.naming_their_server.add(path)
        for output in template.outputs.values():
            with self._problems.collecting(output.place):
                scope.output(output)
        with self._problems.collecting(), suppress(Undetermined):
            for declared in declared_policies(scope):
                self.findings.policies.append(declared)
        with self._problems.collecting(), suppress(Undetermined):
            self._placement_policies += declared_policies(scope, "placement")
        if path and template.pins:
            self._problems.error(
                template.document.root.key("placements"), "only the top template has placements"
            )

    def check_hosts(self) -> None:
        self._components.check_hosts(self._explored.groups, self._explored.left_out)

    def check_policies(self) -> None:
        checker = PolicyChecker(self._explored, self._components, self._problems)
        checker.check_rollouts(self.findings.policies)
        checker.check_placement(self._placement_policies, self._definition.template)

    def _resolve(self, name: str, path: str, place: Place) -> bool:
        try:
            self._explored.implementations[path] = self._definition.resolve(name, path, place / "type")
        except TemplateError as error:
            self._problems.record(error)
            self._explored.left_out.add(path)
        return path in self._explored.implementations

    def _count(self, resources: int, place: Place) -> None:
        self._resources += resources
        if self._resources > (limit := self._definition.limits.max_resources):
            with self._problems.collecting():
                refuse_oversize(self._resources, limit, place)
            self._problems.refuse_on_errors()

    def _check_resource(self, wanted: Wanted, path: str, copies: int) -> None:
        limits, implementation = self._definition.limits, self._explored.implementations[path]
        self._explored.sizes[path] = 1
        self._count(copies, wanted.place)
        if implementation is InlineStack or not _is_leaf(implementation):
            refuse_external(wanted)
        if implementation is InlineStack:
            implementation, wanted = read_inline(self._definition, wanted, repr(path))
        if _is_leaf(implementation):
            self.findings.types.setdefault(implementation.name, wanted.place)
            if issubclass(implementation, Reachable):
                self._components.note_server(path, implementation.attributes)
            if wanted.update_policy and not implementation.placeholder:
                message = f"{implementation.name} takes no update_policy"
                self._problems.error(wanted.place / "update_policy", message, "a group does")
            if wanted.external_id is None:
                normal = normalise(
                    implementation.Properties, wanted.properties, wanted.place / "properties", repr(path)
                )
                if issubclass(implementation, Reachable):
                    reach = implementation.reach(reveal(normal) | {PLACEMENT: UNKNOWN})
                    self.findings.only_agents &= reach == POLLING
                    if reach is None:
                        self._components.unreachable.add(path)
        elif path.count("/") >= limits.max_nesting:
            message = f"templates and groups nest deeper than the limit max_nesting ({limits.max_nesting})"
            self._problems.error(wanted.place, message, "does a template include itself?")
            self._problems.refuse_on_errors()
        elif isinstance(implementation, Template):
            self.check_template(implementation, wanted.properties, path, wanted, copies)
        else:
            assert issubclass(implementation, GroupType)
            self._check_group(implementation, wanted, path, copies)

    def _check_group(self, kind: type[GroupType[Any]], wanted: Wanted, path: str, copies: int) -> None:
        self._explored.sizes[path] = None
        self._explored.groups[path] = []
        try:
            group = kind.read(wanted, repr(path))
            self._explored.sizes[path] = group.size
        except Undetermined:
            group = kind.sample(wanted, repr(path))
        if group.sequential:
            self._explored.sequential.add(path)
        size = max(1, group.size or group.bounds[0]) if group.bounds else group.size
        if not size:  # As in Heat, a count of 0 switches a group off, whatever its members would be.
            return
        names = (group.fixed_names or ["0"])[: None if group.member_types else 1]
        for name in names:
            member, member_path = group.wanted(name), child_path(path, name)
            self._explored.groups[path].append(member_path)
            if self._resolve(member.type, member_path, member.place):
                self._check_resource(member, member_path, copies * (size // len(names)))

    def require_heat_attribute(self, path: str, name: Value) -> None:
        kind = self._explored.implementations.get(path)
        if isinstance(kind, type) and issubclass(kind, GroupType) and not kind.passes_on_in_heat:
            if name not in (*kind.attributes, "show") and not str(name).startswith("resource."):
                hint = f"for that of each member, put outputs_list before it, or use version {STACKROLL}"
                raise TemplateError(f"{path!r} has no attribute {name!r}", hint=hint)

    def reference(self, path: str) -> Value:
        return UNKNOWN

    def pseudo_parameter(self, name: str, path: str) -> Value:
        return UNKNOWN

    def attribute(self, path: str, keys: Sequence[Value]) -> Value:
        if path in self._components.outputs:
            self._components.require_attribute(path, keys)
        implementation = self._explored.implementations.get(path)
        if not keys or implementation is None or keys[0] == "show":
            return UNKNOWN
        if isinstance(implementation, Template):
            known: Any = None if str(keys[0]).startswith("resource.") else implementation.outputs
        elif issubclass(implementation, ResourceType):
            known = implementation.attributes
        else:
            asked = keys[1:] if keys[0] == "attributes" else keys
            own = (
                not asked
                or asked[0] in list(implementation.attributes)
                or str(asked[0]).startswith("resource.")
            )
            return UNKNOWN if own else self.attribute(child_path(path, "0"), asked)
        if known is not None and not (isinstance(keys[0], str) and keys[0] in known):
            raise TemplateError(f"{path!r} has no attribute {keys[0]!r}", hint=suggest(keys[0], known))
        return UNKNOWN


class _CheckedScope(Scope):
    __slots__ = ()
    forgiving = True

    def attribute(self, name: str, keys: Sequence[Value]) -> Value:
        if keys and self.version != STACKROLL:
            assert isinstance(self.world, _Checker)
            self.world.require_heat_attribute(child_path(self.path, name), keys[0])
        return super().attribute(name, keys)

    def settle_graph(self) -> list[str]:
        """The resources to check. If the graph has problems, its other resources are still checked."""
        try:
            graph = self.graph
            # What reads a component's servers can be judged only after them.
            return list(TopologicalSorter(graph.needs).static_order() if graph.hosting else graph.needs)
        except TemplateError as error:
            self.definition.problems.record(error)
            reported = {
                part.place.path[1] for part in error.each() if part.place and len(part.place.path) > 1
            }
            plain = [name for name, resource in self.template.resources.items() if resource.condition is None]
            self._graph = Graph(undecided=set(self.template.resources), needs={name: [] for name in plain})
            return [name for name in plain if name not in reported]


def _is_leaf(implementation: Implementation) -> TypeGuard[type[ResourceType[Any]]]:
    return not isinstance(implementation, Template) and issubclass(implementation, ResourceType)
