"""Attempts whose results are lost after the cloud has acted."""

from stackroll_workers import performing
from stackroll_workers.resource_type import PermanentError
from tests.support.engines import apply


async def up_despite_lost_results(session, template, monkeypatch):
    """From now on every verb runs twice. The first create of each resource also fails before its id is
    stored, so the next `up` has to find the object in order to delete it."""
    call, lost, twins = performing._call, set(), []

    async def twice(kind, ctx):
        first, second = await call(kind, ctx), await call(kind, ctx)
        if first and first.physical_id != second.physical_id:
            twins.append(ctx.task.path)
        if ctx.task.verb == "create" and ctx.task.path not in lost:
            lost.add(ctx.task.path)
            raise PermanentError("its result was lost")
        return second

    monkeypatch.setattr(performing, "_call", twice)
    while (reply := await apply(session, template)).status != "completed":
        assert "its result was lost" in reply.reason
    assert twins == []
