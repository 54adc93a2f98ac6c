"""The door for jobs that are published to the broker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import structlog

from stackroll.bus.topology import INTERNAL_PREFIXES
from stackroll.coordinator.background import Background, describe_bug
from stackroll.errors import Refused, Unavailable
from stackroll.servers import persistently
from stackroll.service.cloud_errors import CloudUnavailable
from stackroll.service.decoding import decode_object, parse_job, with_trace
from stackroll.service.gateway import Gateway
from stackroll.service.submission import refusal_reply
from stackroll.store.records import Route
from stackroll_schemas.jobs import Job, Reply

log = structlog.get_logger()

_REST_SECONDS = 1


@asynccontextmanager
async def taking_amqp_jobs(gateway: Gateway) -> AsyncIterator[None]:
    intake = _Intake(gateway)
    await intake.open()
    try:
        yield
    finally:
        await intake.close()


class _Intake:
    def __init__(self, gateway: Gateway) -> None:
        assert gateway.engine.bus
        self._gateway, self._bus = gateway, gateway.engine.bus
        self._turns: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self._store_failed = asyncio.Event()
        self._replaying: set[tuple[str, str, Route]] = set()
        self._background = Background()

    async def open(self) -> None:
        self._stop = await self._bus.consume_jobs(self._take)
        self._background.spawn(self._rest_while_the_store_fails())

    async def close(self) -> None:
        await self._background.close()
        await self._stop()

    async def _rest_while_the_store_fails(self) -> None:
        """The jobs in hand go back to the queue, in order, where another coordinator may do better."""
        while await self._store_failed.wait():
            await self._stop()
            await asyncio.sleep(_REST_SECONDS)
            await persistently(self._gateway.engine.store.seats.owned_stacks)
            self._store_failed.clear()
            self._stop = await persistently(self._bus.consume_jobs, self._take)

    async def _take(
        self, body: bytes, reply_to: str | None, correlation_id: str | None, traceparent: object
    ) -> bool:
        route = _route(reply_to, correlation_id)
        data, readable = {}, False
        try:
            data = decode_object(body, self._gateway.engine.settings.limits)
            job, readable = parse_job(with_trace(data, traceparent)), True
            # Deliveries are handled side by side, so those for one stack line up to keep their order.
            async with self._turns.setdefault(job.stack, asyncio.Lock()):
                await persistently(self._try_to_file, job, route)
        except Refused as refusal:
            job_id = data["id"][:200] if isinstance(data.get("id"), str) else None
            await self._reply(route, refusal_reply(job_id, refusal))
        except Exception as error:
            log.error("a bug in stackroll stopped a job from being taken", **describe_bug(error))
            reason = "stackroll met a bug of its own; the job is among the dead letters"
            await self._reply(route, refusal_reply(None, Refused(reason)))
            return False
        return readable

    async def _try_to_file(self, job: Job, route: Route | None) -> None:
        try:
            await self._file(job, route)
        except Unavailable as error:
            if not isinstance(error, CloudUnavailable):  # Then only this job waits.
                self._store_failed.set()
            raise

    async def _file(self, job: Job, route: Route | None) -> None:
        caller = await self._gateway.sender_of(job)
        reply, routed = await self._gateway.submissions.file(caller, job, route)
        if routed:
            return
        if reply.status != "queued":
            await self._reply(route, reply)
        if route and not reply.final and (repeat := (caller.project, job.id, route)) not in self._replaying:
            self._replaying.add(repeat)
            self._background.spawn(self._replay_outcome(*repeat))

    async def _replay_outcome(self, project: str, job_id: str, route: Route) -> None:
        try:
            outcome = await self._gateway.submissions.outcome(project, job_id)
        finally:
            self._replaying.discard((project, job_id, route))
        await self._reply(route, outcome)

    async def _reply(self, route: Route | None, reply: Reply) -> None:
        if reply.status == "refused":
            log.info(
                "job refused", job=reply.id, stack=reply.stack, code=reply.code, reason=reply.reason[:500]
            )
        if route:
            await persistently(self._bus.send_reply, *route, reply)


def _route(reply_to: str | None, correlation_id: str | None) -> Route | None:
    """A producer may not have us write to the engine's own queues, or store what a database cannot hold."""
    usable = all(isinstance(text, str) and "\0" not in text for text in (reply_to, correlation_id or ""))
    return (
        Route(reply_to, correlation_id)
        if usable and reply_to and not reply_to.startswith(INTERNAL_PREFIXES)
        else None
    )
