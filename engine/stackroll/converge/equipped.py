"""How a pool's consumers see servers that are in no pool, and whose components may be waiting for it.

The main walk has a reader wait for those components. Between batches it cannot, so a new server that lacks
one is read as the copy that it replaces, or else is left out of its group's attributes.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, cast

from stackroll.converge.members import stored_members
from stackroll.converge.reading import Reader
from stackroll.converge.state import Resource
from stackroll.template.scope import Scope, World, child_path
from stackroll_schemas.values import Value

if TYPE_CHECKING:
    from stackroll.converge.run import Run


def seeing_only_equipped(run: Run, scope: Scope) -> Scope:
    """The same scope, if it has no such servers."""
    hosted: dict[str, set[str]] = {}
    for name, hosting in scope.graph.hosting.items():
        for server in () if hosting.once else hosting.servers:
            if (host := child_path(scope.path, server)) not in run.pools.by_target:
                hosted.setdefault(host, set()).add(child_path(scope.path, name))
    if hosted:
        scope = copy(scope)
        scope.world = _Equipped(run, scope.world, hosted)
    return scope


class _Equipped:
    def __init__(self, run: Run, world: World, hosted: dict[str, set[str]]) -> None:
        self._run, self._stack, self._world, self._hosted = run, run.stack, world, hosted

    def reference(self, path: str) -> Value:
        return self._world_for(path).reference(path)

    def attribute(self, path: str, keys: Sequence[Value]) -> Value:
        return self._world_for(path).attribute(path, keys)

    def pseudo_parameter(self, name: str, path: str) -> Value:
        return self._world.pseudo_parameter(name, path)

    def _world_for(self, host: str) -> World:
        stack, components = self._stack, self._hosted.get(host)
        if not (components and self._is_fresh(stack.current.get(host))):
            return self._world
        bare = [
            m.path for m in stored_members(stack, host) if self._is_fresh(m) and not self._has(m, components)
        ]
        copies = (old for path in bare for old in stack.former(path) if old.kind == "leaf")
        stand_ins = {old.path: old for old in copies if self._has(old, components)}
        view = copy(stack)
        view.current = cast("dict[str, Resource]", ChainMap(stand_ins, stack.current))
        view.header = copy(stack.header)
        view.header.withdrawn = stack.header.withdrawn | (set(bare) - stand_ins.keys())
        return Reader(view, self._run.catalog) if bare else self._world

    def _is_fresh(self, row: Resource | None) -> bool:
        """A server that is as it was goes on serving while it is given another component."""
        return row is not None and row.operation > self._stack.header.settled_in

    def _has(self, member: Resource, components: set[str]) -> bool:
        stack = self._stack
        parts = {part.id for part in stack.subtree(member) if part.current or part is member}
        instances = (row for row in stack.hosted(member.path) if row.established and row.action != "DELETE")
        return components <= {row.path.rpartition("/")[0] for row in instances if row.server in parts}
