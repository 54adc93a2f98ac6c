"""Keeps work that can wait from slowing the stacks."""

import asyncio
import time

from stackroll.store.journal import Journal

_SHARE = 0.1
_BUSY_SECONDS = 0.25


class Pacer:
    """While this process is committing, all who use the pacer have a tenth of its time between them."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._free_at = 0.0

    async def take_turn(self, cost: float) -> None:
        """`cost` is the seconds that the turn takes. The first in line does not wait."""
        now = time.monotonic()
        begins = max(now, self._free_at) if now - self._journal.committed_at < _BUSY_SECONDS else now
        self._free_at = begins + cost / _SHARE
        await asyncio.sleep(begins - now)
