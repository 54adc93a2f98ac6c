"""Every choice of a run, drawn from its seed, and the trace of what came of them."""

import asyncio
import random
from collections import Counter

from tests.simulation.loop import current_process

LEASE = 10


class Broken(AssertionError):
    """A promise was not kept."""


class Chaos:
    def __init__(self, seed, chances=None):
        """`chances` gives each kind of fault its probability at each opportunity."""
        self.rng, self.chances = random.Random(seed), chances or {}
        self.trace, self.faults = [], Counter()
        self.blows = 0
        """How many more kills, freezes and outages may come. With no bound, a run would never get on."""
        self._ends = {}

    @property
    def now(self):
        return asyncio.get_running_loop().time()

    def note(self, *words):
        process = current_process()
        self.trace.append((self.now, process.name if process else "-", *words))

    def require(self, kept, promise, *details):
        if not kept:
            self.note("BROKEN", promise, *details)
            asyncio.get_running_loop().fail(Broken(" ".join(map(str, (f"{promise}:", *details)))))

    def strikes(self, fault, where="", weight=1):
        if struck := self.rng.random() < weight * self.chances.get(fault, 0):
            self.faults[fault] += 1
            self.note("FAULT", fault, where)
        return struck

    def delay(self):
        return self.rng.uniform(0, 1.5 * LEASE) if self.strikes("delay") else self.rng.uniform(0.0002, 0.003)

    def cut(self, link, seconds):
        self._ends[link] = self.now + seconds

    def is_cut(self, *links):
        return any(self._ends.get(link, 0) > self.now for link in links)

    async def peril(self, where, weight=1):
        """A point at which the calling process may be killed, or frozen for a while."""
        if not self.chances or self.blows <= 0 or not (node := current_process()) or node.spared:
            return
        if self.strikes("kill", where):
            self.blows -= 1
            node.kill()
            await asyncio.sleep(0)
        elif self.strikes("freeze", where, weight):
            self.blows -= 1
            node.freeze(self.rng.uniform(0.2, 3) * LEASE)
            await asyncio.sleep(0)
