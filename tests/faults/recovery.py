"""How soon work goes on after a process is lost, with the default lease.

    python -m tests.faults.recovery

A script is running when the signal is sent, and ends just after. The time is from the signal to the start
of the script that depends on it.
"""

import asyncio
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from tests.faults.cluster import Cluster, private_rabbit
from tests.support.services import PrivatePostgres
from tests.support.waiting import eventually

CASES = [
    (fault, roles)
    for fault in ("killed", "terminated", "frozen")
    for roles in (["coordinator"], ["worker"], ["coordinator", "worker"])
]


async def seconds_to_resume(cluster, fault, roles):
    world, victims = cluster.world, {"coordinator": cluster.coordinators[0], "worker": cluster.workers[0]}
    async with AsyncExitStack() as faults:
        with world.held():
            work = asyncio.create_task(cluster.take_to("app", "v1", victims["coordinator"]))
            await eventually(lambda: world.scripts_running("app"))
            cluster.workers[1].start()
            await cluster.ready()
            began = time.monotonic()
            striking = asyncio.gather(
                *(faults.enter_async_context(getattr(victims[r], fault)()) for r in roles)
            )
            await asyncio.sleep(0.05)
        await eventually(lambda: sum(line[0] == "begin" for line in world.journal("app")) > 1)
        seconds = time.monotonic() - began
        await asyncio.gather(striking, work)
    return seconds


async def main():
    with PrivatePostgres() as postgres, private_rabbit() as rabbit:
        for fault, roles in CASES:
            with tempfile.TemporaryDirectory() as folder:
                async with Cluster(Path(folder), postgres, rabbit).running(workers=1) as cluster:
                    seconds = await seconds_to_resume(cluster, fault, roles)
            print(f"{seconds:5.1f} s  {' and '.join(roles)} {fault}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
