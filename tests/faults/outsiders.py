"""Everybody around the engine: a producer, two hooks and two readers of events. They outlast any fault."""

import asyncio
import json
import random
import uuid
from collections import defaultdict
from contextlib import suppress

import aio_pika
import httpx

from stackroll.bus.channels import translating
from stackroll_workers.link import BusError
from tests.support.waiting import eventually

REPLIES, EVENTS, SMOKE = QUEUES = ("test.replies", "test.events", "stackroll.hooks.default.smoke")
PATIENCE = 170
_THINKING_SECONDS = 0.1
"""Before a verdict, so that an engine which did not wait for it would show in the journal."""


class Outsiders:
    def __init__(self, world, broker_url, server_urls):
        self._world, self._broker_url, self._server_urls = world, broker_url, server_urls
        self._channel, self._outcomes = None, {}
        self._last_events = {}
        self._heard, self._streamed = defaultdict(set), defaultdict(list)

    async def __aenter__(self):
        self._http = httpx.AsyncClient(trust_env=False, verify=False, timeout=5)
        self._webhook = await asyncio.start_server(self._answer_webhook, "127.0.0.1", 0)
        self.hook_url = f"http://127.0.0.1:{self._webhook.sockets[0].getsockname()[1]}/"
        self._chores = [asyncio.create_task(self._listen()), asyncio.create_task(self._stream())]
        await eventually(lambda: self._channel is not None, "the broker")
        return self

    async def __aexit__(self, *_):
        for chore in self._chores:
            chore.cancel()
        await asyncio.wait(self._chores)
        self._webhook.close()
        await self._http.aclose()

    async def run(self, job, server=None):
        """A job's outcome. It goes to the given server by HTTP, or else to the broker."""
        job = {"id": str(uuid.uuid4()), **job}
        async with asyncio.timeout(PATIENCE):
            reply = await (self._post(job, server) if server else self._publish_and_await(job))
        if reply.get("sequence"):
            self._last_events[reply["stack_id"]] = reply["sequence"]
        return reply

    async def audit_events(self):
        """The broker gave every event at least once, and the stream each exactly once and in order."""
        for stack_id, last in self._last_events.items():
            wanted, heard, streamed = range(1, last + 1), self._heard[stack_id], self._streamed[stack_id]
            await eventually(lambda: heard.issuperset(wanted), f"the events of {stack_id} on the broker")  # noqa: B023
            await eventually(lambda: last in streamed, f"the events of {stack_id} in the stream")  # noqa: B023
            assert streamed == list(range(1, len(streamed) + 1)), f"the stream gave {streamed}"
        return sum(self._last_events.values())

    async def _post(self, job, server):
        """Until a server has it, and then until it has ended. A job that is lost shows as a 404."""
        reply = await self._ask(server, "POST", "jobs", json=job)
        while reply.get("status") in ("queued", "accepted"):
            await asyncio.sleep(0.2)
            reply = await self._ask(random.choice(self._server_urls), "GET", f"jobs/{job['id']}")
        return reply

    async def _ask(self, server, method, path, **options):
        while True:
            with suppress(httpx.TransportError):
                answer = await self._http.request(method, f"{server}/v1/default/{path}", **options)
                if answer.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                    assert not answer.is_server_error, answer.text
                    return answer.json()
            await asyncio.sleep(0.2)
            server = random.choice(self._server_urls)

    async def _publish_and_await(self, job):
        """Sent again only until the broker confirms it. From then on it is the engine's to answer."""
        outcome = self._outcomes[job["id"]] = asyncio.get_running_loop().create_future()
        while not outcome.done():
            sending = asyncio.create_task(self._publish(job, reply_to=REPLIES))
            if await asyncio.gather(sending, return_exceptions=True) == [None]:
                break
            await asyncio.sleep(0.2)
        return await outcome

    async def _publish(self, job, **properties):
        message = aio_pika.Message(json.dumps(job).encode(), delivery_mode=2, **properties)
        await (await self._channel.get_exchange("stackroll.jobs", ensure=False)).publish(message, "")

    async def _listen(self):
        consumers = {REPLIES: self._on_reply, EVENTS: self._on_event, SMOKE: self._on_gate}
        while True:
            with suppress(BusError), translating():
                async with await aio_pika.connect(self._broker_url) as connection:
                    channel = await connection.channel()
                    for name, consumer in consumers.items():
                        queue = await channel.declare_queue(name, durable=True)
                        await queue.consume(_acknowledging(consumer))
                        if name == EVENTS:
                            await queue.bind("stackroll.events", "#")
                    self._channel = channel
                    while not channel.is_closed:
                        await asyncio.sleep(0.1)
            await asyncio.sleep(0.3)

    async def _on_reply(self, reply):
        if reply["status"] != "accepted" and (outcome := self._outcomes.pop(reply["id"], None)):
            outcome.set_result(reply)

    async def _on_event(self, event):
        self._heard[event["stackid"]].add(int(event["sequence"]))

    async def _on_gate(self, event):
        if verdict := await self._judge(event):
            gate = {name: event["data"][name] for name in ("gate", "token")}
            await self._publish({"action": "verdict", **gate, **verdict})

    async def _answer_webhook(self, reader, writer):
        with suppress(OSError, EOFError, asyncio.CancelledError):
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            writer.write(
                b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(await self._judge(json.loads(body))).encode()
            )
        writer.close()

    async def _judge(self, event):
        if event["type"] != "stackroll.gate.requested":
            return {}
        await asyncio.sleep(_THINKING_SECONDS)
        return {"verdict": self._world.judge(event["data"])}

    async def _stream(self):
        """Follows the project's feed, and resumes at any server."""
        position = "0"
        while True:
            url = f"{random.choice(self._server_urls)}/v1/default/events/stream"
            with suppress(httpx.TransportError):
                async with self._http.stream("GET", url, headers={"Last-Event-ID": position}) as answer:
                    fields = {}
                    async for line in answer.aiter_lines():
                        name, _, value = line.partition(":")
                        fields[name] = value.strip()
                        if not line and "id" in fields and "data" in fields:
                            position, event = fields.pop("id"), json.loads(fields.pop("data"))
                            self._streamed[event["stackid"]].append(int(event["sequence"]))
            await asyncio.sleep(0.3)


def _acknowledging(consumer):
    async def consume(message):
        with suppress(BusError), translating():  # It is delivered again.
            await consumer(json.loads(message.body))
            await message.ack()

    return consume
