"""The orderings that a cloud needs and that no reference shows, such as a port after its network's subnets.

One type `prepares` something and another `follows` it. An added edge always points back in one order of
all the resources, and that order keeps the template's own edges, so it cannot close a cycle.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from stackroll.template.document import TemplateError
from stackroll.template.expressions import MapOf, evaluate
from stackroll.template.functions.references import Reference
from stackroll.template.template import ResourceDefinition
from stackroll_workers.heat.inline_stack import InlineStack
from stackroll_workers.resource_type import ResourceType

if TYPE_CHECKING:
    from stackroll.template.scope import Scope

LANES = 8
"""How many resources prepare one thing at a time. Followers wait for the last in each lane and not for
all, which keeps the edges in proportion to the resources."""

Need = tuple[str, str | None]
"""What is prepared, and the resource whose users need it. With None, every follower does."""

T = TypeVar("T", bound=Hashable)


def hidden_needs(scope: Scope, needs: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """What each resource must wait for besides its `needs`, which have no cycle."""
    resources = scope.template.resources
    try:
        kinds = {name: _leaf_type(resources[name], scope) for name in needs}
    except TemplateError:  # An unknown type is reported where its resource is checked.
        return {}
    prepared = {
        name: _prepared(kind, resources[name], scope)
        for name, kind in kinds.items()
        if kind and kind.prepares
    }
    if not prepared:
        return {}
    topics = sorted({topic for offered in prepared.values() for topic, _ in offered})
    followed = {  # A nested template or a group may have anything inside it.
        name: [
            (topic, subject)
            for topic in topics
            if kind is None or topic in kind.follows
            for subject in (None, *needs[name])
        ]
        for name, kind in kinds.items()
    }
    return link(needs, prepared, followed)


def link(
    needs: Mapping[str, Sequence[str]],
    prepared: Mapping[str, Sequence[Need]],
    followed: Mapping[str, Sequence[Need]],
) -> dict[str, list[str]]:
    """The edges that put followers after preparers, but for those that would lie on a cycle."""
    wanted = {need for each in followed.values() for need in each}
    lanes: dict[Need, deque[str]] = {need: deque(maxlen=LANES) for need in wanted}
    added: dict[str, list[str]] = {}
    for name in _in_order(needs, prepared, followed):
        earlier = [last for need in followed.get(name, ()) for last in lanes[need]]
        for need in prepared.get(name, ()):
            if (lane := lanes.get(need)) is not None:
                if len(lane) == LANES:
                    earlier.append(lane[0])
                lane.append(name)
        if new := set(earlier).difference(needs[name]):
            added[name] = sorted(new)
    return added


def _in_order(
    needs: Mapping[str, Sequence[str]],
    prepared: Mapping[str, Sequence[Need]],
    followed: Mapping[str, Sequence[Need]],
) -> list[str]:
    """Each resource after its `needs`, and after what it follows unless the two are on one cycle."""
    before: dict[str | Need, list[str | Need]] = {
        name: [*needed, *followed.get(name, ())] for name, needed in needs.items()
    }
    for name, offered in prepared.items():
        for need in offered:
            before.setdefault(need, []).append(name)
    after: dict[str | Need, list[str | Need]] = {}
    for later, earlier in before.items():
        for node in earlier:
            after.setdefault(node, []).append(later)
    # Kosaraju's two passes: each cycle comes out in one piece, after all that it waits for.
    by_cycle = _postorder(reversed(_postorder(before, after)), before)
    return _postorder((node for node in by_cycle if isinstance(node, str)), needs)


def _postorder(roots: Iterable[T], edges: Mapping[T, Sequence[T]]) -> list[T]:
    order: list[T] = []
    seen: set[T] = set()
    trail: list[tuple[Any, Iterable[T]]] = [(None, iter(roots))]
    while trail:
        node = next((node for node in trail[-1][1] if node not in seen), None)
        if node is None:
            order.append(trail.pop()[0])
        else:
            seen.add(node)
            trail.append((node, iter(edges.get(node, ()))))
    return order[:-1]


def _leaf_type(resource: ResourceDefinition, scope: Scope) -> type[ResourceType[Any]] | None:
    found = None if resource.name in scope.template.components else scope.implementation(resource)
    if isinstance(found, type) and issubclass(found, ResourceType) and found is not InlineStack:
        return found
    return None


def _prepared(kind: type[ResourceType[Any]], resource: ResourceDefinition, scope: Scope) -> list[Need]:
    """What comes from outside the template may be named in several ways, so every follower waits for it."""
    given = resource.properties.items if type(resource.properties) is MapOf else {}
    found: list[Need] = []
    for topic, properties in kind.prepares.items():
        parts = (part for name in properties if name in given for part in given[name].walk(scope))
        subjects = {str(evaluate(part.target, scope)) for part in parts if isinstance(part, Reference)}
        found += [(topic, subject) for subject in sorted(subjects)] or [(topic, None)]
    return found
