"""Real coordinators and workers, as simulated processes around one store, one broker and one world."""

import asyncio
import atexit
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from structlog.testing import capture_logs

from stackroll.converge.state import Header, Resource
from stackroll.coordinator.coordinator import Coordinator
from stackroll.errors import Unavailable
from stackroll.service.access import Caller
from stackroll.service.engine import Engine
from stackroll.service.patrolling import check_regularly
from stackroll.service.submission import Submissions
from stackroll.settings import Settings
from stackroll.store.codec import Codec
from stackroll.store.records import Route
from stackroll.store.store import Store
from stackroll_schemas.jobs import Reply
from stackroll_schemas.sealing import Keyring
from stackroll_workers.catalog import load_catalog
from stackroll_workers.runner import Worker
from tests.simulation.broker import Broker, SimulatedBus
from tests.simulation.chaos import LEASE
from tests.simulation.loop import Process, VirtualLoop
from tests.simulation.store import SimulatedDatabase
from tests.simulation.world import Host, Installed, Server, Volume, World

TYPES = [Server, Volume, Host, Installed]
CATALOG = {**load_catalog(), **{kind.name: kind for kind in TYPES}}
KEYRING = Keyring(Keyring.new_key())
PROJECT = "default"
_HEARTBEAT_SECONDS = 10


@cache
def _folder():
    folder = Path(tempfile.mkdtemp(prefix="stackroll-simulation-"))
    atexit.register(shutil.rmtree, folder)
    return folder


def simulate(story, chaos, **settings):
    """Run `story(cluster)` on a new virtual loop."""

    async def main():
        return await story(Cluster(chaos, logs, **settings))

    with capture_logs() as logs:
        return VirtualLoop().run(main(), chaos.rng)


class Node(Process):
    """A coordinator or a worker."""

    def __init__(self, cluster, name):
        super().__init__(name)
        self.cluster, self.world, self.bus = cluster, cluster.world, SimulatedBus(cluster.broker, self)
        self.coordinator = self.submissions = self.patrol = self.worker = self.worker_id = None
        self.stopping = self.spared = False
        """From kills, freezes and lost reports: it is stopping, or only it knows what a stale run did."""

    def kill(self):
        self.alive = False
        self.bus.disconnect()
        self.cluster.nodes.remove(self)

    def freeze(self, seconds):
        self.frozen, later = True, self.cluster.broker.later
        later(seconds, self.thaw, self.cluster.chaos.rng)
        if seconds > _HEARTBEAT_SECONDS:
            later(_HEARTBEAT_SECONDS, self.cut_from_broker, seconds - _HEARTBEAT_SECONDS + 0.5)

    def cut_from_broker(self, seconds):
        self.bus.disconnect()
        self.cluster.broker.later(seconds, self.bus.reconnect)

    def stop(self):
        async def stop_and_exit():
            await (self.coordinator.stop() if self.coordinator else self.worker.stop(grace=1))
            self.kill()

        self.stopping, self.spared, self.submissions = True, True, None
        if self.patrol:
            self.patrol.cancel()
        self.spawn(stop_and_exit())

    def acts(self, *words):
        """It is about to cause something outside the store."""
        chaos = self.cluster.chaos
        chaos.note(*words)
        for seat in self.coordinator.seating.tenure.held.values() if self.coordinator else ():
            [(epoch,)] = self.cluster.sql("SELECT epoch FROM seats WHERE id = ?", [seat.id])
            chaos.require(epoch == seat.epoch, "fencing", self.name, "has lost its seat, and", *words)


class Cluster:
    def __init__(self, chaos, logs, **settings):
        self.chaos, self.logs, self.nodes = chaos, logs, []
        self.settings = Settings(_folder(), broker="simulated", lease=LEASE, **settings)
        self.broker, self.world = Broker(chaos), World(chaos, self._resource_of)
        self.store, self._codec = Store(SimulatedDatabase(chaos), KEYRING), Codec(KEYRING)
        self.sql, self._numbers = self.store.database.sql, count(1)
        self.patrolled = False
        """Whether the coordinators that are added look for scheduled checks."""

    def add_coordinator(self):
        async def start():
            while not node.coordinator:
                coordinator = Coordinator(
                    self.store, node.bus, KEYRING, CATALOG, self.settings, embedded=False
                )
                with suppress(Unavailable):
                    await coordinator.start()
                    engine = Engine(self.settings, KEYRING, CATALOG, self.store, node.bus, coordinator)
                    node.coordinator, node.submissions = coordinator, Submissions(engine)
                    if self.patrolled:
                        node.patrol = asyncio.create_task(check_regularly(engine))
                    return
                await asyncio.sleep(LEASE / 4)

        self.nodes.append(node := Node(self, f"coordinator-{next(self._numbers)}"))
        node.spawn(start())
        return node

    def add_worker(self, concurrency=128):
        self.nodes.append(node := Node(self, f"worker-{next(self._numbers)}"))
        types = {kind.name: kind for kind in TYPES}
        node.worker = Worker(node.bus, types, _folder(), concurrency=concurrency)
        node.worker_id = node.worker.id
        node.spawn(node.worker.start())
        return node

    async def submit(self, job, via=None):
        """As a producer does: to any server, and again under the same id until one has answered."""
        self.chaos.note("submits", job.id, job.action, job.stack)
        while True:
            if servers := [node for node in self.nodes if node.submissions and via in (None, node)]:
                node = self.chaos.rng.choice(servers)
                filing = node.spawn(node.submissions.file(Caller.admin(), job, Route("producer", job.id)))
                await asyncio.wait([filing], timeout=LEASE / 2)
                if filing.done() and not isinstance(filing.exception(), Unavailable):
                    return filing.result()[0]
            await asyncio.sleep(LEASE / 10)

    async def run(self, job, via=None, within=100 * LEASE):
        """Submit a job, and give its outcome."""
        await self.submit(job, via)
        await self.until(lambda: self.reply(job.id).final, f"job {job.id} to end", within)
        return self.reply(job.id)

    async def until(self, condition, what, within=100 * LEASE):
        deadline = self.chaos.now + within
        while not condition():
            self.chaos.require(self.chaos.now < deadline, "P6", "waited in vain for", what)
            await asyncio.sleep(LEASE / 40)

    async def settle(self):
        await self.until(lambda: not self.sql("SELECT 1 FROM stacks WHERE seat NOT NULL").fetchall(), "rest")

    def reply(self, job_id):
        [(reply,)] = self.sql("SELECT reply FROM jobs WHERE id = ?", [job_id])
        return Reply.model_validate_json(reply)

    def headers(self):
        return {
            key: self._codec.unpack(Header, row) for key, row in self.sql("SELECT id, header FROM stacks")
        }

    def resources(self, stack_id):
        rows = self.sql("SELECT body FROM resources WHERE stack_id = ?", [stack_id])
        return [self._codec.unpack(Resource, body) for (body,) in rows]

    def _resource_of(self, task):
        rows = self.sql(
            "SELECT body FROM resources WHERE stack_id = ? AND id = ?", [task.stack_id, task.resource]
        )
        return next((self._codec.unpack(Resource, body) for (body,) in rows.fetchall()), None)
