"""Asks each open gate's hook, and tells it when the batch is over, trying until it gets through."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from stackroll.bus.bus import Bus
from stackroll.converge.facts import Fact, HookAnswered, HookTold, HookUnreached
from stackroll.converge.gates import masker_of, policy_of
from stackroll.converge.stack import Stack
from stackroll.converge.state import Gate
from stackroll.coordinator import gate_messages
from stackroll.coordinator.background import Background
from stackroll.coordinator.courier import Courier
from stackroll.coordinator.derived_secrets import gate_token, hook_secrets
from stackroll.coordinator.hook_http import Undelivered
from stackroll.settings import Settings
from stackroll.store.records import StackRef
from stackroll_schemas.events import TYPE_PREFIX
from stackroll_schemas.gates import BatchClosed, GateRequest, Verdict
from stackroll_schemas.sealing import Keyring
from stackroll_workers import tracing

log = structlog.get_logger()

_TELL_SECONDS = 86400
"""How long a hook that is down is owed its `batch.closed`."""
_TELL_REJECTIONS = 4
"""A hook that knows only requests rejects `batch.closed`, which must not hold up the next batch for long."""
_TELL_COMMAND_SECONDS = 60
_LEAST_PAUSE = 0.1
"""Between two calls about one gate, so that no answer can keep the engine spinning."""
_BACK_OFF = wait_exponential(_LEAST_PAUSE, max=5)


class _Call(NamedTuple):
    message: GateRequest | BatchClosed
    hook: object
    task: asyncio.Task[None]


@dataclass(slots=True)
class _Errand:
    stack: StackRef
    gate: Gate
    message: GateRequest | BatchClosed
    after: list[asyncio.Task[None]]
    """The calls that must end before this one starts."""
    mask: Callable[[str], str]
    """For the answer, before it is cut short."""
    problem: str = ""
    rejections: int = 0

    def report(self, write: Callable[..., object], event: str, problem: str) -> None:
        gate = self.gate
        write(event, stack=self.stack.name, operation=gate.operation, gate=gate.name, problem=problem)


class HookCaller:
    def __init__(
        self,
        bus: Bus,
        keyring: Keyring,
        settings: Settings,
        tell: Callable[[str, Fact], None],
        confirm: Callable[[str], Awaitable[None]],
    ) -> None:
        """`confirm` returns once it is certain that a stack is still this coordinator's."""
        self._confirm = confirm
        self._courier, self._keyring, self._tell = Courier(bus, settings), keyring, tell
        self._calls: dict[str, dict[str, _Call]] = {}
        self._background = Background()

    @property
    def busy(self) -> bool:
        return len(self._background) > 0

    def follow(self, stack: StackRef, state: Stack, gate: Gate) -> None:
        """Bring the calls in line with a gate as it was committed."""
        policy, calls = policy_of(gate), self._calls.setdefault(stack.id, {})
        message: GateRequest | BatchClosed | None = None
        if policy.transport != "person" and gate.status == "open":
            message = gate_messages.request(stack, gate, gate_token(self._keyring, gate.id))
        elif gate.outcome and not gate.finished:
            message = gate_messages.closing(stack, gate)
        last = calls.get(gate.id)
        if last and message and message.id == last.message.id:
            return
        if last and not last.task.cancelling():
            last.task.cancel()
        if gate.finished:
            calls.pop(gate.id, None)
        elif message:
            hook = (policy.url, policy.queue, policy.run)
            # A hook hears that a batch is over before it hears of the next, or it could undo the wrong drain.
            closings = [c for c in calls.values() if c.hook == hook and isinstance(c.message, BatchClosed)]
            mask = masker_of(state, gate).mask
            errand = _Errand(stack, gate, message, [call.task for call in (last, *closings) if call], mask)
            work = self._ask if isinstance(message, GateRequest) else self._tell_closed
            calls[gate.id] = _Call(message, hook, self._background.spawn(work(errand)))

    def drop(self, stack_id: str) -> None:
        for call in self._calls.pop(stack_id, {}).values():
            call.task.cancel()

    async def close(self) -> None:
        await self._background.close()
        await self._courier.close()

    async def _ask(self, errand: _Errand) -> None:
        """It sets itself no limit: the gate's deadline closes the gate, which cancels this."""
        gate = errand.gate
        if errand.after:
            await asyncio.wait(errand.after)
        if gate.asked > 1:
            await asyncio.sleep(max(gate.ask_at - time.time(), _LEAST_PAUSE))
        if gate.deadline <= time.time():  # It passed while no engine ran, and the gate is about to expire.
            return None
        try:
            verdict = await self._persist(errand, lambda: False)
        except Undelivered as error:
            return errand.report(log.error, "a hook will not be asked again", str(error))
        self._note(errand, "")
        return self._tell(errand.stack.id, HookAnswered(gate.id, verdict)) if verdict else None

    async def _tell_closed(self, errand: _Errand) -> None:
        gate = errand.gate

        def past_telling() -> bool:
            overdue = time.time() > (gate.closed_at or 0) + _TELL_SECONDS
            return overdue or errand.rejections >= _TELL_REJECTIONS

        if errand.after:
            await asyncio.wait(errand.after)
        try:
            async with asyncio.timeout(_TELL_COMMAND_SECONDS if policy_of(gate).run else None):
                await self._persist(errand, past_telling)
        except (Undelivered, TimeoutError) as error:
            errand.report(log.error, "a hook never took its batch.closed", str(error) or "it ran too long")
        self._tell(errand.stack.id, HookTold(gate.id))

    async def _persist(self, errand: _Errand, enough: Callable[[], bool]) -> Verdict | None:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Undelivered),
            stop=lambda state: _failure(state).trouble == "final" or enough(),
            wait=_pause,
            reraise=True,
        )
        return await retrying(self._attempt, errand)

    async def _attempt(self, errand: _Errand) -> Verdict | None:
        keys = hook_secrets(self._keyring, errand.stack.project)
        await self._confirm(errand.stack.id)
        try:
            return await self._deliver(errand, keys)
        except Undelivered as error:
            failure = error
        except Exception as error:  # Or the gate would never be finished, nor its stack let go.
            failure = Undelivered(f"the call ended in {type(error).__name__}", "rejected")
        errand.rejections += failure.trouble == "rejected"
        self._note(errand, "" if failure.trouble == "busy" else str(failure))
        raise failure

    async def _deliver(self, errand: _Errand, keys: list[str]) -> Verdict | None:
        gate, message, policy = errand.gate, errand.message, policy_of(errand.gate)
        about = {"stack": errand.stack.name, "gate": gate.name, "transport": policy.transport}
        name = f"hook {message.type.removeprefix(TYPE_PREFIX)}"
        with tracing.span(name, gate.traceparent, {**about, "batch": gate.batch}, "CLIENT") as span:
            return await self._courier.deliver(message, policy, keys, errand.mask, span.traceparent)

    def _note(self, errand: _Errand, problem: str) -> None:
        """Says what keeps a message from its hook, whenever that changes. "" is nothing."""
        if problem == errand.problem:
            return
        errand.problem = problem
        if problem:
            errand.report(log.warning, "a hook did not take a message", problem)
        if isinstance(errand.message, GateRequest):
            shown = problem and f"asking the hook failed: {problem}"
            self._tell(errand.stack.id, HookUnreached(errand.gate.id, shown))


def _failure(state: RetryCallState) -> Undelivered:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Undelivered)
    return error


def _pause(state: RetryCallState) -> float:
    stated = _failure(state).retry_after
    return _BACK_OFF(state) if stated is None else max(stated, _LEAST_PAUSE)
