"""What every case shares: its parameters, the clock, and scratch resources."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

AMQP_URL = "amqp://guest:guest@127.0.0.1/"
POSTGRES_URL = os.environ.get("TEST_POSTGRES", "postgresql://postgres@127.0.0.1/postgres")
SMALL = 5  # tasks in each workflow of the "many" shape


@dataclass
class Case:
    shape: str
    n: int
    options: dict[str, str]
    seconds: float = 0

    @property
    def tasks(self) -> int:
        return self.n * SMALL if self.shape == "many" else self.n

    def option(self, name: str, default: int) -> int:
        return int(self.options.get(name, default))

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds = time.perf_counter() - start

    def check(self, results: list[int]) -> None:
        """Every task adds one to its input, and inputs count up from zero."""
        expected = {
            "wide": [i + 1 for i in range(self.n)],
            "chain": [self.n],
            "many": [i + SMALL for i in range(self.n)],
        }[self.shape]
        require(results == expected, f"wrong results: {results[:5]}...")


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise RuntimeError(problem)


@contextlib.contextmanager
def background(*command: str) -> Iterator[None]:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(3)
        except subprocess.TimeoutExpired:
            process.kill()


@contextlib.contextmanager
def scratch_database() -> Iterator[str]:
    """Yield the URL of a new PostgreSQL database, and drop it afterwards."""
    import psycopg

    name = f"peer_bench_{os.getpid()}"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(POSTGRES_URL)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
