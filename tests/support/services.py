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
import psutil
import pytest

from stackroll.bus import topology
from stackroll_workers.catalog import load_catalog
from tests.support.waiting import free_port, is_listening, wait_until

RUNNING_POSTGRES = os.environ.get("TEST_POSTGRES", "postgresql://postgres@127.0.0.1:5432/postgres")
RABBITMQ_SERVER = os.environ.get("TEST_RABBITMQ_SERVER")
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
    with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
        return execute(url, "SELECT 1 FROM pg_roles WHERE rolname = user AND (rolcreatedb OR rolsuper)")
    return False


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class PrivateServer:
    """A server that a test may stop and start. Use it in a `with`, which leaves no process or file behind."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="stackroll-test-"))
        self.port, self.process = free_port(), None

    def spawn(self, argv, **options):
        with (self.folder / "log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(argv, **streams, cwd=self.folder, start_new_session=True, **options)

    def start(self):
        raise NotImplementedError

    def await_start(self, answers):
        def ready():
            assert self.running, (self.folder / "log").read_text(errors="replace")[-4000:]
            return answers()

        wait_until(ready, f"{type(self).__name__} to start", timeout=170)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def family(self):
        """The server and its children, some of which leave its process group."""
        if not self.running:
            return []
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def stop(self, number=signal.SIGKILL):
        if family := self.family():
            os.killpg(self.process.pid, number)
            self.process.wait()
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            wait_until(lambda: all(map(_has_ended, family)), "the server's children to end")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()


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
        options = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        assert self.spawn([initdb, *options], user=self.user).wait() == 0, (self.folder / "log").read_text()

    def start(self):
        options = ["-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", self.folder]
        self.process = self.spawn([self.programs / "postgres", *options], user=self.user)
        self.await_start(lambda: _answers(self.url))

    def stop(self, number=signal.SIGQUIT):
        """SIGQUIT is its immediate shutdown, after which it recovers as from a crash."""
        super().stop(number)

    def forbid_writes(self):
        """Until the next start, as on a full disk. A limit on a process is for its own user to set."""
        for process in self.family():
            self.spawn(["prlimit", "--pid", str(process.pid), "--fsize=0"], user=self.user).wait()


class PrivateRabbit(PrivateServer):
    """TEST_RABBITMQ_SERVER chooses the program. `config` is added to its rabbitmq.conf."""

    def __init__(self, program=None, config=""):
        # Debian's wrapper on PATH changes user, so prefer the script behind it.
        installed = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")
        self.program = program or RABBITMQ_SERVER or installed
        if not self.program:
            pytest.skip("RabbitMQ is neither running nor installed")
        super().__init__()
        self.url, self._port_mapper = f"amqp://guest:guest@127.0.0.1:{self.port}/", None
        (self.folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{self.port}\n{config}\n")
        (self.folder / "plugins").write_text("[].\n")
        self.env = os.environ | {
            "HOME": str(self.folder),
            "PATH": f"{Path(self.program).parent}:{os.environ['PATH']}",  # Its own Erlang, if it has one.
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_NODENAME": f"stackroll-test-{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "rabbitmq-env.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}"
            ),
        }

    def start(self):
        if not self._port_mapper:  # Otherwise Erlang starts one as a daemon, which outlives the tests.
            self._port_mapper = self.spawn(["epmd", "-address", "127.0.0.1"], env=self.env)
            wait_until(lambda: is_listening(int(self.env["ERL_EPMD_PORT"])), "epmd to start")
        self.process = self.spawn([self.program], env=self.env)
        self.await_start(lambda: is_listening(self.port))

    def write_down_queues(self):
        """RabbitMQ 3.10 never recovers a quorum queue if it is killed just after that was first declared."""
        self.control("eval", "[dets:sync(Table) || Table <- dets:all()].")

    def control(self, *arguments):
        argv = [Path(self.program).with_name("rabbitmqctl"), *arguments]
        assert self.spawn(argv, env=self.env).wait() == 0, (self.folder / "log").read_text()[-2000:]

    def close(self):
        super().close()
        if self._port_mapper:
            self._port_mapper.kill()
            self._port_mapper.wait()


@contextmanager
def any_postgres():
    if USE_RUNNING and _answers(RUNNING_POSTGRES):
        yield RUNNING_POSTGRES
    else:
        with PrivatePostgres() as server:
            yield server.url


def create_database(server_url):
    name = f"stackroll_test_{uuid.uuid4().hex[:12]}"
    execute(server_url, f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


@contextmanager
def new_database(server_url):
    url = create_database(server_url)
    try:
        yield url
    finally:
        execute(server_url, f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def _rabbitmqctl(*arguments):
    return subprocess.run(["rabbitmqctl", "-q", *arguments], capture_output=True, timeout=120).returncode == 0


@contextmanager
def any_rabbit_vhost():
    name = f"stackroll-test-{uuid.uuid4().hex[:12]}"
    usable = USE_RUNNING and not RABBITMQ_SERVER and is_listening(5672) and shutil.which("rabbitmqctl")
    if usable and _rabbitmqctl("add_vhost", name):
        try:
            assert _rabbitmqctl("set_permissions", "-p", name, "guest", ".*", ".*", ".*")
            yield f"amqp://guest:guest@127.0.0.1:5672/{name}"
        finally:
            _rabbitmqctl("delete_vhost", name)
    else:
        with PrivateRabbit() as server:
            yield server.url


def empty_vhost(url, others=()):
    """Making a vhost takes seconds, so tests share one. Hook queues stay: give yours names of their own."""
    queues = [topology.JOBS, topology.DEAD]
    for kind in ("classic", "quorum"):
        queues += [topology.reports(seat, kind) for seat in range(8)]
        queues += [topology.tasks(name, kind) for name in (*load_catalog(), "Test::Thing")]

    async def delete():
        async with await aio_pika.connect(url) as connection:
            channel = await connection.channel()
            for name in (*(queue.name for queue in queues), *others):
                await channel.queue_delete(name)

    run_apart(delete())
