"""The door for jobs that are published to the broker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import structlog

from stackroll.bus.topology import INTERNAL_PREFIXES
from stackroll.coordinator.background import Background
from stackroll.coordinator.outbox import persistently
from stackroll.errors import Refused
from stackroll.service.decoding import decode_object, parse_job
from stackroll.service.gateway import Gateway
from stackroll.service.submission import refusal_reply
from stackroll.store.records import Route
from stackroll_schemas.jobs import Job, Reply

log = structlog.get_logger()


@asynccontextmanager
async def taking_amqp_jobs(gateway: Gateway) -> AsyncIterator[None]:
    assert gateway.engine.bus
    intake = _Intake(gateway)
    stop = await gateway.engine.bus.consume_jobs(intake.take)
    try:
        yield
    finally:
        await stop()
        await intake.repeats.close()


class _Intake:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._turns: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self.repeats = Background()

    async def take(self, body: bytes, reply_to: str | None, correlation_id: str | None) -> bool:
        route = _route(reply_to, correlation_id)
        data, readable = {}, False
        try:
            data = decode_object(body, self._gateway.engine.settings.limits)
            job, readable = parse_job(data), True
            # Deliveries are handled side by side, so those for one stack line up to keep their order.
            async with self._turns.setdefault(job.stack, asyncio.Lock()):
                await persistently(self._file, job, route)
        except Refused as refusal:
            job_id = data["id"][:200] if isinstance(data.get("id"), str) else None
            await self._reply(route, refusal_reply(job_id, refusal))
        except Exception:
            log.exception("a bug in stackroll stopped a job from being taken")
            reason = "stackroll met a bug of its own; the job is among the dead letters"
            await self._reply(route, refusal_reply(None, Refused(reason)))
            return False
        return readable

    async def _file(self, job: Job, route: Route | None) -> None:
        caller = await self._gateway.sender_of(job)
        reply, routed = await self._gateway.submissions.file(caller, job, route)
        if routed:
            return
        if reply.status != "queued":
            await self._reply(route, reply)
        if route and not reply.final:
            self.repeats.spawn(self._replay_outcome(caller.project, job.id, route))

    async def _replay_outcome(self, project: str, job_id: str, route: Route) -> None:
        await self._reply(route, await persistently(self._gateway.submissions.outcome, project, job_id))

    async def _reply(self, route: Route | None, reply: Reply) -> None:
        assert self._gateway.engine.bus
        if reply.status == "refused":
            log.info(
                "job refused", job=reply.id, stack=reply.stack, code=reply.code, reason=reply.reason[:500]
            )
        if route:
            await persistently(self._gateway.engine.bus.send_reply, *route, reply)


def _route(reply_to: str | None, correlation_id: str | None) -> Route | None:
    """A producer may not have us write to the engine's own queues, or store what a database cannot hold."""
    usable = all(isinstance(text, str) and "\0" not in text for text in (reply_to, correlation_id or ""))
    return (
        Route(reply_to, correlation_id)
        if usable and reply_to and not reply_to.startswith(INTERNAL_PREFIXES)
        else None
    )
