"""Decides when a hook's functions run, whichever way the messages came.

The calls for one policy of one stack take turns, in the order of their messages, so a batch is
undrained before the next is drained. Other stacks and policies go on beside them.
"""

import asyncio
import traceback
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from typing import Any
from weakref import WeakValueDictionary

import structlog
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_delay,
    wait_exponential,
)

from stackroll.hooks.verdicts import abort, wait
from stackroll.racing import is_being_cancelled
from stackroll_schemas.gates import BatchClosed, BatchEnding, GateQuestion, GateRequest, GateSubject, Verdict

log = structlog.get_logger()

Decide = Callable[[GateQuestion], Awaitable[Verdict]]
Listen = Callable[[BatchEnding], Awaitable[None]]
Answer = asyncio.Task[Verdict | None]
"""Ends with None, or is cancelled, when there is nothing to say."""

_REMEMBERED_GATES = 10_000
_LISTENER_SECONDS = 3600


class _Gate:
    def __init__(self) -> None:
        self.request_id = ""
        self.answer: Answer | None = None
        self.closing: Answer | None = None


class Dispatcher:
    def __init__(self, decide: Decide) -> None:
        self.decide = decide
        self.listeners: list[Listen] = []
        self._gates: OrderedDict[str, _Gate] = OrderedDict()
        self._turns: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()
        self._running: set[Answer] = set()

    def take(self, message: GateRequest | BatchClosed) -> Answer:
        """A repeated message gets the first one's answer. Nothing runs before the caller next yields."""
        gate = self._recall(message.data.gate)
        if gate.closing:
            return gate.closing
        if isinstance(message, BatchClosed):
            if gate.answer:
                gate.answer.cancel()
            gate.closing = self._start(self._tell(message.data))
            return gate.closing
        # A gate is asked anew after a `wait`. An operator can send one too, which calls for no second run.
        if gate.answer is None or (_round(message.id) > _round(gate.request_id) and _put_off(gate.answer)):
            gate.answer = self._start(self._ask(message.data))
        gate.request_id = max(gate.request_id, message.id, key=_round)
        return gate.answer

    async def close(self) -> None:
        """Stop the calls, and forget them: their messages will come again."""
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        self._gates.clear()

    def _recall(self, gate_id: str) -> _Gate:
        gate = self._gates.setdefault(gate_id, _Gate())
        self._gates.move_to_end(gate_id)
        if len(self._gates) > _REMEMBERED_GATES:
            self._gates.popitem(last=False)
        return gate

    def _start(self, work: Coroutine[Any, Any, Verdict | None]) -> Answer:
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._running.discard)
        return task

    def _turn(self, subject: GateSubject) -> asyncio.Lock:
        return self._turns.setdefault((subject.project, subject.stack, subject.policy), asyncio.Lock())

    async def _ask(self, request: GateQuestion) -> Verdict:
        async with self._turn(request):
            if request.deadline <= datetime.now(UTC):
                # The gate has probably expired. If its deadline was moved, this gets us a fresh request.
                verdict = wait("by the hook's clock, the request came after its deadline", retry_in=1)
            else:
                verdict = await self._judge(request)
        log.info("answered", **_naming(request), verdict=verdict.verdict, reason=verdict.reason)
        return verdict

    async def _judge(self, request: GateQuestion) -> Verdict:
        """A failure aborts. Silence would not do, since a gate may approve when it times out."""
        try:
            verdict: object = await self.decide(request)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
                raise
            log.error("the hook failed", **_naming(request), traceback=_plain(error))
            # Everyone who can read the stack sees the reason, and an error's text may hold a password.
            return abort(f"the hook raised {type(error).__name__}; its log has the details")
        if isinstance(verdict, Verdict):
            return verdict
        return abort(f"the hook returned {type(verdict).__name__}, and not approve(), abort() or wait()")

    async def _tell(self, ending: BatchEnding) -> None:
        def complain(state: RetryCallState) -> None:
            error = state.outcome and state.outcome.exception()
            assert error
            log.error("the hook failed on batch.closed", **_naming(ending), traceback=_plain(error))

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Exception),
            wait=wait_exponential(0.1, max=30),
            stop=stop_after_delay(_LISTENER_SECONDS),
            after=complain,
            retry_error_callback=lambda state: None,
        )
        async with self._turn(ending):
            for listener in self.listeners:
                await retrying(listener, ending)


def verdict_of(answer: Answer) -> Verdict | None:
    return None if answer.cancelled() else answer.result()


def _put_off(answer: Answer) -> bool:
    verdict = verdict_of(answer) if answer.done() else None
    return verdict is not None and verdict.verdict == "wait"


def _round(request_id: str) -> tuple[int, str]:
    """Orders a gate's requests, whose ids differ only in a number at the end."""
    return len(request_id), request_id


def _naming(subject: GateSubject) -> dict[str, object]:
    return {"stack": subject.stack, "gate": subject.name, "batch": subject.batch}


def _plain(error: BaseException) -> str:
    """structlog's default traceback prints local variables, and with them the request's token."""
    return "".join(traceback.format_exception(error))
