"""A stack's life with one coordinator: load it, take turns until it is idle, and give it up.

Each stack has a coroutine of its own, so one that is slow to load or to plan keeps no other waiting.
After any failure memory may be ahead of the store, so the stack is loaded again. Facts are safe to
apply twice, and stay with the stack until a turn that had them is committed.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import structlog

from stackroll.converge.changes import Changes
from stackroll.converge.machine import Machine
from stackroll.coordinator.background import describe_bug
from stackroll.coordinator.committer import Committer
from stackroll.coordinator.feeder import Feeder
from stackroll.coordinator.hook_caller import HookCaller
from stackroll.coordinator.listener import Listener
from stackroll.coordinator.outbox import Outbox
from stackroll.coordinator.owned import Owned
from stackroll.coordinator.replies import Replies
from stackroll.coordinator.revoker import Revoker
from stackroll.coordinator.seating import Seating
from stackroll.coordinator.turns import Turns
from stackroll.errors import Unavailable
from stackroll.store.inventory import Outbid
from stackroll.store.seats import Fenced
from stackroll.store.store import Store

log = structlog.get_logger()

_RETRY_SECONDS = 0.25
_MISHAPS_BEFORE_GIVING_UP = 2
_MISHAPS_BEFORE_RESTING = 4
_REST_SECONDS = 30
_LOADS_AT_ONCE = 4


@dataclass(slots=True)
class Steward:
    store: Store
    seating: Seating
    turns: Turns
    committer: Committer
    outbox: Outbox
    feeder: Feeder
    hooks: HookCaller
    revoker: Revoker
    replies: Replies
    listeners: Sequence[Listener]
    workers_survive: bool
    """Whether workers can outlive a coordinator, as those on a broker do."""
    closing: bool = False
    """Commit the facts in hand, and begin nothing more."""
    _loading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_LOADS_AT_ONCE))
    _backlogs: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def serve(self, owned: Owned) -> None:
        """Returns when the stack is no longer this coordinator's."""
        mishaps, in_doubt = 0, False
        while True:
            await owned.woken()
            if self.closing and (in_doubt or not owned.facts):
                return
            try:
                if in_doubt:
                    await self.store.seats.wait_out(owned.seat)
                if not await self._attend(owned, giving_up=mishaps >= _MISHAPS_BEFORE_GIVING_UP):
                    return
                mishaps, in_doubt = 0, False
            except Fenced:
                self.seating.tenure.lose(owned.seat)
                return
            except Outbid:
                owned.machine = None
                owned.wake()
            except Unavailable as error:
                if not in_doubt:
                    log.warning("the store is unavailable", stack=owned.ref.name, problem=str(error))
                owned.machine, in_doubt = None, True
                await asyncio.sleep(_RETRY_SECONDS)
                owned.wake()
            except Exception as error:
                operation = owned.machine.stack.header.operation if owned.machine else None
                about = {"stack": owned.ref.name, "operation": operation and operation.id}
                log.error("a bug in stackroll stopped a turn", **about, **describe_bug(error))
                owned.machine, mishaps = None, mishaps + 1
                self._recover(owned, mishaps)
            if self.closing:
                owned.wake()

    def _recover(self, owned: Owned, mishaps: int) -> None:
        if mishaps < _MISHAPS_BEFORE_RESTING:
            return owned.wake()
        # Unacknowledged reports would hold up those of other stacks. Their tasks are sent again in time.
        owned.clear_facts(len(owned.facts))
        return owned.wake_at(time.time() + (_REST_SECONDS if mishaps > _MISHAPS_BEFORE_RESTING else 0))

    async def _attend(self, owned: Owned, *, giving_up: bool) -> bool:
        """Whether the stack is still ours."""
        submitted = owned.submitted
        if machine := owned.machine or await self._load(owned):
            if not owned.done:
                await self._take_turn(owned, machine, giving_up)
                return True
            await self.committer.commit(owned, machine.stack, None)
            owned.machine = None
        owned.wake()
        return owned.submitted > submitted  # A job that has come since may have brought it back.

    async def _take_turn(self, owned: Owned, machine: Machine, giving_up: bool) -> None:
        facts = [fact for fact, _ in owned.facts]
        if giving_up:
            changes = self.turns.give_up(owned, machine, facts)
        else:
            changes = await self.turns.take(owned, machine, facts, leases_count=self.seating.attentive)
        if changes.has_rows or changes.tasks or changes.directives:  # Even with no rows, check the epoch.
            await self.committer.commit(owned, machine.stack, changes)
        owned.clear_facts(len(facts))
        self._follow_up(owned, machine, changes)
        for listener in self.listeners:
            listener.turned(owned, facts, changes)
        if (when := machine.wake_at) is not None:
            if when <= time.time():
                async with self._backlogs:  # Stacks with more to do go one by one, and all else in between.
                    await asyncio.sleep(0)
            owned.wake_at(when)
        owned.wake_if_done()

    def _follow_up(self, owned: Owned, machine: Machine, changes: Changes) -> None:
        owned.committed, owned.ever_turned, owned.overdue = machine.stack.sequence, True, False
        self.feeder.add(owned, changes.events)
        for gate in changes.gates.values():
            self.hooks.follow(owned.ref, machine.stack, gate)
        self.revoker.follow(owned.ref, machine.spent_trusts)
        for reply in changes.replies:
            self.replies.announce(owned.ref.project, reply)

    async def _load(self, owned: Owned) -> Machine | None:
        """Each row says what is owed, and all of that is sent again."""
        async with self._loading:
            loaded = await self.store.journal.load(owned.id)
        if loaded is None or loaded.seat != owned.seat.id:
            self.seating.poll_now()
            return None
        owned.taken = min([loaded.submitted, *(queued.number - 1 for queued in loaded.queued)])
        owned.submitted = max(owned.submitted, loaded.submitted)
        delivered = {number: job for number, job in owned.jobs.items() if number > owned.taken}
        owned.jobs = {queued.number: (queued, None) for queued in loaded.queued} | delivered
        owned.fed, owned.published = loaded.fed, max(owned.published, loaded.published)
        machine = self.turns.install(owned, loaded.stack)
        survive = self.workers_survive or owned.ever_turned
        machine.take_over(time.time(), workers_survive=survive, overdue=owned.overdue)
        for gate in loaded.stack.gates.values():
            self.hooks.follow(owned.ref, loaded.stack, gate)
        for route, reply in loaded.unanswered:
            owned.routes[reply.id or ""] = route
            self.outbox.reply(owned, route, reply)
        self.feeder.add(owned, [])
        return machine
