"""The walk that follows an abort. It takes a pool back, and leaves the rest of the stack as it is.

A member is made from its inputs, so those go back with it, as do its consumers and their inputs. So
does whatever else uses an input that has changed: a database must not keep a password that the
members have given up. The unit is a resource of the top template, with all that is inside it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from stackroll.converge.node import Deferred, Node
from stackroll.converge.references import References, reachable
from stackroll.converge.state import Resource
from stackroll.converge.walk import Walk
from stackroll.template.definition import Definition
from stackroll.template.scope import Scope

if TYPE_CHECKING:
    from stackroll.converge.run import Run


def outermost(path: str) -> str:
    return path.partition("/")[0]


class ConfinedWalk(Walk):
    def __init__(self, run: Run, definition: Definition) -> None:
        super().__init__(run, definition)
        self._covered = set(map(outermost, self.stack.header.confined_to))
        self._declared: set[str] = set()

    def declare_policies(self, scope: Scope) -> None:
        if not scope.path:
            self._cover(References(scope), self._components_by_host(scope))
        super().declare_policies(scope)

    def _components_by_host(self, scope: Scope) -> dict[str, set[str]]:
        """In either revision. A server goes back whole, with all that is on it."""
        pairs = [
            (server, name) for name, hosting in scope.graph.hosting.items() for server in hosting.servers
        ]
        pairs += [(row.host, row.path) for row in self.stack.resources.values() if row.host]
        hosted: dict[str, set[str]] = {}
        for host, component in pairs:
            hosted.setdefault(outermost(host), set()).add(outermost(component))
        return hosted

    def _cover(self, references: References, hosted: dict[str, set[str]]) -> None:
        def tied_to(name: str) -> list[str]:
            users = references.users.get(name, []) if self._has_moved(name) else []
            return [*references.inputs.get(name, ()), *users, *hosted.get(name, ())]

        self._declared = set(references.inputs)
        consumers = reachable(self._covered, lambda name: references.users.get(name, ()))
        self._covered.update(reachable(consumers, tied_to))

    def arrive(self, node: Node) -> None:
        if node.parent and not self.covers(node.path):
            raise Deferred
        super().arrive(node)

    def defer(self, node: Node) -> None:
        node.finish()

    def deletable(self, unreached: list[Resource]) -> list[Resource]:
        """Those of them that the walk covers or that never began, and that nothing else still uses."""
        rows = self.stack.resources
        doomed = {row.id for row in unreached if self.covers(row.path) or row.action == "INIT"}
        pending = [key for row in unreached if row.id not in doomed for key in row.uses]
        while pending:
            if (key := pending.pop()) in doomed and rows[key].action != "INIT":
                doomed.remove(key)
                pending += [*rows[key].uses, *(child.id for child in self.stack.children(rows[key]))]
        return [row for row in unreached if row.id in doomed]

    def left_ahead(self) -> list[str]:
        """What the walk passed over, and is as the aborted operation made it."""
        names = {outermost(row.path) for row in self.stack.resources.values() if row.id not in self.reached}
        lacking = self._declared - self.stack.current.keys()
        return sorted(
            {name for name in names if name and (self.covers(name) or self._has_moved(name))} | lacking
        )

    def covers(self, path: str) -> bool:
        return outermost(path) in self._covered

    def _has_moved(self, name: str) -> bool:
        resource = self.stack.current.get(name)
        return resource is not None and resource.operation > self.stack.header.settled_in
