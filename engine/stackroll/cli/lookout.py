"""Looks at a running stack now and then, for what no event tells.

That is how much is left to do, and what holds the stack up: a hook that is down, or a missing worker.
"""

import asyncio
import time
from dataclasses import dataclass, field
from itertools import islice
from typing import NoReturn

from stackroll.cli.progress import Lines
from stackroll.cli.tally import Tally
from stackroll.client import Backend
from stackroll.errors import Refused, Unavailable

_TICK_SECONDS = 0.25
_QUIET_SECONDS, _LONG_QUIET_SECONDS = 1.5, 10
_IDLE_PER_LOOK = 20
"""A look at a stack reads all of it, so a large one is looked at more rarely."""
_STACKS = 3


@dataclass(slots=True)
class _Post:
    """The watch on one operation."""

    tally: Tally
    looked_at: float = field(default_factory=time.monotonic)
    heard_at: float = field(default_factory=time.monotonic)
    events: int = 0
    cost: float = 0
    patience: float = _QUIET_SECONDS
    obstacles: list[str] = field(default_factory=list)

    def is_due(self, every: float) -> bool:
        now = time.monotonic()
        if self.events != self.tally.events:
            self.events, self.heard_at, self.patience = self.tally.events, now, _QUIET_SECONDS
        busy = self.heard_at > self.looked_at and now - self.looked_at >= every
        quiet = now - max(self.heard_at, self.looked_at) >= self.patience
        return (busy or quiet) and now - self.looked_at >= self.cost * _IDLE_PER_LOOK


async def keep_lookout(backend: Backend, display: Lines) -> NoReturn:
    posts: dict[str, _Post] = {}
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        posts = {
            key: post if (post := posts.get(key)) and post.tally is tally else _Post(tally)
            for key, tally in islice(display.tallies.items(), _STACKS)
        }
        for stack_id, post in posts.items():
            if post.is_due(display.look_every):
                await _look(backend, display, stack_id, post)


async def _look(backend: Backend, display: Lines, stack_id: str, post: _Post) -> None:
    began, is_busy = time.monotonic(), time.monotonic() - post.heard_at < _QUIET_SECONDS
    try:
        stack = await backend.show(stack_id)
    except (Unavailable, Refused) as error:
        found = [f"{error}; still trying"]
    else:
        post.cost, found = time.monotonic() - began, [] if is_busy else stack.obstacles
        post.tally.measure(stack)
        if is_busy:
            display.account_for(post.tally)
    for obstacle in found:
        if obstacle not in post.obstacles:
            display.notice(f"warning: {obstacle}")
    post.obstacles, post.looked_at = found, time.monotonic()
    post.patience = post.patience if is_busy else min(post.patience * 2, _LONG_QUIET_SECONDS)
