"""One seed's story: stacks are created, rolled, changed and deleted, while all around them fails."""

import asyncio
import json
from itertools import count
from unittest.mock import patch

from stackroll.coordinator import seating
from stackroll_schemas.jobs import ApplyJob, CancelJob, DeleteJob, VerdictJob
from stackroll_workers import runner
from tests.simulation.chaos import LEASE, Broken, Chaos
from tests.simulation.cluster import simulate
from tests.simulation.promises import Promises
from tests.simulation.stacks import Fleet, Graph, Hosted
from tests.simulation.tending import Tending

CHANCES = {
    "kill": 0.006,
    "freeze": 0.008,
    "delay": 0.002,
    "failed query": 0.01,
    "unanswered commit": 0.02,
    "late commit": 0.01,
    "failed publish": 0.03,
    "unconfirmed publish": 0.03,
    "lost message": 0.02,
    "repeated message": 0.1,
    "graceful stop": 0.15,
    "store outage": 0.06,
    "broker outage": 0.06,
    "cut from the store": 0.1,
    "cut from the broker": 0.15,
}
"""The last five are drawn once in half a lease, and the others at each commit, message or effect."""
PUBLIC_URL = "http://stackroll.invalid"


def play(seed):
    """Gives the run's `Chaos`, with its trace. Raises Broken, with the trace attached."""
    chaos = Chaos(seed)
    # Each seed leaves some faults out and turns the rest up, which reaches more states than one mixture.
    force = chaos.rng.choice([0.5, 1, 2])
    chaos.chances = {name: force * chance for name, chance in CHANCES.items() if chaos.rng.random() < 0.6}
    # Idle polling would be most of the cost of a run.
    with patch.object(seating, "POLL_SECONDS", LEASE / 4), patch.object(runner, "TICK_SECONDS", LEASE / 10):
        try:
            simulate(lambda cluster: Story(cluster).tell(hosted=seed % 5 == 4), chaos, public_url=PUBLIC_URL)
        except Broken as error:
            error.trace = chaos.trace
            error.add_note(f"replay it with: python -m tests.simulation {seed}")
            raise
    return chaos


