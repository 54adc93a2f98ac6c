"""The coordinator: which stacks it owns, and the parts that serve them.

A job or a report becomes a stack's input. The `Steward` takes it through the core, the `Committer` stores
the changes, and only then do the `Outbox`, the `Feeder` and the `HookCaller` send anything.
"""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from stackroll.bus.bus import Bus
from stackroll.converge.facts import CheckDue, Fact
from stackroll.converge.stack import Stack
from stackroll.coordinator.background import Background
from stackroll.coordinator.committer import Committer
from stackroll.coordinator.feeder import Feeder
from stackroll.coordinator.hook_caller import HookCaller
from stackroll.coordinator.listener import Listener
from stackroll.coordinator.outbox import Outbox
from stackroll.coordinator.owned import Owned
from stackroll.coordinator.replies import Replies
from stackroll.coordinator.reports import Reports
from stackroll.coordinator.revoker import Revoker
from stackroll.coordinator.seating import Seating
from stackroll.coordinator.steward import Steward
from stackroll.coordinator.turns import Turns
from stackroll.errors import Unavailable
from stackroll.settings import Settings
from stackroll.store.records import Filed, Queued, Seat
from stackroll.store.seats import Fenced
from stackroll.store.store import Store
from stackroll.template.definition import Definition
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.tasks import Report
from stackroll_workers.link import BusError
from stackroll_workers.openstack.credentials import Credentials
from stackroll_workers.resource_type import Catalog

_FAREWELL_SECONDS = 5
_CHECKS_AT_ONCE = 16
"""Stacks. More are begun as these end."""


