"""Which resources of a template take values from which. `depends_on` alone only orders them."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from stackroll.template.functions.references import Reference
from stackroll.template.scope import Scope

T = TypeVar("T")


class References:
    def __init__(self, scope: Scope) -> None:
        self.inputs = {name: _inputs(scope, name) for name in scope.graph.needs}
        """For each resource, those that it names in `get_attr` or `get_resource`, or is hosted on."""
        self.users: dict[str, list[str]] = {name: [] for name in self.inputs}
        for name, inputs in self.inputs.items():
            for used in inputs:
                self.users[used].append(name)


def reachable(start: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """With `start` itself, in the order in which they are found."""
    found = dict.fromkeys(start)
    pending = list(found)
    while pending:
        for name in neighbours(pending.pop()):
            if name not in found:
                found[name] = None
                pending.append(name)
    return list(found)


def _inputs(scope: Scope, name: str) -> list[str]:
    resource, needs = scope.template.resources[name], scope.graph.needs[name]
    if not resource.depends_on and name not in scope.graph.reordered:
        return needs
    parts = (part for root in resource.expressions for part in root.walk(scope))
    named = {str(part.target.evaluate(scope)) for part in parts if isinstance(part, Reference)}
    if hosting := scope.graph.hosting.get(name):
        named.update(hosting.servers)
    return [needed for needed in needs if needed in named]
