"""Temporal: the development server on a SQLite file, one warm Python worker, activities.

Options: local=1 uses local activities, which skip the task queue and share their commits.
"""

import asyncio
import socket
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.peers.case import SMALL, Case, background

SETTINGS = [
    "frontend.enableServerVersionCheck=false",
    "system.enableActivityEagerExecution=true",
    "frontend.rps=100000",
    "frontend.namespaceRPS=100000",
    "history.rps=100000",
    "history.transferProcessorMaxPollRPS=10000",  # the default of 20 puts 50 ms into every step
    "matching.rps=100000",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
]


@activity.defn
async def add_one(value: int) -> int:
    return value + 1


async def step(value: int, local: bool) -> int:
    execute = workflow.execute_local_activity if local else workflow.execute_activity
    return await execute(add_one, value, start_to_close_timeout=timedelta(minutes=1))


@workflow.defn
class Wide:
    @workflow.run
    async def run(self, n: int, local: bool) -> list[int]:
        return await asyncio.gather(*(step(i, local) for i in range(n)))


@workflow.defn
class Chain:
    @workflow.run
    async def run(self, value: int, n: int, local: bool) -> int:
        for _ in range(n):
            value = await step(value, local)
        return value


async def connect(port: int) -> Client:
    while True:
        try:
            return await Client.connect(f"127.0.0.1:{port}")
        except RuntimeError:  # still starting; the runner's timeout ends the wait
            await asyncio.sleep(0.2)


async def measure(case: Case, port: int) -> None:
    client, local = await connect(port), bool(case.option("local", 0))

    async def chain(name: str, value: int, n: int) -> int:
        return await client.execute_workflow(Chain.run, args=[value, n, local], id=name, task_queue="bench")

    async with Worker(
        client,
        task_queue="bench",
        workflows=[Wide, Chain],
        activities=[add_one],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=200,
    ):
        await chain("warm-up", 0, SMALL)
        with case.timed():
            if case.shape == "wide":
                results = await client.execute_workflow(
                    Wide.run, args=[case.n, local], id="wide", task_queue="bench"
                )
            elif case.shape == "chain":
                results = [await chain("chain", 0, case.n)]
            else:
                results = await asyncio.gather(*(chain(f"many-{i}", i, SMALL) for i in range(case.n)))
    case.check(results)


def run(case: Case) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with background(
        *("temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"),
        *("--log-level=never", "--db-filename=temporal.db"),
        *("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"),
        *(f"--dynamic-config-value={setting}" for setting in SETTINGS),
    ):
        asyncio.run(measure(case, port))
