"""Tries a hook with a sample request, sent the way that the engine sends real ones."""

import asyncio
import secrets
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from stackroll.bus.bus import open_bus
from stackroll.converge.state import ROOT, Gate, serial_id
from stackroll.coordinator import gate_messages
from stackroll.coordinator.courier import Courier
from stackroll.coordinator.derived_secrets import GATE_TOKEN_PREFIX
from stackroll.coordinator.hook_http import Undelivered
from stackroll.errors import Refused, Unavailable
from stackroll.rollout.policy import GatePolicy
from stackroll.settings import Settings
from stackroll.store.records import StackRef
from stackroll_schemas.amqp import JOBS_EXCHANGE, hook_queue
from stackroll_schemas.gates import BatchClosed, GateRequest, Verdict
from stackroll_schemas.jobs import VerdictJob
from stackroll_schemas.sealing import Keyring

SAMPLE_STACK = "hook-test"
_CLOSING_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Sample:
    """A batch of one member."""

    project: str
    policy: GatePolicy
    attributes: dict[str, Any] = field(default_factory=dict)
    rollback: bool = False


@dataclass(slots=True)
class Trial:
    verdict: Verdict | None = None
    problem: str | None = None
    """Why there is no verdict."""
    closing_problem: str | None = None
    """Why the hook did not take the `batch.closed` that followed."""


async def try_hook(sample: Sample, settings: Settings, sign_with: Sequence[str]) -> Trial:
    """The batch is then closed, so that a hook which drains leaves nothing drained."""
    stack, gate = _invent(sample)
    request = gate_messages.request(stack, gate, GATE_TOKEN_PREFIX + secrets.token_hex(32))
    policy, trial = sample.policy, Trial()
    async with AsyncExitStack() as opened:
        overheard = await opened.enter_async_context(_overhearing(settings, request, policy.queue))
        # Nothing on the way to a hook is sealed, so any key will do.
        bus = await open_bus(settings if policy.queue else replace(settings, broker=None), _any_key())
        opened.push_async_callback(bus.close)
        opened.push_async_callback((courier := Courier(bus, settings)).close)
        try:
            async with asyncio.timeout(policy.timeout):
                trial.verdict = await _deliver(courier, request, policy, sign_with)
                trial.verdict = await overheard.get() if policy.queue else trial.verdict
            if trial.verdict is None:
                trial.problem = "it took the request, and would answer a real one later"
        except TimeoutError:
            trial.problem = f"none came in {policy.timeout:g} s"
        except Undelivered as error:
            trial.problem = str(error)
        finally:
            approved = trial.verdict and trial.verdict.verdict == "approve"
            gate.outcome, gate.closed_at = "completed" if approved else "aborted", time.time()
            try:
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await _deliver(courier, gate_messages.closing(stack, gate), policy, sign_with)
            except (Undelivered, TimeoutError) as error:
                trial.closing_problem = str(error) or f"it was not done in {_CLOSING_SECONDS} s"
    return trial


def _any_key() -> Keyring:
    return Keyring(Keyring.new_key())


def _invent(sample: Sample) -> tuple[StackRef, Gate]:
    stack = StackRef(serial_id(str(uuid.uuid4()), ROOT), sample.project, SAMPLE_STACK)
    when, now = sample.policy.when, time.time()
    attributes = {"old": sample.attributes, "new": sample.attributes if when == "after_batch" else None}
    member = {"group": "web", "name": "0", "action": "update", "physical_id": "sample"}
    return stack, Gate(
        id=serial_id(stack.id, 1),
        policy="sample",
        name="sample",
        when=when,
        settings={},
        operation=2,
        revision=2,
        batch=1,
        batches=3,
        rollback=sample.rollback,
        in_service=2,
        members=[member | {"attributes": attributes}],
        opened_at=now,
        deadline=now + sample.policy.timeout,
    )


async def _deliver(
    courier: Courier, message: GateRequest | BatchClosed, policy: GatePolicy, sign_with: Sequence[str]
) -> Verdict | None:
    """Unlike the engine, it tries again only while the hook says that it is at work."""
    while True:
        try:
            return await courier.deliver(message, policy, sign_with)
        except Undelivered as error:
            if error.trouble != "busy":
                raise
            await asyncio.sleep(error.retry_after or 0.1)


@asynccontextmanager
async def _overhearing(
    settings: Settings, request: GateRequest, queue: str | None
) -> AsyncIterator[asyncio.Queue[Verdict]]:
    """A queue's hook answers with a job. An engine refuses this one, whose gate it does not know."""
    verdicts: asyncio.Queue[Verdict] = asyncio.Queue()
    if not queue:
        yield verdicts
        return
    if not settings.broker:
        raise Refused("a queue needs a broker: set STACKROLL_BROKER")
    import aio_pika

    async def hear(delivery: aio_pika.abc.AbstractIncomingMessage) -> None:
        with suppress(ValidationError):
            job = VerdictJob.model_validate_json(delivery.body)
            if (job.gate, job.token) == (request.data.gate, request.data.token):
                verdicts.put_nowait(Verdict(verdict=job.verdict, reason=job.reason, retry_in=job.retry_in))

    name = hook_queue(request.data.project, queue)
    try:
        async with await aio_pika.connect(settings.broker, timeout=10) as connection:
            channel = await connection.channel()
            if not (await channel.get_queue(name)).declaration_result.consumer_count:
                raise Refused(f"no hook is listening on the queue {name}")
            copies = await channel.declare_queue(exclusive=True)
            await copies.bind(await channel.declare_exchange(JOBS_EXCHANGE, "fanout", durable=True))
            await copies.consume(hear, no_ack=True)
            yield verdicts
    except aio_pika.exceptions.ChannelNotFoundEntity:
        raise Refused(f"there is no queue {name}; a hook makes it when it starts") from None
    except (aio_pika.exceptions.AMQPError, OSError) as error:
        raise Unavailable(f"cannot use the broker: {str(error) or type(error).__name__}") from None
