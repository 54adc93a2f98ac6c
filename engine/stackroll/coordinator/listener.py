"""Whoever watches a coordinator at work, as metrics and traces do."""

from typing import Protocol

from stackroll.converge.changes import Changes
from stackroll.converge.facts import Fact
from stackroll.coordinator.owned import Owned


class Listener(Protocol):
    def turned(self, owned: Owned, facts: list[Fact], changes: Changes) -> None:
        """A turn has been committed."""

    def left(self, owned: Owned) -> None:
        """The stack is no longer this coordinator's."""
