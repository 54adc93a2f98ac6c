"""DBOS on PostgreSQL, warm, in one process. Each task goes through a durable queue.

Options: poll_ms; workers; local=1 runs a workflow's tasks as checkpointed steps in place,
which is the usual DBOS style for a sequence but cannot spread them over machines.
"""

from dbos import DBOS

from benchmarks.peers.case import SMALL, Case, scratch_database


@DBOS.step()
def add_one(value: int) -> int:
    return value + 1


@DBOS.workflow()
def task(value: int) -> int:
    return value + 1


@DBOS.workflow()
def wide(n: int, poll: float) -> list[int]:
    handles = [DBOS.enqueue_workflow("tasks", task, i) for i in range(n)]
    return [handle.get_result(polling_interval_sec=poll) for handle in handles]


@DBOS.workflow()
def chain(value: int, n: int, poll: float, local: bool) -> int:
    for _ in range(n):
        if local:
            value = add_one(value)
        else:
            value = DBOS.enqueue_workflow("tasks", task, value).get_result(polling_interval_sec=poll)
    return value


def measure(case: Case) -> None:
    poll, local = case.option("poll_ms", 10) / 1000, bool(case.option("local", 0))
    for queue in ("tasks", "workflows"):
        DBOS.register_queue(queue, polling_interval_sec=poll, worker_concurrency=case.option("workers", 32))
    chain(0, 1, poll, False)  # warm up, and wait until both queues are polled
    DBOS.enqueue_workflow("workflows", chain, 0, SMALL, poll, True).get_result(polling_interval_sec=poll)
    with case.timed():
        if case.shape == "wide":
            results = wide(case.n, poll)
        elif case.shape == "chain":
            results = [chain(0, case.n, poll, local)]
        else:
            handles = [
                DBOS.enqueue_workflow("workflows", chain, i, SMALL, poll, local) for i in range(case.n)
            ]
            results = [handle.get_result(polling_interval_sec=poll) for handle in handles]
    case.check(results)


def run(case: Case) -> None:
    with scratch_database() as url:
        DBOS(
            config={
                "name": "peer-bench",
                "system_database_url": url,
                "log_level": "ERROR",
                "enable_otlp": False,
            }
        )
        DBOS.launch()
        try:
            measure(case)
        finally:
            DBOS.destroy()
