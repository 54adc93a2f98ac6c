import time

import pytest

from stackroll.errors import Refused
from stackroll.store.retention import KEPT_REVISIONS
from stackroll_schemas.jobs import DeleteJob, RollbackJob
from tests.operating.sample_store import fill
from tests.support.engines import admin_session, apply, run
from tests.support.templates import attr, hot, outputs, simulated


def version(number):
    return hot({"a": simulated(value=number)}, outputs=outputs(n=attr("a", "output")))


async def positions(session, stack, after):
    return [
        position async for page in session.event_pages(stack, after, follow=False) for position, _ in page
    ]


async def test_what_is_old_goes_and_a_reader_is_told_and_the_stack_goes_on(settings):
    async with admin_session(settings) as session:
        gone = await apply(session, version(0), "gone", id="old-job")
        await run(session, DeleteJob(stack="gone"))
        for number in range(1, KEPT_REVISIONS + 3):
            old = await apply(session, version(number))
        await session.settle()
        cutoff, fed = time.time(), len(await positions(session, None, 0))
        await apply(session, version(1), "young", id="new-job")
        await session.settle()

        pruned = await session.engine.store.retention.prune(cutoff)
        assert (pruned.stacks, pruned.revisions) == (1, 2)
        assert (await session.job("new-job")).status == "completed"
        for vanished in (session.job("old-job"), session.show(gone.stack_id)):
            with pytest.raises(Refused, match="there is no"):
                await vanished
        assert "revision 1" in (await run(session, RollbackJob(stack="app", revision=1))).reason

        last = await run(session, RollbackJob(stack="app"))
        await session.settle()
        assert (await session.outputs("app")).values == {"n": str(KEPT_REVISIONS + 1)}
        assert await positions(session, "app", old.sequence) == [*range(old.sequence + 1, last.sequence + 1)]
        assert await positions(session, None, 0) == await positions(session, None, fed)
        assert (await positions(session, None, fed))[0] == fed + 1
        for stack in ("app", None):
            with pytest.raises(Refused, match="expired"):
                await positions(session, stack, 3)


async def test_a_running_operation_loses_nothing_that_it_needs(settings):
    await fill(settings)
    async with admin_session(settings) as session:
        await session.engine.store.retention.prune(time.time())
        assert (await session.job("second")).status == "accepted"
        assert len(await session.gates()) == 1
        assert len(await session.history("app")) == 2
