"""Watches an accepted job: shows its events, says what holds it up, and puts a person's gates to them."""

import asyncio
import time
from contextlib import aclosing, suppress
from typing import NoReturn

from stackroll.cli import gate_prompts
from stackroll.cli.asking import can_ask
from stackroll.cli.endings import Ending
from stackroll.cli.lookout import keep_lookout
from stackroll.cli.progress import Lines
from stackroll.cli.tally import Tally
from stackroll.client import Backend
from stackroll.errors import Unavailable
from stackroll.racing import first_of
from stackroll_schemas.jobs import Reply
from stackroll_schemas.views import GateView

_RETRY_SECONDS = 1


class Watch:
    def __init__(self, backend: Backend, accepted: Reply, display: Lines) -> None:
        self._backend, self._accepted, self._display = backend, accepted, display
        self._stack, self._seen = accepted.stack_id or "", accepted.sequence or 0
        self._gates_changed = asyncio.Event()
        self._left_open: set[str] = set()
        """The gates for which the person has been told how to answer elsewhere."""
        self.ending = Ending(accepted)
        if not accepted.final:  # It may have joined an operation, whose start it will not see.
            display.tallies[self._stack] = Tally(accepted.stack or "", time.time())

    async def until_the_end(self) -> Reply:
        reply = await first_of(
            self._outcome(), self._follow(), self._attend_gates(), keep_lookout(self._backend, self._display)
        )
        with suppress(Unavailable):  # The outcome is known, and matters more than the last lines.
            await self._show_events(follow=False)
            self._leave_open(await self._persons_gates())
        return reply

    async def _outcome(self) -> Reply:
        accepted = self._accepted
        reply = accepted if accepted.final else await self._backend.outcome(accepted.id or "")
        await self._backend.settle()
        return reply

    async def _follow(self) -> NoReturn:
        while True:
            with suppress(Unavailable):
                await self._show_events(follow=True)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _show_events(self, *, follow: bool) -> None:
        async with aclosing(self._backend.event_pages(self._stack, self._seen, follow=follow)) as pages:
            async for page in pages:
                # Two of these may run at once.
                if events := [event for position, event in page if position > self._seen]:
                    self._seen = page[-1][0]
                    self._display.show(events)
                    self.ending.note(events)
                    if any(event.kind.startswith(("gate.", "batch.closed")) for event in events):
                        self._gates_changed.set()

    async def _attend_gates(self) -> NoReturn:
        """It looks first, since a job may join an operation whose gate is open already."""
        while True:
            try:
                await self._attend(await self._persons_gates())
            except Unavailable:
                await asyncio.sleep(_RETRY_SECONDS)
                self._gates_changed.set()
            await self._gates_changed.wait()

    async def _attend(self, gates: list[GateView]) -> None:
        if not (fresh := [gate for gate in gates if gate.gate not in self._left_open]):
            return None
        await self._show_events(follow=False)  # What led up to the gate comes before the question.
        if self._accepted.final or not can_ask():
            return self._leave_open(fresh)
        gate = fresh[0]
        with self._display.paused():
            verdict = await first_of(gate_prompts.ask_verdict(gate), self._closing_of(gate))
        if verdict and (reply := await self._backend.submit(verdict)).status == "refused":
            self._display.notice(f"The answer was refused: {reply.reason}")
        self._leave_open([found for found in await self._persons_gates() if found.gate == gate.gate])
        return self._gates_changed.set()

    async def _closing_of(self, gate: GateView) -> None:
        while gate.gate in {found.gate for found in await self._persons_gates()}:
            await self._gates_changed.wait()

    async def _persons_gates(self) -> list[GateView]:
        self._gates_changed.clear()
        return [gate for gate in await self._backend.gates(self._stack) if gate.transport == "person"]

    def _leave_open(self, gates: list[GateView]) -> None:
        for gate in gates:
            if gate.gate not in self._left_open:
                self._left_open.add(gate.gate)
                self._display.notice(gate_prompts.instructions(gate))
