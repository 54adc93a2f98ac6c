import asyncio
import time

import pytest

from stackroll.bus.in_process import InProcessBus
from stackroll_schemas.tasks import Directive, Task, TaskBatch
from stackroll_workers.resource_type import Done, Managed, PropertyModel, TemporaryError
from stackroll_workers.runner import Worker
from tests.support.waiting import eventually


class Rig:
    """A worker with one type, whose create is the test's function."""

    def __init__(self, folder):
        self.folder, self.bus, self.results, self.leases = folder, InProcessBus(), [], []

    async def start(self, create, *, claimed=False, **options):
        async def collect(report):
            self.results += report.results
            self.leases += report.leases

        members = {
            "name": "T",
            "Properties": PropertyModel,
            "claimed": claimed,
            "create": lambda _, ctx, want: create(ctx),
        }
        self.worker = Worker(self.bus, {"T": type("T", (Managed,), members)}, self.folder, **options)
        await self.bus.consume_reports(0, collect)
        await self.worker.start()

    async def send(self, count=1, **fields):
        common = {
            "stack_id": "s",
            "step": 1,
            "attempt": 1,
            "project": "p",
            "stack": "s",
            "operation": 1,
            "type": "T",
        }
        common |= {"verb": "create", "properties": {}, "deadline": time.time() + 60} | fields
        tasks = [Task(resource=n, path=f"r{n}", key=f"k{n}", **common) for n in range(count)]
        await self.bus.send_tasks(TaskBatch(type="T", seat=0, lease=0.4, tasks=tasks))

    async def outcomes(self, count=1):
        await eventually(lambda: len(self.results) >= count)
        return [(result.outcome, result.reason) for result in self.results]


@pytest.fixture
async def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    if not rig.worker._stopping:
        await rig.worker.stop(0)
    await rig.bus.close()


async def forever(ctx):
    await asyncio.Future()


async def test_concurrency_is_bounded(rig):
    running, most = set(), 0

    async def create(ctx):
        nonlocal most
        running.add(ctx.key)
        most = max(most, len(running))
        await asyncio.sleep(0.005)
        running.remove(ctx.key)
        return Done(ctx.key)

    await rig.start(create, concurrency=3)
    await rig.send(20)
    assert await rig.outcomes(20) == [("succeeded", "")] * 20
    assert most == 3


async def test_a_slow_task_holds_a_lease_and_not_its_neighbours(rig):
    async def create(ctx):
        return await forever(ctx) if ctx.key == "k0" else Done(ctx.key)

    await rig.start(create)
    await rig.send(2)
    await eventually(lambda: sum(lease.resource == 0 for lease in rig.leases) >= 3)
    assert [result.resource for result in rig.results] == [1]


async def test_a_brief_fault_is_retried(rig):
    faults = [TemporaryError("busy"), ConnectionResetError()]

    async def create(ctx):
        if faults:
            raise faults.pop()
        return Done("id")

    await rig.start(create)
    await rig.send()
    assert await rig.outcomes() == [("succeeded", "")]


async def test_an_unexpected_error_is_a_failure_without_its_secret(rig):
    async def create(ctx):
        raise KeyError("pass\nword")

    await rig.start(create)
    await rig.send(secrets=["pass\nword"])
    assert await rig.outcomes() == [("failed", "KeyError: '******'")]


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError])
async def test_a_verb_cannot_end_the_worker_or_vanish(rig, error):
    async def create(ctx):
        raise error("of its own")

    await rig.start(create)
    await rig.send()
    assert await rig.outcomes() == [("failed", f"{error.__name__}: of its own")]


async def test_an_object_whose_attributes_cannot_be_sent_is_still_named(rig):
    async def create(ctx):
        return Done("made", {"socket": object()})

    await rig.start(create)
    await rig.send()
    await rig.outcomes()
    assert [(result.outcome, result.physical_id) for result in rig.results] == [("failed", "made")]


async def test_a_task_ends_at_its_deadline(rig):
    await rig.start(forever)
    await rig.send(deadline=time.time() + 0.1)
    [(outcome, reason)] = await rig.outcomes()
    assert outcome == "failed"
    assert "timeout" in reason


async def test_a_claimed_task_starts_when_granted_and_stops_when_revoked(rig):
    states = []

    async def create(ctx):
        states.append("started")
        try:
            await forever(ctx)
        finally:
            states.append("stopped")

    await rig.start(create, claimed=True)
    await rig.send()
    await eventually(lambda: len(rig.leases) >= 2)
    assert states == []
    await rig.bus.send_directive(rig.worker.id, Directive(granted=[rig.leases[0].run]))
    await eventually(lambda: states == ["started"])
    await rig.bus.send_directive(rig.worker.id, Directive(revoked=[rig.leases[0].run]))
    await eventually(lambda: states == ["started", "stopped"])
    assert await rig.outcomes() == [("returned", "")]
    assert rig.results[0].granted, "it may have had its effect, and the coordinator must hear of that"


async def test_stopping_finishes_what_it_can_and_hands_back_the_rest(rig):
    stopping = asyncio.Event()

    async def create(ctx):
        await (stopping.wait() if ctx.key == "k0" else forever(ctx))
        return Done(ctx.key)

    await rig.start(create)
    await rig.send(2)
    await eventually(lambda: rig.leases)
    asyncio.get_running_loop().call_soon(stopping.set)
    await rig.worker.stop(grace=0.3)
    assert await rig.outcomes(2) == [("succeeded", ""), ("returned", "")]
