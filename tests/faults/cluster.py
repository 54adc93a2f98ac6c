"""Two coordinators and two workers as real processes, on private servers, and the faults that they meet.

Each fault is a context: it lasts for the block, and is then put right.
"""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import httpx

from tests.faults import outsiders
from tests.faults.outsiders import PATIENCE, Outsiders
from tests.faults.world import BAD_RELEASE, World
from tests.support import services
from tests.support.commands import Stackroll
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, free_port

PASSWORD = "marker-of-a-password"
QUEUE_TYPE = os.environ.get("STACKROLL_QUEUE_TYPE", "classic")


def private_rabbit(config=""):
    rabbit = services.PrivateRabbit(config=f"default_pass = {PASSWORD}\n{config}")
    rabbit.url = rabbit.url.replace(":guest@", f":{PASSWORD}@")
    return rabbit


class Member:
    """A daemon, with a proxy of its own to each server that it uses."""

    def __init__(self, stackroll, name, arguments, proxies, port=None):
        self._stackroll, self.name, self._arguments, self.proxies = stackroll, name, arguments, proxies
        self.url = port and f"http://127.0.0.1:{port}"
        self.process, self.logs = None, []

    def start(self):
        env = {f"STACKROLL_{server.upper()}": proxy.url for server, proxy in self.proxies.items()}
        self.process = self._stackroll.start(*self._arguments, env=env)
        self.logs.append(self.process.log)

    async def ready(self):
        async def is_ready():
            assert self.process.poll() is None, f"{self.name} has ended:\n{self.process.log.read_text()}"
            if not self.url:
                return '"working"' in self.process.log.read_text()
            await asyncio.sleep(0.1)
            with suppress(httpx.TransportError):
                async with httpx.AsyncClient(trust_env=False, verify=False) as client:
                    return (await client.get(f"{self.url}/healthz")).is_success
            return False

        await eventually(is_ready, self.name, PATIENCE)

    @asynccontextmanager
    async def ended(self, number):
        await self.ready()
        self.process.send_signal(number)
        code = await asyncio.to_thread(self.process.wait, PATIENCE)
        assert code == (0 if number == signal.SIGTERM else -number), f"{self.name} ended with {code}"
        yield
        self.start()

    def killed(self):
        return self.ended(signal.SIGKILL)

    def terminated(self):
        return self.ended(signal.SIGTERM)

    @asynccontextmanager
    async def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    @asynccontextmanager
    async def cut_from(self, server):
        with self.proxies[server].cut():
            yield

    @asynccontextmanager
    async def deaf_to(self, server):
        with self.proxies[server].silent():
            yield


class Cluster:
    def __init__(self, folder, postgres, rabbit, *, lease=None, pause=0, env=None):
        """With no `postgres`, the coordinators share a SQLite file."""
        self.postgres, self.rabbit, self.world = postgres, rabbit, World(folder / "world", pause)
        self.stackroll = Stackroll(folder)
        self.stackroll.env |= {"STACKROLL_QUEUE_TYPE": QUEUE_TYPE, **(env or {})}
        if lease:
            self.stackroll.env["STACKROLL_LEASE"] = str(lease)
        self._releases = {}

    @asynccontextmanager
    async def running(self, *, workers=2):
        """The second worker may be left for the test to start, so that it knows who has the tasks."""
        async with AsyncExitStack() as stack:
            servers = {"broker": self.rabbit.url}
            services.empty_vhost(self.rabbit.url, outsiders.QUEUES)
            if self.postgres:
                self.database_url = services.create_database(self.postgres.url)
                servers["database"] = self.database_url.replace("postgres@", f"postgres:{PASSWORD}@")

            async def member(name, arguments, port=None):
                used = servers if port else {"broker": servers["broker"]}
                proxies = {name: await stack.enter_async_context(Proxy(url)) for name, url in used.items()}
                return Member(self.stackroll, name, [*arguments, "--allow-local"], proxies, port)

            serve = ["serve", "--no-auth", "--no-workers", "--allow-hook-host", "127.0.0.1", "--listen"]
            self.coordinators = [
                await member(f"coordinator {n}", [*serve, f"127.0.0.1:{port}"], port)
                for n, port in enumerate((free_port(), free_port()))
            ]
            self.workers = [await member(f"worker {n}", ["worker"]) for n in range(2)]
            stack.enter_context(self.stackroll)
            for started in (*self.coordinators, *self.workers[:workers]):
                started.start()
            await self.ready()
            await asyncio.to_thread(self.rabbit.write_down_queues)
            urls = [coordinator.url for coordinator in self.coordinators]
            self.outsiders = await stack.enter_async_context(Outsiders(self.world, self.rabbit.url, urls))
            yield self

    @property
    def members(self):
        return [member for member in (*self.coordinators, *self.workers) if member.process]

    async def ready(self):
        for member in self.members:
            await member.ready()

    async def take_to(self, stack, release, through=None):
        """Create the stack, roll it or, with no release, delete it. Then audit the world."""
        job = {"action": "delete", "stack": stack}
        if release:
            template = self.world.template(stack, release, self.outsiders.hook_url)
            job |= {"action": "apply", "template": template, "allow_destroy": True}
        self.world.note(stack, "submit", release or "delete")
        try:
            reply = await self.outsiders.run(job, through and through.url)
        except TimeoutError:
            raise AssertionError(f"{stack} is stuck after {self.world.journal(stack)[-3:]}") from None
        assert reply.get("status") == ("failed" if release == BAD_RELEASE else "completed"), reply
        self.world.note(stack, "outcome", reply["status"])
        if release != BAD_RELEASE:
            self._releases[stack] = release
        self.world.audit(stack, self._releases[stack])

    async def audit(self):
        """At the end: every process lives, nothing has moved since, and no log has a bug or a password."""
        await self.ready()
        events = await self.outsiders.audit_events()
        for stack, release in self._releases.items():
            self.world.audit(stack, release)
        files = {path.name for path in (self.world.folder / "files").iterdir()}
        assert files <= self._releases.keys(), f"stray files: {files - self._releases.keys()}"
        for log in (log for member in self.members for log in member.logs):
            for line in log.read_text().splitlines():
                assert PASSWORD not in line, f"{log}: {line}"
                assert "traceback" not in line.lower(), f"{log}: {line}"
        return events

    @asynccontextmanager
    async def down(self, server, *number):
        await asyncio.to_thread(server.stop, *number)
        try:
            yield
        finally:
            await asyncio.to_thread(server.start)

    @asynccontextmanager
    async def database_disk_full(self):
        """PostgreSQL stops at the first write to its log that fails, and recovers once there is room."""
        await asyncio.to_thread(self.postgres.forbid_writes)
        await eventually(lambda: not self.postgres.running, "PostgreSQL to meet the limit")
        async with self.down(self.postgres):
            yield

    @asynccontextmanager
    async def broker_alarm(self):
        """As when its disk or memory is full: the broker stops reading from those who publish."""
        await asyncio.to_thread(self.rabbit.control, "set_disk_free_limit", "1000000GB")
        try:
            yield
        finally:
            await asyncio.to_thread(self.rabbit.control, "set_disk_free_limit", "50MB")
