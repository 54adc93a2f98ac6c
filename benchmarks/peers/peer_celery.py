"""Celery: warm prefork workers, late acks, confirmed persistent messages, results in PostgreSQL.

Options: workers; prefetch (per worker process).
"""

import json
import os
import sys
import time
from typing import Any

import psycopg
from celery import Celery, chain, group

from benchmarks.peers.case import AMQP_URL, SMALL, Case, background, scratch_database

WARM_UP = 20
QUEUE = os.environ.setdefault("PEER_BENCH_QUEUE", f"peer-bench-{os.getpid()}")  # workers inherit it

app = Celery(broker=AMQP_URL)
app.conf.update(
    task_default_queue=QUEUE,
    task_acks_late=True,
    task_default_delivery_mode="persistent",
    broker_transport_options={"confirm_publish": True},
    database_engine_options={"pool_size": 2},
    worker_enable_remote_control=False,
)


@app.task(name="add_one")
def add_one(value: int) -> int:
    return value + 1


def start_chain(value: int, n: int) -> Any:
    return chain(add_one.s(value), *(add_one.s() for _ in range(n - 1))).delay()


def wait(db: psycopg.Connection[Any], tasks: int) -> None:
    """Poll on one connection: AsyncResult opens a new one per call, which would dominate."""
    while db.execute("SELECT count(*) FROM celery_taskmeta WHERE status = 'SUCCESS'").fetchone() != (tasks,):
        time.sleep(0.01)


def measure(case: Case, db: psycopg.Connection[Any]) -> None:
    for _ in range(WARM_UP):
        add_one.delay(0)
    wait(db, WARM_UP)
    with case.timed():
        if case.shape == "wide":
            results = group(add_one.s(i) for i in range(case.n)).delay().results
        elif case.shape == "chain":
            results = [start_chain(0, case.n)]
        else:
            results = [start_chain(i, SMALL) for i in range(case.n)]
        wait(db, WARM_UP + case.tasks)
    stored = dict(db.execute("SELECT task_id, result FROM celery_taskmeta").fetchall())
    case.check([json.loads(stored[result.id]) for result in results])


def run(case: Case) -> None:
    with scratch_database() as url, psycopg.connect(url, autocommit=True) as db:
        os.environ["CELERY_RESULT_BACKEND"] = "db+postgresql+psycopg://" + url.split("://", 1)[1]
        app.AsyncResult("none").ready()  # creates the tables before the workers race to
        try:
            with background(
                *(sys.executable, "-W", "ignore", "-m", "celery", "-A", __name__, "worker", "-l", "ERROR"),
                f"--concurrency={case.option('workers', 2)}",
                f"--prefetch-multiplier={case.option('prefetch', 32)}",
                *("--without-gossip", "--without-mingle", "--without-heartbeat"),
            ):
                measure(case, db)
        finally:
            with app.connection_for_write() as connection:
                connection.default_channel.queue_delete(QUEUE)
                connection.default_channel.exchange_delete(QUEUE)
