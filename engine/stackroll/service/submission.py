"""Takes jobs in: checks who may do them, puts them in the inbox, and waits for their replies."""

import asyncio
import time
import uuid
from contextlib import suppress

from stackroll.aside import LARGE_STACK, aside_if, is_costly
from stackroll.converge.facts import JobArrived
from stackroll.converge.gates import check_repeat, policy_of
from stackroll.converge.plan import make_plan
from stackroll.converge.stack import Stack
from stackroll.converge.state import ROOT, Gate, Header, serial_id, split_id
from stackroll.coordinator.derived_secrets import GATE_TOKEN_PREFIX, answers_gate, digests
from stackroll.coordinator.turns import source_digest
from stackroll.errors import Refused, Unavailable
from stackroll.servers import persistently
from stackroll.service.access import Caller
from stackroll.service.authorities import authority_for, login_of, withdraw, withdraw_earlier
from stackroll.service.engine import Engine
from stackroll.service.stack_names import no_such_stack
from stackroll.service.vetting import vet
from stackroll.store.inbox import Address, Known, NoSuchStack
from stackroll.store.queries import StoredStack
from stackroll.store.records import Queued, Route
from stackroll.template.definition import Definition
from stackroll_schemas.jobs import ApplyJob, Job, PlanJob, Reply, VerdictJob
from stackroll_schemas.plans import Plan
from stackroll_schemas.sources import Source
from stackroll_workers import tracing

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.005, 0.25


def refusal_reply(job_id: str | None, refusal: Refused) -> Reply:
    return Reply(
        id=job_id, status="refused", reason=refusal.reason, code=refusal.code, diagnostics=refusal.diagnostics
    )


def is_gate_token(token: str | None) -> bool:
    return token is not None and token.startswith(GATE_TOKEN_PREFIX)


