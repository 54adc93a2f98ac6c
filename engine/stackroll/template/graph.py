"""Which resources of one template depend on which."""

from __future__ import annotations

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from stackroll.errors import suggest
from stackroll.template.components import Hosting, declared_hosting, read_hosting
from stackroll.template.document import Place, TemplateError, TemplateErrors
from stackroll.template.expressions import Constant, evaluate
from stackroll.template.functions.conditions import If
from stackroll.template.functions.references import GetAttr, Reference
from stackroll.template.orderings import hidden_needs
from stackroll.template.template import ResourceDefinition
from stackroll.template.wanted import Undetermined
from stackroll_schemas.values import UNKNOWN, Secret

if TYPE_CHECKING:
    from stackroll.template.scope import Scope


@dataclass(slots=True)
class Graph:
    needs: dict[str, list[str]] = field(default_factory=dict)
    """For each resource whose condition holds, those that must be complete before it starts."""
    readers: dict[str, list[str]] = field(default_factory=dict)
    """For a resource, those that read its attributes."""
    reordered: set[str] = field(default_factory=set)
    """The resources with needs that their types imply, and that the template does not state."""
    hosting: dict[str, Hosting] = field(default_factory=dict)
    """For each component, and after those that it needs. Its servers are among its `needs`."""
    undecided: set[str] = field(default_factory=set)
    """In a plan, the resources whose condition is not known yet."""
    constant: bool = True
    """False if other parameters could give another graph."""


def build_graph(scope: Scope) -> Graph:
    graph, errors = Graph(), list[TemplateError]()
    resources = scope.template.resources
    for name, resource in resources.items():
        graph.constant &= resource.condition is None
        holds = resource.condition is None or evaluate(resource.condition, scope)
        if holds is UNKNOWN:
            graph.undecided.add(name)
        elif holds:
            graph.needs[name] = []
    hosting = _hosting(scope, graph, errors)
    for name, needs in graph.needs.items():
        for target, reference in _targets(resources[name], scope, graph).items():
            place = reference.place if reference else resources[name].place / "depends_on"
            if target in graph.needs:
                needs.append(target)
                if isinstance(reference, GetAttr):
                    graph.readers.setdefault(target, []).append(name)
            elif target not in resources:
                hint = suggest(target, resources) if len(errors) < 20 else None
                errors.append(
                    TemplateError(f"{name!r} refers to the unknown resource {target!r}", place, hint)
                )
            elif reference and target not in graph.undecided:
                errors.append(disabled(target, place))
    for name, where in hosting.items():
        where.after = tuple(graph.needs[name])
        graph.needs[name] = list(dict.fromkeys((*where.after, *where.servers)))
    try:
        TopologicalSorter(graph.needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"dependency cycle: {' -> '.join(cycle)}"
        errors.append(TemplateError(message, resources[cycle[0]].place, "remove one of these references"))
    if errors:
        raise TemplateErrors(errors)
    for name, implied in hidden_needs(scope, graph.needs).items():
        graph.needs[name] += implied
        graph.reordered.add(name)
        graph.constant &= not scope.definition.environment.registry.names_resources
        if name in hosting:
            hosting[name].after += tuple(implied)
    if hosting:
        order = TopologicalSorter(graph.needs).static_order()
        graph.hosting = {name: hosting[name] for name in order if name in hosting}
    return graph


def _hosting(scope: Scope, graph: Graph, errors: list[TemplateError]) -> dict[str, Hosting]:
    """Of the components whose condition holds. A server whose condition is false is passed over."""
    template, declared, found = scope.template, declared_hosting(scope), dict[str, Hosting]()
    for name, (expression, place) in declared.items():
        graph.constant &= type(expression) is Constant
        try:
            if name not in template.components:
                hint = suggest(name, template.components)
                raise TemplateError(f"hosting names the unknown component {name!r}", place, hint)
            if name in graph.needs and (hosting := read_hosting(name, expression, place, scope)):
                named = hosting.servers
                hosting.servers = [server for server in named if server in graph.needs]
                found[name] = hosting
                if named and not hosting.servers and graph.undecided.isdisjoint(named):
                    raise TemplateError(
                        f"{name!r} is hosted on {named[0]!r}, whose condition is false", place
                    )
        except TemplateError as error:
            errors += error.each()
            found[name] = Hosting([], False, place)
        except Undetermined:
            del graph.needs[name]
            graph.undecided.add(name)
    for name in sorted(template.components & graph.needs.keys() - found.keys()):
        hint = f"add '{name}: SERVER' under 'hosting', in the template or in an environment"
        errors.append(
            TemplateError(f"the component {name!r} is not hosted", template.resources[name].place, hint)
        )
    return {name: hosting for name, hosting in found.items() if name in graph.needs}


def disabled(name: str, place: Place | None) -> TemplateError:
    hint = "read it inside an 'if' with the same condition"
    return TemplateError(f"the resource {name!r} does not exist, since its condition is false", place, hint)


def _targets(resource: ResourceDefinition, scope: Scope, graph: Graph) -> dict[str, Reference | None]:
    """Each resource that this one names, with a function that reads it: a `get_attr` if there is one."""
    targets: dict[str, Reference | None] = dict.fromkeys(resource.depends_on)
    for root in resource.expressions:
        if type(root) is Constant:
            continue
        for expression in root.walk(scope):
            if isinstance(expression, If):
                graph.constant = False
            elif isinstance(expression, Reference):
                graph.constant &= type(expression.target) is Constant
                name = _target_name(expression, scope)
                if name is not None and (isinstance(expression, GetAttr) or not targets.get(name)):
                    targets[name] = expression
    return targets


def _target_name(reference: Reference, scope: Scope) -> str | None:
    if type(reference.target) is not Constant:
        if any(isinstance(part, Reference) for part in reference.target.walk(scope)):
            raise TemplateError("a resource's name cannot come from another resource", reference.place)
    name = evaluate(reference.target, scope)
    if isinstance(name, Secret):
        raise TemplateError("a resource's name cannot come from a secret", reference.place)
    return None if name is UNKNOWN else str(name)
