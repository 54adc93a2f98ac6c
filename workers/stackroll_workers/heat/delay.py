"""OS::Heat::Delay, which only takes time."""

import asyncio
import random
import time
from collections.abc import Mapping, Set
from typing import Any, Literal

from pydantic import Field

from stackroll_workers.resource_type import Change, Context, Done, Managed, PermanentError, PropertyModel


class DelayProperties(PropertyModel):
    min_wait: float = Field(default=0, ge=0)
    """Seconds."""
    max_jitter: float = Field(default=0, ge=0)
    """The most that is added at random, in units of `jitter_multiplier`."""
    jitter_multiplier: float = Field(default=1, ge=0)
    """Seconds."""
    actions: list[Literal["CREATE", "DELETE", "SUSPEND", "RESUME"]] = ["CREATE"]
    """The actions that wait."""


class Delay(Managed[DelayProperties]):
    """Holds up what depends on it for a time. A newer request does not wait for it."""

    name = "OS::Heat::Delay"
    Properties = DelayProperties
    claimed = False
    interruptible = True

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        return Change.REPLACE

    async def create(self, ctx: Context, want: DelayProperties) -> Done:
        await _wait(ctx, want)
        return Done(ctx.key)

    async def delete(self, ctx: Context, have: DelayProperties) -> None:
        if ctx.task.physical_id:
            await _wait(ctx, have)

    async def suspend(self, ctx: Context, have: DelayProperties) -> None:
        await _wait(ctx, have)

    async def resume(self, ctx: Context, have: DelayProperties) -> None:
        await _wait(ctx, have)


async def _wait(ctx: Context, delay: DelayProperties) -> None:
    if ctx.task.verb.upper() in delay.actions:
        seconds = delay.min_wait + random.uniform(0, delay.max_jitter * delay.jitter_multiplier)
        if time.time() + seconds > ctx.task.deadline:
            raise PermanentError(f"a wait of {seconds:g} s would outlast the stack's timeout")
        await asyncio.sleep(seconds)