class Submissions:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._store = engine, engine.store

    async def submit(self, caller: Caller, job: Job) -> Reply:
        """Gives the job's reply once a coordinator has accepted or refused it."""
        assert self._engine.coordinator
        with self._engine.coordinator.replies.listening(caller.project, job.id) as heard:
            reply, _ = await self.file(caller, job, None)
            while reply.status == "queued":
                reply = await self._next_reply(caller.project, reply, heard)
        return reply

    async def outcome(self, project: str, job_id: str) -> Reply:
        assert self._engine.coordinator
        with self._engine.coordinator.replies.listening(project, job_id) as heard:
            reply: Reply = await persistently(self.look_up, project, job_id)
            while not reply.final:
                reply = await self._next_reply(project, reply, heard)
        return reply

    async def look_up(self, project: str, job_id: str) -> Reply:
        known = await self._store.inbox.find(project, job_id) if job_id.isprintable() else None
        if known is None:
            raise Refused(f"there is no job {job_id!r:.220}", "not_found")
        return known.reply

    async def file(self, caller: Caller, job: Job, route: Route | None) -> tuple[Reply, bool]:
        """Makes the job durable. Gives its reply so far, and whether a coordinator will reply by `route`."""
        about = {"project": caller.project, "stack": job.stack or "", "job": job.id}
        with tracing.span(f"job {job.action}", job.traceparent, about, "SERVER") as span:
            reply, routed = await self._file(caller, job, route, span.traceparent)
            span.error = reply.code
        return reply, routed

    async def _file(
        self, caller: Caller, job: Job, route: Route | None, traceparent: str | None
    ) -> tuple[Reply, bool]:
        engine, inbox = self._engine, self._store.inbox
        assert engine.coordinator
        body = job.model_dump_json(exclude={"token", "traceparent"})
        digest, *older = digests(engine.keyring, body.encode())
        authority = None
        try:
            address, definition = await self._prepare(caller, job)
            if isinstance(address, Reply):
                known = await inbox.record(caller.project, address, digest, caller.name, time.time())
            else:
                authority = await authority_for(engine, caller, job, address, definition, digest)
                stored = job.model_copy(update={"token": None, "traceparent": traceparent})
                queued = Queued(stored, caller.name, route, 0, authority)
                filed = await inbox.file(
                    queued, digest, address, engine.coordinator.seating.own.id, time.time()
                )
                if not isinstance(filed, Known):
                    engine.coordinator.deliver(filed, queued, definition)
                    await withdraw_earlier(engine, caller, authority, address, digest)
                    return Reply(
                        id=job.id, status="queued", stack=filed.stack.name, stack_id=filed.stack.id
                    ), True
                known = filed
        except Refused as refusal:
            if refusal.code == "forbidden":  # Someone who may not submit may not use up a job's id either.
                return refusal_reply(job.id, refusal), False
            if isinstance(refusal, NoSuchStack) and job.stack:
                refusal = await no_such_stack(self._store.queries, caller.project, job.stack)
            known = await inbox.record(
                caller.project, refusal_reply(job.id, refusal), digest, caller.name, time.time()
            )
        await withdraw(caller, authority)
        if known.digest not in (digest, *older):
            return refusal_reply(
                job.id, Refused(f"the id {job.id!r} was used for another job", "conflict")
            ), False
        return known.reply, False

    async def compile(self, source: Source, *, to_run: bool = True) -> Definition:
        engine = self._engine
        # Any reader may validate, so that never gets to hold up the loop.
        aside = not to_run or is_costly(source)
        return await aside_if(aside, lambda: vet(source, engine.catalog, engine.settings, to_run=to_run))

    async def plan(self, caller: Caller, job: PlanJob) -> Plan:
        caller.require("member", "plan")
        engine, definition = self._engine, await self._compile_for(caller, job.source)
        stored = await self._store.queries.stack_named(caller.project, job.stack)
        if stored and stored.header.operation:
            resources = await self._store.queries.resources(stored.ref.id, with_root=True)
            stack = Stack(*stored.ref, stored.header, resources)
        else:
            stack = Stack(_new_stack_id(), caller.project, job.stack, Header(created_at=time.time()))
        stack.now = time.time()
        market = await self._store.inventory.market_for(stack.id) if definition.places_servers else None
        digest = source_digest(engine.keyring, definition)
        authority = await authority_for(engine, caller, job, Address(caller.project, job.stack), definition)
        arrived = JobArrived(job, caller.name, definition, digest, market, authority)
        large = market is not None or not stored or len(stack.resources) > LARGE_STACK
        return await aside_if(large, make_plan, stack, arrived, engine.catalog, engine.settings.limits)

    async def hook_caller(self, job: VerdictJob, project: str | None) -> Caller:
        """The caller that a gate's own token stands for. It can answer that gate and nothing else."""
        if answers_gate(self._engine.keyring, job.gate, job.token or ""):
            stack, gate = await self._gate(job.gate)
            if project in (None, stack.ref.project):
                return Caller(stack.ref.project, "reader", f"hook {gate.name}", gate=gate.id)
        raise Refused("the token is not that of this gate", "forbidden")

    async def _compile_for(self, caller: Caller, source: Source) -> Definition:
        definition = await self.compile(source)
        if definition.cloud_names and (login := await login_of(self._engine, caller)):
            from stackroll.service.lookups import refuse_missing  # It loads the cloud's client.

            await refuse_missing(login, definition.cloud_names)
        return definition

    async def _prepare(self, caller: Caller, job: Job) -> tuple[Address | Reply, Definition | None]:
        """Where the job goes or, if no coordinator is needed, its outcome."""
        if isinstance(job, VerdictJob):
            return await self._prepare_verdict(caller, job), None
        caller.require("member", f"submit {job.action} jobs")
        if isinstance(job, PlanJob):
            plan = await self.plan(caller, job)
            return Reply(
                id=job.id, status="completed", stack=job.stack, revision=plan.revision, plan=plan
            ), None
        if isinstance(job, ApplyJob):
            return Address(caller.project, job.stack, _new_stack_id()), await self._compile_for(
                caller, job.source
            )
        return Address(caller.project, job.stack), None

    async def _prepare_verdict(self, caller: Caller, job: VerdictJob) -> Address | Reply:
        if caller.gate != job.gate:
            caller.require("approver", "answer a gate")
        stack, gate = await self._gate(job.gate)
        if stack.ref.project != caller.project or job.stack not in (None, stack.ref.name):
            raise _no_gate(job.gate)
        if caller.gate != job.gate and policy_of(gate).transport != "person":
            caller.require("admin", "answer a gate that belongs to a hook")
            if gate.status == "open" and job.verdict != "wait" and not job.reason.strip():
                raise Refused(
                    f"gate {gate.name!r} belongs to a hook, and overriding it takes a reason (--reason)"
                )
        if gate.status == "open":
            return Address(caller.project, id=stack.ref.id)
        check_repeat(gate, job)
        return Reply(id=job.id, status="completed", reason=f"already {gate.status}", stack=stack.ref.name)

    async def _gate(self, gate_id: str) -> tuple[StoredStack, Gate]:
        with suppress(ValueError):
            stack_id, _ = split_id(str(uuid.UUID(gate_id)))
            gate, stack = await self._store.queries.gate(gate_id), await self._store.queries.stack(stack_id)
            if gate and stack:
                return stack, gate
        raise _no_gate(gate_id)

    async def _next_reply(self, project: str, last: Reply, heard: asyncio.Queue[Reply]) -> Reply:
        """The coordinator here says so at once. One elsewhere is heard through the store."""
        coordinator = self._engine.coordinator
        assert coordinator
        is_ours = last.stack_id in coordinator.owned
        pause = _LAST_POLL_SECONDS if is_ours else _FIRST_POLL_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    return await heard.get()
            if coordinator.embedded and (trouble := coordinator.store_trouble):  # A person is waiting.
                raise Unavailable(f"{trouble}; put that right, and run the command again to resume")
            with suppress(Unavailable):  # The job is stored and will run, so an error here would mislead.
                if (reply := await self.look_up(project, last.id or "")).status != last.status:
                    return reply
            pause = min(pause * 1.5, _LAST_POLL_SECONDS)


def _new_stack_id() -> str:
    """A version 7 UUID. It begins with the time, so a new stack's rows go at the end of every index."""
    milliseconds = int(time.time() * 1000)
    return serial_id(str(uuid.UUID(f"{milliseconds:012x}7{uuid.uuid4().hex[13:]}")), ROOT)


def _no_gate(gate_id: str) -> Refused:
    return Refused(f"there is no gate {gate_id!r:.80}; `stackroll gates` lists their ids", "not_found")
