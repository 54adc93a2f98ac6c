"""Instances that a pool's members are to lose, and that had users when the members' batches came.

Those stay until the walk has succeeded, by when each user has moved on or is to be deleted. The latter
are deleted then, ahead of the last sweep, and a new walk takes the instances off the members by batches.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from stackroll.converge.references import reachable
from stackroll.converge.state import ROOT, Resource
from stackroll.converge.steps import Step, WalkAgain

if TYPE_CHECKING:
    from stackroll.converge.run import Run


class Shedding(Step):
    """It never finishes: its end is a new walk."""

    def __init__(self, owner: Run) -> None:
        super().__init__(owner.agenda)
        self._owner, self._stack = owner, owner.stack
        self._used: dict[int, bool] = {}
        self._kept: set[int] = set()
        self._given_up: list[str] = []

    def keeps(self, instance: Resource) -> bool:
        """Whether a sibling needs its component, or did when the stack last converged."""
        stack, key = self._stack, instance.parent
        if key not in self._used:
            component = stack.resources[key]
            siblings = stack.children(stack.resources[component.parent])
            given_up = component.path in stack.operation.walked_for
            self._used[key] = not given_up and any(key in row.uses for row in siblings)
        if self._used[key]:
            self._kept.add(instance.id)
        return self._used[key]

    def begin(self, going: list[Resource]) -> bool:
        """`going` is what the last sweep would delete. False if it has no instance that was kept."""
        kept = [row for row in going if row.id in self._kept]
        if not kept:
            return False
        rows = self._stack.resources
        # A component's id also reaches what uses a template around it, and many may share those.
        around = {row.parent: self._outwards(row.parent) for row in kept}
        holders = set().union(*around.values())
        users = {key: self._users_of(key) for key in holders}
        in_use = {key for key in holders if not around.keys().isdisjoint(users[key])}
        # After revisions that failed half-way, components can seem to use each other.
        free = [key for key in around if in_use.isdisjoint(around[key])] or list(around)
        freed = set().union(*(around[key] for key in free))
        first = set().union(*(users[key] for key in freed)) - holders - self._kept
        self._given_up = [rows[key].path for key in free]
        self.wait_for(self._owner.sweep("delete", [row for row in going if row.id in first], going))
        return True

    def run(self) -> None:
        self._stack.operation.walked_for += self._given_up
        self._stack.changes.header = True
        raise WalkAgain

    def _users_of(self, used: int) -> set[int]:
        """At any remove, with all that is inside them."""
        stack, around = self._stack, self._outwards(used)

        def next_to(key: int) -> Iterator[int]:
            yield from self._users.get(key, ())
            if key not in around:
                yield from (child.id for child in stack.children(stack.resources[key]))

        return set(reachable([used], next_to)) - around

    def _outwards(self, key: int) -> set[int]:
        return set() if key == ROOT else {key} | self._outwards(self._stack.resources[key].parent)

    @cached_property
    def _users(self) -> dict[int, list[int]]:
        users: dict[int, list[int]] = {}
        for row in self._stack.resources.values():
            for key in row.uses:
                users.setdefault(key, []).append(row.id)
        return users