class Story:
    def __init__(self, cluster):
        self.cluster, self.chaos, self.rng = cluster, cluster.chaos, cluster.chaos.rng
        self.promises, self._numbers, self._answering = Promises(cluster), count(1), []
        self._wanted = {"coordinator": self.rng.choice([1, 2, 2, 3]), "worker": self.rng.choice([1, 2, 2])}
        cluster.broker.on_hook = self._hear_hook

    async def tell(self, *, hosted):
        rng = self.rng
        weather = asyncio.create_task(self._weather())
        fleet = Fleet.drawn("fleet", rng)
        self.promises.watch_pool(fleet)
        stacks = rng.choice([[fleet], [fleet], [Graph("one")], [Graph("one")], [Graph("one"), Graph("two")]])
        if hosted:
            self.cluster.patrolled = True
            stacks = [Hosted.like(fleet)]
            tending = Tending(self.cluster, self.promises, *stacks)
        await asyncio.gather(*(self._use(stack) for stack in stacks))
        self.chaos.chances = {}
        self.chaos.note("the faults end")
        if hosted:
            await self._calm_down()
            await self._complete(self._apply(*stacks, sound=True))
            await tending.end()
        await self._calm_down()
        self.promises.check_world()
        if rng.random() < 0.3:
            await self._converge_and_delete(stacks[0])
        if hosted:
            await tending.stop()
        await self.promises.check_all()
        if weather.done():
            weather.result()

    async def _use(self, stack):
        """A user, who often does not wait for one request to end before making the next."""
        rng = self.rng
        kinds = ["apply", "apply", *rng.choice([[], ["apply"], ["apply"], ["cancel"]])]
        for number, kind in enumerate(kinds + ["delete"] * (rng.random() < 0.5)):
            identity = {"id": f"job-{next(self._numbers)}", "stack": stack.name}
            if kind == "apply":
                job = self._apply(stack, sound=number == 0)
            else:
                job = (
                    DeleteJob(**identity)
                    if kind == "delete"
                    else CancelJob(**identity, rollback=rng.random() < 0.5)
                )
            self.promises.note_job(job)
            self.chaos.blows = rng.choice([0, 1, 1, 2, 3])
            await self.cluster.submit(job)
            if rng.random() < 0.2:
                await self.cluster.submit(job)
            patience = self.chaos.now + (100 * LEASE if rng.random() < 0.6 else rng.expovariate(1 / LEASE))
            while self.chaos.now < patience and not self.cluster.reply(job.id).final:
                await asyncio.sleep(rng.uniform(0, LEASE / 10))

    def _apply(self, stack, *, sound):
        number = next(self._numbers)
        template, parameters = stack.template(self.rng, number, sound=sound)
        options = {"allow_destroy": True, "rollback_on_failure": self.rng.random() < 0.3}
        return ApplyJob(
            id=f"job-{number}", stack=stack.name, template=template, parameters=parameters, **options
        )

    async def _converge_and_delete(self, stack):
        """Whatever state the faults have left, the stack must still be usable."""
        cluster, job = self.cluster, self._apply(stack, sound=True)
        again = job.model_copy(update={"id": "again"})
        for job in (job, again, DeleteJob(id="last", stack=stack.name)):  # noqa: B020
            before = len(cluster.world.started)
            await self._complete(job)
            self.chaos.require(
                job is not again or len(cluster.world.started) == before, "P8", "it acted again"
            )
            await cluster.settle()
            self.promises.check_world()

    async def _complete(self, job):
        self.promises.note_job(job)
        reply = await self.cluster.run(job)
        self.chaos.require(reply.status == "completed", "P6", "with no fault,", job.id, reply.reason)

    async def _calm_down(self):
        """Until the frozen have woken, and what they have to say has reached even an empty seat."""
        cluster = self.cluster
        await cluster.until(lambda: all(n.bus.healthy and not n.frozen for n in cluster.nodes), "the frozen")
        await cluster.settle()
        await cluster.until(lambda: not cluster.world.running, "the stale runs")
        await asyncio.sleep(LEASE / 4)
        await cluster.until(lambda: not cluster.broker.backlog, "the queues to empty")
        await asyncio.gather(*self._answering)
        await cluster.settle()

    async def _weather(self):
        """Replaces the processes that have ended, and brings on the faults that take time."""
        cluster, chaos, rng = self.cluster, self.chaos, self.rng
        while True:
            for role, wanted in self._wanted.items():
                for _ in range(wanted - sum(node.name.startswith(role) for node in cluster.nodes)):
                    cluster.add_worker(rng.choice([1, 4])) if role == "worker" else cluster.add_coordinator()
            await asyncio.sleep(rng.uniform(0, LEASE))
            if cluster.nodes and chaos.blows > 0 and self._strike(rng.choice(cluster.nodes)):
                chaos.blows -= 1

    def _strike(self, node):
        chaos, seconds = self.chaos, self.rng.uniform(0.1, 2) * LEASE
        running = (node.coordinator or node.worker) and node.bus.healthy and not (node.spared or node.frozen)
        if running and chaos.strikes("graceful stop", node.name):
            node.stop()
        elif not node.stopping and chaos.strikes("cut from the broker", node.name):
            node.cut_from_broker(seconds)
        elif chaos.strikes("cut from the store", node.name):
            chaos.cut(("store", node), seconds)
        elif chaos.strikes("store outage"):
            chaos.cut("store", seconds)
        elif chaos.strikes("broker outage"):
            for each in [each for each in self.cluster.nodes if not each.stopping]:
                each.cut_from_broker(seconds + self.rng.random())
        else:
            return False
        return True

    def _hear_hook(self, body):
        """Mostly approves. It also aborts, keeps silent, and answers so late that a later gate is open."""
        message, rng = json.loads(body), self.rng
        if self.promises.note_hook_call(message):
            weights = [20, 2, 1] if self.chaos.chances else [1, 0, 0]
            if verdict := rng.choices(["approve", "abort", None], weights)[0]:
                pause = rng.choice([0, 0, 0, 1, 1, 7 * LEASE * rng.random()]) if self.chaos.chances else 0
                self._answering.append(asyncio.create_task(self._answer(message["data"], verdict, pause)))

    async def _answer(self, question, verdict, pause):
        await asyncio.sleep(pause)
        identity = {"id": f"verdict-{next(self._numbers)}", "gate": question["gate"]}
        job = VerdictJob(**identity, verdict=verdict, reason="an admin answers for the hook")
        self.promises.note_verdict(question, job)
        await self.cluster.submit(job)
