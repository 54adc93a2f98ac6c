"""The group commit: the turns that are at hand go into one transaction, and then their messages go out."""

import asyncio
from collections import deque
from typing import NamedTuple

from stackroll.converge.changes import Changes
from stackroll.converge.stack import Stack
from stackroll.coordinator.outbox import Outbox
from stackroll.coordinator.owned import Owned
from stackroll.errors import Unavailable
from stackroll.store.journal import Journal
from stackroll.store.records import Commit

_ROWS_PER_COMMIT = 10_000
"""No further turn joins a commit of this size, so that none keeps the store for long."""


class _Turn(NamedTuple):
    owned: Owned
    stack: Stack
    changes: Changes | None
    stored: asyncio.Future[None]


class Committer:
    def __init__(self, journal: Journal, outbox: Outbox) -> None:
        self._journal, self._outbox = journal, outbox
        self._waiting: deque[_Turn] = deque()
        self._has_turns = asyncio.Event()

    async def commit(self, owned: Owned, stack: Stack, changes: Changes | None) -> None:
        """With no changes, gives the stack up. Raises Fenced, Unavailable, or what its own rows caused."""
        stored = asyncio.get_running_loop().create_future()
        self._waiting.append(_Turn(owned, stack, changes, stored))
        self._has_turns.set()
        await stored

    async def run(self) -> None:
        while await self._has_turns.wait():
            self._has_turns.clear()
            while self._waiting:
                await self._write(self._next_turns())

    def _next_turns(self) -> list[_Turn]:
        turns, rows = [], 0
        while self._waiting and rows < _ROWS_PER_COMMIT:
            turns.append(turn := self._waiting.popleft())
            rows += 1 + (len(turn.changes.resources) + len(turn.changes.events) if turn.changes else 0)
        return turns

    async def _write(self, turns: list[_Turn]) -> None:
        if not (turns := _awaited(turns)):
            return
        try:
            await self._journal.commit(_as_commit(turns))
        except Exception as error:
            if len(turns) > 1 and not isinstance(error, Unavailable):  # Only the culprit must fail.
                await self._write(turns[: len(turns) // 2])
                await self._write(turns[len(turns) // 2 :])
            for turn in _awaited(turns):
                turn.stored.set_exception(error)
            return
        turns = _awaited(turns)
        self._outbox.send([(turn.owned, turn.changes) for turn in turns if turn.changes])
        for turn in turns:
            turn.stored.set_result(None)


def _awaited(turns: list[_Turn]) -> list[_Turn]:
    """Without those whose stacks have left this coordinator meanwhile."""
    return [turn for turn in turns if not turn.stored.done()]


def _as_commit(turns: list[_Turn]) -> Commit:
    commit = Commit()
    for owned, stack, changes, _ in turns:
        commit.seats.add(owned.seat)
        if changes:
            commit.changes.append((stack, changes, owned.published))
        else:
            commit.releases.append((stack, owned.taken))
    return commit
