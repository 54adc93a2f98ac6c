"""Which resources of a template take values from which. `depends_on` alone only orders them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from stackroll.template.document import TemplateError
from stackroll.template.expressions import Expression
from stackroll.template.functions.references import Reference
from stackroll.template.scope import Scope

T = TypeVar("T")


class References:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.inputs = {name: _inputs(scope, name) for name in scope.graph.needs}
        """For each resource, those that it names in `get_attr` or `get_resource`, or is hosted on."""
        self.users: dict[str, list[str]] = {name: [] for name in self.inputs}
        for name, inputs in self.inputs.items():
            for used in inputs:
                self.users[used].append(name)

    @cached_property
    def in_outputs(self) -> list[str]:
        named: set[str] = set()
        for output in self._scope.template.outputs.values():
            with suppress(TemplateError):  # An output may fail without failing its template.
                named |= _named_in([output.value], self._scope)
        return [name for name in self.inputs if name in named]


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
    named = _named_in(resource.expressions, scope)
    if hosting := scope.graph.hosting.get(name):
        named.update(hosting.servers)
    return [needed for needed in needs if needed in named]


def _named_in(expressions: Iterable[Expression], scope: Scope) -> set[str]:
    parts = (part for root in expressions for part in root.walk(scope))
    return {str(part.target.evaluate(scope)) for part in parts if isinstance(part, Reference)}
