"""OS::Heat::TestResource, which goes through a worker and does what it is told."""

import asyncio
from collections.abc import Mapping, Set
from typing import Annotated, Any

from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import (
    Change,
    Context,
    Done,
    ForcesReplacement,
    Managed,
    PermanentError,
    PropertyModel,
)


class ActionWaits(PropertyModel):
    create: float | None = None
    update: float | None = None
    delete: float | None = None


class SimulatedProperties(PropertyModel):
    value: String = "test_string"
    """What the attribute `output` gives."""
    fail: Boolean = False
    """Make create and update fail."""
    update_replace: Boolean = False
    """Replace the resource when `value` changes."""
    update_replace_value: Annotated[String | None, ForcesReplacement] = None
    """A change of this replaces the resource."""
    wait_secs: float = 0
    """How long each action takes. A negative number never ends."""
    action_wait_secs: ActionWaits | None = None
    """The same, for single actions."""
    attr_wait_secs: float = 0
    """Has no effect: attributes are stored, so reading one never waits."""
    constraint_prop_secs: float = 0
    """Has no effect: validation never waits."""
    client_name: String = ""
    """Has no effect: no cloud is polled."""
    entity_name: String = ""
    """Has no effect, likewise."""


class SimulatedResource(Managed[SimulatedProperties]):
    """For trying out templates and the engine: it can wait, fail and ask to be replaced."""

    name = "OS::Heat::TestResource"
    Properties = SimulatedProperties
    attributes = {"output": "The property `value`."}
    claimed = False

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        replaces = "value" in changed and new.get("update_replace")
        return Change.REPLACE if replaces else super().change(new, changed)

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        return {"output": properties.get("value")}

    async def create(self, ctx: Context, want: SimulatedProperties) -> Done:
        await _wait(ctx, want)
        if want.fail:
            raise PermanentError("the property 'fail' is set")
        return Done(ctx.physical_id, {"output": want.value})

    async def update(self, ctx: Context, have: SimulatedProperties, want: SimulatedProperties) -> Done:
        return await self.create(ctx, want)

    async def delete(self, ctx: Context, have: SimulatedProperties) -> None:
        if ctx.task.physical_id:
            await _wait(ctx, have)


async def _wait(ctx: Context, properties: SimulatedProperties) -> None:
    seconds = getattr(properties.action_wait_secs, ctx.task.verb, None)
    if seconds := properties.wait_secs if seconds is None else seconds:
        await (asyncio.sleep(seconds) if seconds > 0 else asyncio.Future())
