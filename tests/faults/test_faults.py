"""Each fault strikes while one stack is being created, two are in gated rollouts and one is being deleted."""

import asyncio
import resource
import signal
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import psutil
import pytest

from tests.faults.cluster import Cluster, private_rabbit
from tests.faults.conftest import LEASE
from tests.faults.world import BAD_RELEASE
from tests.support.services import execute
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

TARGETS = {"created": "v1", "rolled": "v2", "aborted": BAD_RELEASE, "deleted": None}


@asynccontextmanager
async def striking(cluster, fault):
    """The first coordinator and the first worker have all the work, and each stack is in mid-script.

    The scripts end under the fault. The block gets the operations to wait for, and then the fault is over.
    """
    first, world = cluster.coordinators[0], cluster.world
    await asyncio.gather(*(cluster.take_to(stack, "v1", first) for stack in TARGETS if stack != "created"))
    async with AsyncExitStack() as stack:
        with world.held():
            work = asyncio.gather(*(cluster.take_to(*target, first) for target in TARGETS.items()))
            stack.callback(work.cancel)
            await eventually(lambda: all(map(world.scripts_running, TARGETS)), "a script in each stack")
            cluster.workers[1].start()
            await cluster.workers[1].ready()
            healing = await stack.enter_async_context(AsyncExitStack())
            await healing.enter_async_context(fault)
        yield work
        await healing.aclose()
        await work
    await cluster.audit()


LOSSES = {
    "coordinator killed": lambda cluster: cluster.coordinators[0].killed(),
    "coordinator terminated": lambda cluster: cluster.coordinators[0].terminated(),
    "coordinator cut from the database": lambda cluster: cluster.coordinators[0].cut_from("database"),
    "coordinator cut from the broker": lambda cluster: cluster.coordinators[0].cut_from("broker"),
    "worker killed": lambda cluster: cluster.workers[0].killed(),
    "worker terminated": lambda cluster: cluster.workers[0].terminated(),
    "worker frozen": lambda cluster: cluster.workers[0].frozen(),
    "worker cut from the broker": lambda cluster: cluster.workers[0].cut_from("broker"),
}


@pytest.mark.parametrize("loss", LOSSES)
async def test_the_others_finish_the_work_of_one_that_is_lost(cluster, loss):
    async with striking(cluster, LOSSES[loss](cluster)) as work:
        await work


OUTAGES = {
    "broker killed": lambda cluster: cluster.down(cluster.rabbit),
    "broker out of disk": lambda cluster: cluster.broker_alarm(),
    "database killed": lambda cluster: cluster.down(cluster.postgres),
    "database out of disk": lambda cluster: cluster.database_disk_full(),
}


@pytest.mark.parametrize("outage", OUTAGES)
async def test_work_goes_on_after_an_outage_that_outlasts_every_lease(cluster, outage):
    async with striking(cluster, OUTAGES[outage](cluster)) as work:
        await asyncio.sleep(LEASE * 1.5)
        assert not work.done()


async def test_work_goes_on_after_everything_was_killed_at_once(cluster):
    @asynccontextmanager
    async def power_cut():
        async with AsyncExitStack() as stack:
            async with AsyncExitStack() as dead:  # These come back first, and must wait for the servers.
                for member in cluster.members:
                    await dead.enter_async_context(member.killed())
                for server in (cluster.rabbit, cluster.postgres):
                    await stack.enter_async_context(cluster.down(server, signal.SIGKILL))
            yield

    async with striking(cluster, power_cut()):
        for member in cluster.members:
            await eventually(lambda log=member.process.log: "waiting to start" in log.read_text())


async def test_a_frozen_coordinator_that_wakes_commits_and_causes_nothing(cluster):
    def record():
        queries = [
            f"SELECT * FROM {table} ORDER BY 1, 2" for table in ("stacks", "resources", "events", "gates")
        ]
        rows = [execute(cluster.database_url, query) for query in queries]
        return rows, [cluster.world.journal(stack) for stack in TARGETS]

    sleeper = cluster.coordinators[0]
    async with striking(cluster, sleeper.frozen()) as work:
        await work
        await eventually(lambda: not execute(cluster.database_url, "SELECT 1 FROM stacks WHERE seat >= 0"))
        before = record()
    await asyncio.sleep(LEASE)  # Time for its old leases to run out, and for it to act on that.
    assert record() == before
    await cluster.take_to("rolled", None, sleeper)


async def test_a_task_may_run_and_wait_for_longer_than_the_brokers_ack_timeout(tmp_path, postgres):
    rabbit = private_rabbit("consumer_timeout = 500")
    (rabbit.folder / "advanced.config").write_text("[{rabbit, [{channel_tick_interval, 200}]}].\n")
    with rabbit:
        # One script fills a worker, so that the other tasks find no room.
        cluster = Cluster(tmp_path, postgres, rabbit, lease=LEASE, env={"STACKROLL_CONCURRENCY": "1"})
        async with cluster.running():
            with cluster.world.held():
                stacks = [f"s{n}" for n in range(4)]
                work = asyncio.gather(*(cluster.take_to(stack, "v1") for stack in stacks))
                await eventually(lambda: any(map(cluster.world.scripts_running, stacks)))
                await asyncio.sleep(LEASE * 2)
            await work
            await cluster.audit()


async def test_work_goes_on_after_sqlite_and_the_logs_have_had_no_room(tmp_path, rabbit):
    @asynccontextmanager
    async def disk_full():
        def limit(size):
            for coordinator in cluster.coordinators:
                process = psutil.Process(coordinator.process.pid)
                process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        limit(0)
        yield
        limit(resource.RLIM_INFINITY)

    async with (
        Cluster(tmp_path, None, rabbit, lease=LEASE).running(workers=1) as cluster,
        striking(cluster, disk_full()) as work,
        httpx.AsyncClient(trust_env=False, timeout=60) as client,
    ):
        job = {"action": "check", "stack": "rolled"}
        answer = await client.post(f"{cluster.coordinators[0].url}/v1/default/jobs", json=job)
        assert answer.status_code == httpx.codes.SERVICE_UNAVAILABLE
        await asyncio.sleep(LEASE * 1.5)
        assert not work.done()
