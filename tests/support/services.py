"""PostgreSQL and RabbitMQ for tests: those that are running, or private ones from the installed programs."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import aio_pika
import asyncpg
import pytest

from stackroll.bus import topology
from stackroll_workers.catalog import load_catalog
from tests.support.waiting import free_port, is_listening, wait_until

RUNNING_POSTGRES = os.environ.get("TEST_POSTGRES", "postgresql://postgres@127.0.0.1:5432/postgres")
USE_RUNNING = not os.environ.get("TEST_PRIVATE_SERVERS")


def run_apart(coroutine):
    """On a thread of its own, so that it also works under a test's running loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def execute(url, statement):
    async def run():
        connection = await asyncpg.connect(url, timeout=10)
        try:
            return await connection.fetch(statement)
        finally:
            await connection.close()

    return run_apart(run())


def _answers(url):
    with suppress(OSError, asyncpg.PostgresError):
        return execute(url, "SELECT 1 FROM pg_roles WHERE rolname = user AND (rolcreatedb OR rolsuper)")
    return False


class PrivateServer:
    """A server that a test may stop and start."""

    def __init__(self):
        self.folder, self.port, self.process = (
            Path(tempfile.mkdtemp(prefix="stackroll-test-")),
            free_port(),
            None,
        )

    def spawn(self, argv, **options):
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                argv, stdout=log, stderr=log, cwd=self.folder, start_new_session=True, **options
            )

    def stop(self, number=signal.SIGKILL):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, number)
            self.process.wait()

    def start(self):
        raise NotImplementedError

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class PrivatePostgres(PrivateServer):
    def __init__(self):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not initdb:
            pytest.skip("PostgreSQL is neither running nor installed")
        super().__init__()
        self.programs, self.url = Path(initdb).parent, f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(self.folder, self.user)
        assert (
            self.spawn(
                [initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"], user=self.user
            ).wait()
            == 0
        )

    def start(self):
        argv = [
            self.programs / "postgres",
            "-D",
            "data",
            "-p",
            str(self.port),
            "-h",
            "127.0.0.1",
            "-k",
            self.folder,
        ]
        self.process = self.spawn(argv, user=self.user)
        wait_until(lambda: _answers(self.url), "PostgreSQL to start")

    def stop(self, number=signal.SIGQUIT):
        """SIGQUIT is its immediate shutdown, after which it recovers as from a crash."""
        super().stop(number)


class PrivateRabbit(PrivateServer):
    def __init__(self, program=None):
        # Debian's wrapper on PATH changes user, so prefer the script behind it.
        self.program = program or shutil.which(
            "rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}"
        )
        if not self.program:
            pytest.skip("RabbitMQ is neither running nor installed")
        super().__init__()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        (self.folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{self.port}\n")
        (self.folder / "plugins").write_text("[].\n")
        self.env = os.environ | {
            "HOME": str(self.folder),
            "RABBITMQ_NODENAME": f"stackroll-test-{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }

    def start(self):
        self.process = self.spawn([self.program], env=self.env)
        wait_until(lambda: is_listening(self.port), "RabbitMQ to start", timeout=120)


@contextmanager
def any_postgres():
    if USE_RUNNING and _answers(RUNNING_POSTGRES):
        yield RUNNING_POSTGRES
    else:
        with PrivatePostgres() as server:
            yield server.url


@contextmanager
def new_database(server_url):
    name = f"stackroll_test_{uuid.uuid4().hex[:12]}"
    execute(server_url, f"CREATE DATABASE {name}")
    try:
        yield f"{server_url.rpartition('/')[0]}/{name}"
    finally:
        execute(server_url, f"DROP DATABASE {name} WITH (FORCE)")


def _rabbitmqctl(*arguments):
    return subprocess.run(["rabbitmqctl", "-q", *arguments], capture_output=True, timeout=120).returncode == 0


@contextmanager
def any_rabbit_vhost():
    name = f"stackroll-test-{uuid.uuid4().hex[:12]}"
    if USE_RUNNING and is_listening(5672) and shutil.which("rabbitmqctl") and _rabbitmqctl("add_vhost", name):
        try:
            assert _rabbitmqctl("set_permissions", "-p", name, "guest", ".*", ".*", ".*")
            yield f"amqp://guest:guest@127.0.0.1:5672/{name}"
        finally:
            _rabbitmqctl("delete_vhost", name)
    else:
        with PrivateRabbit() as server:
            yield server.url


def empty_vhost(url):
    """Making a vhost takes seconds, so tests share one. Hook queues stay: give yours names of their own."""
    queues = [topology.JOBS, topology.DEAD]
    for kind in ("classic", "quorum"):
        queues += [topology.reports(seat, kind) for seat in range(8)]
        queues += [topology.tasks(name, kind) for name in (*load_catalog(), "Test::Thing")]

    async def delete():
        async with await aio_pika.connect(url) as connection:
            channel = await connection.channel()
            for queue in queues:
                await channel.queue_delete(queue.name)

    run_apart(delete())
