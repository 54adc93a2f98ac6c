"""A broker with queues, prefetch and acknowledgements, which also loses, repeats, delays and reorders."""

import asyncio
import contextvars
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from stackroll.errors import Unavailable
from stackroll.store.seats import Fenced
from stackroll_schemas.tasks import Directive, Report, TaskBatch
from stackroll_workers.link import BusError


@dataclass(eq=False)
class _Consumer:
    bus: "SimulatedBus"
    queue: tuple
    handle: Any
    prefetch: int
    unacknowledged: dict = field(default_factory=dict)


class Broker:
    def __init__(self, chaos):
        self.chaos, self.sent, self._on_the_wire = chaos, defaultdict(int), 0
        self.events, self.replies, self.on_hook = [], [], None
        self._queues, self._consumers = defaultdict(deque), defaultdict(deque)

    @property
    def backlog(self):
        """Whether any task or report is on the wire, in a queue or with a consumer."""
        waiting = any(bodies for queue, bodies in self._queues.items() if queue[0] != "directives")
        unacknowledged = any(c.unacknowledged for consumers in self._consumers.values() for c in consumers)
        return waiting or unacknowledged or self._on_the_wire > 0

    def later(self, seconds, work, *args):
        """Outside any process, so that what is on the wire outlives its sender."""
        asyncio.get_running_loop().call_later(seconds, work, *args, context=contextvars.Context())

    def publish(self, queue, message):
        self.sent[queue[0]] += 1
        for _ in range(1 + self.chaos.strikes("repeated message", queue[0])):
            self._on_the_wire += 1
            self.later(self.chaos.delay(), self._enqueue, queue, message.model_dump_json())

    def lose(self, kind):
        """Empty the queues of one kind, as when a broker comes back without them."""
        for queue, waiting in self._queues.items():
            if queue[0] == kind:
                waiting.clear()

    def subscribe(self, consumer):
        self._consumers[consumer.queue].append(consumer)
        self._dispatch(consumer.queue)

    def unsubscribe(self, consumer):
        if consumer in self._consumers[consumer.queue]:
            self._consumers[consumer.queue].remove(consumer)
        self._queues[consumer.queue].extendleft(reversed(consumer.unacknowledged.values()))
        consumer.unacknowledged.clear()
        self._dispatch(consumer.queue)

    def _enqueue(self, queue, body):
        self._on_the_wire -= 1
        self._queues[queue].append(body)
        self._dispatch(queue)

    def _dispatch(self, queue):
        waiting, consumers = self._queues[queue], self._consumers[queue]
        while waiting and (free := next((c for c in consumers if len(c.unacknowledged) < c.prefetch), None)):
            consumers.remove(free)
            consumers.append(free)
            free.unacknowledged[tag := object()] = body = waiting.popleft()
            free.bus.node.spawn(self._deliver(free, tag, body))

    async def _deliver(self, consumer, tag, body):
        try:
            await consumer.handle(body)
        except Exception as error:
            self.chaos.require(
                isinstance(error, BusError | Fenced | Unavailable), "a handler raised", repr(error)
            )
            await asyncio.sleep(0.5)
            if consumer.unacknowledged.pop(tag, None):
                self._queues[consumer.queue].append(body)
        else:
            await self.chaos.peril("before an ack")
            consumer.unacknowledged.pop(tag, None)
        self._dispatch(consumer.queue)


class SimulatedBus:
    """One process's connection."""

    external = True

    def __init__(self, broker, node):
        self.node, self._broker, self._chaos = node, broker, broker.chaos
        self._consumers, self._drops = [], 0

    @property
    def healthy(self):
        return not self._drops

    def disconnect(self):
        """Its unacknowledged messages go back to their queues. Their handlers run on."""
        self._drops += 1
        for consumer in self._consumers:
            self._broker.unsubscribe(consumer)

    def reconnect(self):
        self._drops -= 1
        for consumer in self._consumers if self.healthy else ():
            self._broker.subscribe(consumer)

    async def consume_tasks(self, types, handle):
        return self._consume([("tasks", name) for name in types], TaskBatch, handle, 4)

    async def consume_reports(self, seat, handle):
        return self._consume([("reports", seat)], Report, handle, 256)

    async def consume_directives(self, worker, handle):
        async def obey(directive):
            handle(directive)

        self._consume([("directives", worker)], Directive, obey, 256)

    async def send_tasks(self, batch):
        self.node.acts("sends", *(f"{task.verb}:{task.path}#{task.attempt}" for task in batch.tasks[:8]))
        await self._send(self._broker.publish, ("tasks", batch.type), batch, losable=True)

    async def send_report(self, seat, report):
        said = [f"{result.outcome}:{result.resource}#{result.attempt}" for result in report.results[:8]]
        self._chaos.note("reports", *said, f"and {len(report.leases)} leases")
        # Nothing can make up for the only word that a stale run has changed the world.
        losable = report.worker == self.node.worker_id and not self.node.spared
        await self._send(self._broker.publish, ("reports", seat), report, losable=losable)

    async def send_directive(self, worker, directive):
        self.node.acts("grants", len(directive.granted), "and revokes", len(directive.revoked))
        await self._send(self._broker.publish, ("directives", worker), directive, losable=True)

    async def send_reply(self, reply_to, correlation_id, reply):
        self.node.acts("replies", reply.id, reply.status, reply.reason)
        await self._send(self._broker.replies.append, reply)

    async def send_to_hook(self, queue, body, headers):
        self.node.acts("calls", queue)
        await self._send(self._broker.later, 0, self._broker.on_hook, body)

    async def publish_events(self, events):
        self.node.acts("publishes", *(f"{int(event.sequence)}:{event.kind}" for event in events[:20]))
        await self._send(self._broker.events.extend, events)

    async def _send(self, arrive, *args, losable=False):
        chaos = self._chaos
        await chaos.peril("before a publish")
        if not self.healthy or chaos.strikes("failed publish"):
            raise BusError("the broker cannot be reached")
        if not (losable and chaos.strikes("lost message")):
            arrive(*args)
        await chaos.peril("after a publish")
        await asyncio.sleep(0.001)
        if chaos.strikes("unconfirmed publish"):
            raise BusError("no confirmation came")

    def _consume(self, queues, kind, handle, prefetch):
        ours = [
            _Consumer(self, queue, lambda body: handle(kind.model_validate_json(body)), prefetch)
            for queue in queues
        ]
        self._consumers += ours
        for consumer in ours if self.healthy else ():
            self._broker.subscribe(consumer)

        async def stop():
            for consumer in ours:
                consumer.prefetch = 0
            if any(consumer.unacknowledged for consumer in ours):
                await asyncio.sleep(0.5)
            for consumer in ours:
                self._consumers.remove(consumer)
                self._broker.unsubscribe(consumer)

        return stop
