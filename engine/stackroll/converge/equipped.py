"""How a pool's consumers see servers that are in no pool, and whose components may be waiting for it.

The main walk has a reader wait for those components. Between batches it cannot, so a new server that lacks
one is read as the copy that it replaces, or else is left out of its group's attributes.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING

from stackroll.converge.reading import Reader, names_one_member
from stackroll.converge.state import Resource
from stackroll.template.scope import Scope, World, child_path
from stackroll_schemas.values import Value
from stackroll_workers.software.model import Reachable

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
        self._stack, self._world, self._hosted = run.stack, world, hosted
        self._stand_ins, self._lists = _WithStandIns(run, hosted), _WithoutBare(run, hosted)

    def reference(self, path: str) -> Value:
        return (self._stand_ins if self._has_changed(path) else self._world).reference(path)

    def attribute(self, path: str, keys: Sequence[Value]) -> Value:
        if not self._has_changed(path):
            return self._world.attribute(path, keys)
        # To leave out a member that is asked for by name or place would give null, or another member.
        return (self._stand_ins if names_one_member(keys) else self._lists).attribute(path, keys)

    def pseudo_parameter(self, name: str, path: str) -> Value:
        return self._world.pseudo_parameter(name, path)

    def _has_changed(self, path: str) -> bool:
        host = self._stack.current.get(path) if path in self._hosted else None
        return host is not None and host.operation > self._stack.header.settled_in


class _WithStandIns(Reader):
    """It judges a server when that is read, so that reading one member of a large group costs little."""

    def __init__(self, run: Run, hosted: dict[str, set[str]]) -> None:
        super().__init__(run.stack, run.catalog)
        self._hosted, self._row_at = hosted, self._current_or_stand_in

    def _current_or_stand_in(self, path: str) -> Resource | None:
        row = self._stack.current.get(path)
        return (self._usable_copy(row) or row) if row else None

    def _usable_copy(self, member: Resource) -> Resource | None:
        needed = self._hosted.get(member.path) or self._hosted.get(member.path.rpartition("/")[0])
        if not needed or member.kind == "group":
            return member
        parts = [part for part in self._stack.subtree(member) if part.current]
        if not any(map(self._is_new_server, parts)) or needed <= self._installed(member, parts):
            return member
        copies = (old for old in self._stack.former(member.path) if old.kind == "leaf")
        return next((old for old in copies if needed <= self._installed(member, [old])), None)

    def _is_new_server(self, row: Resource) -> bool:
        """One that was only updated goes on serving while it is given another component."""
        made = max(row.established or row.operation, row.remembered("wiped_in", 0))
        is_server = issubclass(self._catalog.get(row.type, object), Reachable)
        return is_server and made > self._stack.header.settled_in

    def _installed(self, member: Resource, servers: list[Resource]) -> set[str]:
        ids = {server.id for server in servers}
        instances = (row for row in self._stack.hosted(member.path) if row.established and row.server in ids)
        return {row.path.rpartition("/")[0] for row in instances if row.action != "DELETE"}


class _WithoutBare(_WithStandIns):
    def serving(self, group: Resource) -> dict[str, Resource]:
        return {name: row for name, row in super().serving(group).items() if self._usable_copy(row)}
