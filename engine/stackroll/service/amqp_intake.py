"""The door for jobs that are published to the broker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import structlog

from stackroll.bus.topology import INTERNAL_PREFIXES
from stackroll.coordinator.background import Background, describe_bug
from stackroll.errors import Refused, Unavailable
from stackroll.servers import persistently
from stackroll.service.cloud_errors import CloudUnavailable
from stackroll.service.decoding import decode_object, parse_job, with_trace
from stackroll.service.gateway import Gateway
from stackroll.service.job_window import JobWindow
from stackroll.service.submission import refusal_reply
from stackroll.store.records import Route
from stackroll_schemas.jobs import Job, Reply, VerdictJob

log = structlog.get_logger()

_RETRIES_AT_ONCE, _RETRY_SECONDS = 16, 0.5


@asynccontextmanager
async def taking_amqp_jobs(gateway: Gateway) -> AsyncIterator[None]:
    intake = _Intake(gateway)
    await intake.open()
    try:
        yield
    finally:
        await intake.close()


@dataclass
class _Line:
    """Deliveries are handled side by side, so those for one stack line up to keep their order."""

    first_try: asyncio.Lock = field(default_factory=asyncio.Lock)
    later_tries: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: int = 0


class _Intake:
    def __init__(self, gateway: Gateway) -> None:
        assert gateway.engine.bus
        self._gateway, self._bus = gateway, gateway.engine.bus
        self._window = JobWindow(self._bus, self._take, gateway.engine.store.seats.owned_stacks)
        self._lines: WeakValueDictionary[str | None, _Line] = WeakValueDictionary()
        self._retries = asyncio.Semaphore(_RETRIES_AT_ONCE)
        self._replaying: set[tuple[str, str, Route]] = set()
        self._background = Background()

    async def open(self) -> None:
        await self._window.open()

    async def close(self) -> None:
        await self._background.close()
        await self._window.close()

    async def _take(
        self, body: bytes, reply_to: str | None, correlation_id: str | None, traceparent: object
    ) -> bool:
        route = _route(reply_to, correlation_id)
        data, readable = {}, False
        try:
            data = decode_object(body, self._gateway.engine.settings.limits)
            job, readable = parse_job(with_trace(data, traceparent)), True
            await self._file_in_turn(job, route)
        except Refused as refusal:
            job_id = data["id"][:200] if isinstance(data.get("id"), str) else None
            await self._reply(route, refusal_reply(job_id, refusal))
        except Exception as error:
            log.error("a bug in stackroll stopped a job from being taken", **describe_bug(error))
            reason = "stackroll met a bug of its own; the job is among the dead letters"
            await self._reply(route, refusal_reply(None, Refused(reason)))
            return False
        return readable

    async def _file_in_turn(self, job: Job, route: Route | None) -> None:
        subject = job.stack or (job.gate if isinstance(job, VerdictJob) else None)
        line = self._lines.setdefault(subject, _Line())
        # These let no batch through, so they can do no harm by coming early.
        may_pass = isinstance(job, VerdictJob) and job.verdict != "approve"
        async with line.first_try:
            if (may_pass or not line.waiting) and await persistently(self._try_to_file, job, route):
                return
        line.waiting += 1
        try:
            with self._window.making_room():
                async with line.later_tries:
                    await self._file_when_the_cloud_is_back(job, route)
        finally:
            line.waiting -= 1

    async def _file_when_the_cloud_is_back(self, job: Job, route: Route | None) -> None:
        while True:
            async with self._retries:  # The pause is inside, so that more jobs make no more requests.
                if await persistently(self._try_to_file, job, route):
                    return
                await asyncio.sleep(_RETRY_SECONDS)

    async def _try_to_file(self, job: Job, route: Route | None) -> bool:
        """False if a service of OpenStack cannot be reached, which only this job needs to wait for."""
        try:
            await self._file(job, route)
        except CloudUnavailable as error:
            if not self._window.waiting:
                log.warning("jobs are waiting for the cloud", problem=str(error))
            return False
        except Unavailable:
            self._window.rest()
            raise
        return True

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