class Coordinator:
    def __init__(
        self,
        store: Store,
        bus: Bus,
        keyring: Keyring,
        catalog: Catalog,
        settings: Settings,
        *,
        embedded: bool,
        credentials: Credentials | None = None,
        listeners: Sequence[Listener] = (),
    ) -> None:
        """An embedded coordinator looks only for the stacks that jobs were submitted to through it."""
        self._bus, self._journal, self._lease, self.embedded = bus, store.journal, settings.lease, embedded
        self._only: set[str] | None = set() if embedded else None
        self.owned: dict[str, Owned] = {}
        self.replies = Replies()
        self.seating = Seating(store.seats, bus, settings.lease, self, roams=bus.external and not embedded)
        self._tenure = tenure = self.seating.tenure
        self._turns = Turns(store, keyring, catalog, settings)
        self._outbox = Outbox(bus, tenure, settings.lease, self.tell)
        self._committer = Committer(store.journal, self._outbox)
        self._feeder = Feeder(store, bus, tenure)
        self._hooks = HookCaller(bus, keyring, settings, self.tell, self._confirm)
        self._revoker = Revoker(credentials or Credentials(), self.tell)
        self._reports = Reports(store.journal, bus, tenure, self._outbox, self.owned, self.notice)
        self._steward = Steward(
            store,
            self.seating,
            self._turns,
            self._committer,
            self._outbox,
            self._feeder,
            self._hooks,
            self._revoker,
            self.replies,
            listeners,
            workers_survive=bus.external,
        )
        self._serving, self._background = Background(), Background()
        self._tasks: dict[Owned, asyncio.Task[None]] = {}
        self._recently_left: deque[str] = deque(maxlen=1000)

    @property
    def healthy(self) -> bool:
        return self._bus.healthy and self.seating.secure and not self._steward.closing

    @property
    def unsent(self) -> int:
        return len(self._outbox)

    @property
    def store_trouble(self) -> Unavailable | None:
        """Why the store has taken no commit for a whole lease."""
        failing = self._journal.failing
        return failing.error if failing and time.monotonic() - failing.since > self._lease else None

    async def start(self) -> None:
        await self.seating.start()
        for chore in (self._committer.run, self._feeder.feed, self._feeder.publish):
            self._background.keep_running(chore)

    async def stop(self) -> None:
        """Commit what is in hand, and leave the rest to the next coordinator."""
        await self.seating.stop_listening()
        self._steward.closing = True
        for owned in self.owned.values():
            owned.wake()
        await self._serving.close(grace=_FAREWELL_SECONDS)
        await self._hooks.close()
        await self._revoker.close()
        await self._outbox.close(grace=1)
        await self._background.close()
        await self.seating.close()

    async def settle(self) -> None:
        """Wait until no stack here can go on without a person. Hooks that are down get a few seconds."""
        quiet_since = time.monotonic()
        while not self.store_trouble and (stacks := [o for o in self.owned.values() if self.wants(o.id)]):
            if not all(owned.at_rest for owned in stacks):
                quiet_since = time.monotonic()
            elif not self._hooks.busy or time.monotonic() - quiet_since > _FAREWELL_SECONDS:
                return
            self._feeder.hurry()
            await asyncio.sleep(0.002)

    def deliver(self, filed: Filed, queued: Queued, definition: Definition | None) -> None:
        """Hand over a job that has just been put in the inbox here. Only a short cut, as that is polled."""
        stack = filed.stack
        if self._only is not None:
            self._only.add(stack.id)
        if self._steward.closing or not (seat := self._tenure.held.get(filed.seat)):
            self.seating.poll_now()  # Its holder may be dead.
            if self._bus.external:
                self._background.spawn(self._hint(filed.seat, stack.id))
            return
        unseen = stack.id not in self.owned and stack.id not in self._recently_left
        self.notice(stack.id, seat, queued.number)
        owned = self.owned[stack.id]
        if queued.number > owned.taken:
            owned.jobs[queued.number] = (queued, definition)
        if filed.header and unseen and self._tenure.held_since(seat, filed.header.created_at):
            self._turns.install(owned, Stack(*stack, filed.header))  # Nobody can have stored any of it yet.

    def tell(self, stack_id: str, fact: Fact) -> None:
        if owned := self.owned.get(stack_id):
            owned.tell(fact)

    async def start_due_checks(self) -> None:
        """A stack has one owner, so however many servers do this, one runs its check."""
        due = await self._journal.due_for_check(time.time(), self._tenure.held)
        here = [stack_id for stack_id in due if stack_id in self.owned]
        machines = (self.owned[stack_id].machine for stack_id in here)
        room = _CHECKS_AT_ONCE - sum(not (machine and machine.stack.header.running) for machine in machines)
        for stack_id in here:
            self.tell(stack_id, CheckDue())
        for stack_id in [stack_id for stack_id in due if stack_id not in self.owned][: max(room, 0)]:
            found = await self._journal.recall(stack_id, self.seating.own)
            if found and not self._steward.closing and (seat := self._tenure.held.get(found[0])):
                self.notice(stack_id, seat, found[1])
                self.tell(stack_id, CheckDue())

    # What `Seating` asks of its occupant.

    def wants(self, stack_id: str) -> bool:
        return self._only is None or stack_id in self._only

    def notice(self, stack_id: str, seat: Seat, submitted: int, *, overdue: bool = False) -> None:
        owned = self.owned.get(stack_id)
        if owned is None:
            owned = self.owned[stack_id] = Owned(stack_id, seat, overdue)
            self._tasks[owned] = self._serving.spawn(self._serve(owned))
        if submitted > owned.submitted:
            owned.submitted = submitted
            owned.wake()

    def vacate(self, seat: Seat) -> None:
        for owned in [owned for owned in self.owned.values() if owned.seat == seat]:
            self._tasks[owned].cancel()
            self._drop(owned)

    async def receive(self, seat: Seat, report: Report) -> None:
        if self._steward.closing:
            raise Fenced(seat)
        if report.inbox:
            self.seating.poll_now()
        await self._reports.receive(seat, report)

    async def _serve(self, owned: Owned) -> None:
        try:
            await self._steward.serve(owned)
        finally:
            self._drop(owned)

    def _drop(self, owned: Owned) -> None:
        if self._tasks.pop(owned, None):
            del self.owned[owned.id]
            self._recently_left.append(owned.id)
            self._hooks.drop(owned.id)
            self._feeder.drop(owned)
            for listener in self._steward.listeners:
                listener.left(owned)
            owned.close()

    async def _confirm(self, stack_id: str) -> None:
        await self._tenure.confirm(self.owned[stack_id].seat)

    async def _hint(self, seat: int, stack_id: str) -> None:
        with suppress(BusError):  # The holder polls too.
            await self._bus.send_report(seat, Report(inbox=[stack_id]))
