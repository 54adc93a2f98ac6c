"""Asks each open gate's hook, and tells it when the batch is over, trying until it gets through."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from stackroll.bus.bus import Bus, Oversized
from stackroll.converge.facts import Fact, HookAnswered, HookTold
from stackroll.converge.gates import policy_of
from stackroll.converge.state import Gate
from stackroll.coordinator import gate_messages, transports
from stackroll.coordinator.background import Background
from stackroll.coordinator.signing import gate_token, hook_secrets
from stackroll.coordinator.transports import Undelivered
from stackroll.settings import Settings
from stackroll.store.records import StackRef
from stackroll_schemas.amqp import hook_queue
from stackroll_schemas.gates import BatchClosed, GateRequest, Verdict
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.values import redact, secret_texts
from stackroll_workers.link import BusError

if TYPE_CHECKING:
    import httpx

log = structlog.get_logger()

_TELL_SECONDS = 3600
"""How long a hook that is down is owed its `batch.closed`."""
_TELL_REFUSALS = 3
_TELL_COMMAND_SECONDS = 60
_MAX_REASON = 1000


@dataclass(slots=True)
class _Call:
    message_id: str
    hook: Any
    task: asyncio.Task[None]


class HookCaller:
    def __init__(
        self, bus: Bus, keyring: Keyring, settings: Settings, tell: Callable[[str, Fact], None]
    ) -> None:
        self._bus, self._keyring, self._settings, self._tell = bus, keyring, settings, tell
        self._calls: dict[str, dict[str, _Call]] = {}
        self._background = Background()
        self._client: httpx.AsyncClient | None = None

    @property
    def busy(self) -> bool:
        return len(self._background) > 0

    def follow(self, stack: StackRef, gate: Gate) -> None:
        """Bring the calls in line with a gate as it was committed."""
        policy, calls = policy_of(gate), self._calls.setdefault(stack.id, {})
        message: GateRequest | BatchClosed | None = None
        if policy.transport != "person" and gate.status == "open":
            message = gate_messages.request(stack, gate, gate_token(self._keyring, gate.id))
        elif gate.outcome and not gate.finished:
            message = gate_messages.closing(stack, gate)
        if (call := calls.get(gate.id)) and not (message and message.id == call.message_id):
            calls.pop(gate.id).task.cancel()
        if message and gate.id not in calls:
            hook = (policy.url, policy.queue, policy.run)
            # A hook hears that a batch is over before it hears of the next, or it could undo the wrong drain.
            earlier = [c.task for c in calls.values() if c.hook == hook and c.message_id.endswith("closed")]
            work = self._ask if isinstance(message, GateRequest) else self._tell_closed
            calls[gate.id] = _Call(
                message.id, hook, self._background.spawn(work(stack, gate, message, earlier))
            )

    def drop(self, stack_id: str) -> None:
        for call in self._calls.pop(stack_id, {}).values():
            call.task.cancel()

    async def close(self) -> None:
        await self._background.close()
        if self._client:
            await self._client.aclose()

    async def _ask(
        self, stack: StackRef, gate: Gate, message: Any, earlier: list[asyncio.Task[None]]
    ) -> None:
        if earlier:
            await asyncio.wait(earlier)
        if (delay := gate.ask_at - time.time()) > 0:
            await asyncio.sleep(delay)
        # No limit here: the gate's deadline closes the gate, which cancels this.
        retrying = self._retrying(stack, gate, lambda state: False)
        verdict: Verdict | None
        if verdict := await retrying(self._attempt, stack, gate, message):
            secrets = {*secret_texts(gate.settings), message.data.token}
            verdict.reason = redact(verdict.reason, secrets)[-_MAX_REASON:]
            self._tell(stack.id, HookAnswered(gate.id, verdict))

    async def _tell_closed(
        self, stack: StackRef, gate: Gate, message: Any, earlier: list[asyncio.Task[None]]
    ) -> None:
        refusals = 0

        def give_up(state: RetryCallState) -> bool:
            nonlocal refusals
            refusals += getattr(state.outcome and state.outcome.exception(), "reached", False)
            return refusals >= _TELL_REFUSALS or time.time() > (gate.closed_at or 0) + _TELL_SECONDS

        if earlier:
            await asyncio.wait(earlier)
        try:
            async with asyncio.timeout(_TELL_COMMAND_SECONDS if gate.settings.get("run") else None):
                await self._retrying(stack, gate, give_up)(self._attempt, stack, gate, message)
        except (Undelivered, TimeoutError):
            log.error(
                "a hook never took its batch.closed",
                stack=stack.name,
                operation=gate.operation,
                gate=gate.name,
            )
        self._tell(stack.id, HookTold(gate.id))

    def _retrying(self, stack: StackRef, gate: Gate, stop: Callable[[RetryCallState], bool]) -> AsyncRetrying:
        def warn(state: RetryCallState) -> None:
            if state.attempt_number.bit_count() == 1:  # Ever more rarely.
                problem = str(state.outcome and state.outcome.exception())
                log.warning(
                    "a hook did not answer",
                    stack=stack.name,
                    operation=gate.operation,
                    gate=gate.name,
                    problem=problem,
                )

        retry = retry_if_exception_type(Undelivered)
        return AsyncRetrying(
            retry=retry, stop=stop, wait=wait_exponential(0.1, max=5), before_sleep=warn, reraise=True
        )

    async def _attempt(
        self, stack: StackRef, gate: Gate, message: GateRequest | BatchClosed
    ) -> Verdict | None:
        policy, body = policy_of(gate), message.model_dump_json().encode()
        if policy.run:
            if not self._settings.allow_local:
                raise Undelivered("this server does not have --allow-local", reached=True)
            return await transports.run_command(policy.run, body, message.type)
        headers = transports.signed_headers(message.id, body, hook_secrets(self._keyring, stack.project))
        if policy.url:
            if not transports.may_call(policy.url, self._settings.hook_hosts):
                raise Undelivered("this server's --allow-hook-host does not cover it", reached=True)
            self._client = self._client or transports.webhook_client()
            return await transports.post(self._client, policy.url, body, headers)
        try:
            await self._bus.send_to_hook(hook_queue(stack.project, policy.queue or ""), body, headers)
        except (BusError, Oversized) as error:
            raise Undelivered(str(error), reached=isinstance(error, Oversized)) from None
        return None
