"""The loop: all facts at hand go through the core and into one transaction. Then it sends, then acks."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from stackroll.bus.bus import Bus
from stackroll.converge.changes import Changes
from stackroll.converge.facts import Fact, WorkerReported
from stackroll.converge.machine import Machine
from stackroll.converge.stack import Stack
from stackroll.coordinator.background import Background
from stackroll.coordinator.feeder import Feeder
from stackroll.coordinator.hook_caller import HookCaller
from stackroll.coordinator.outbox import Outbox
from stackroll.coordinator.owned import Owned
from stackroll.coordinator.replies import Replies
from stackroll.coordinator.seating import Seating
from stackroll.coordinator.turns import Turns
from stackroll.errors import Unavailable
from stackroll.settings import Settings
from stackroll.store.records import Commit, Filed, Queued, Seat, StackRef
from stackroll.store.seats import Fenced
from stackroll.store.store import Store
from stackroll.template.definition import Definition
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.tasks import Directive, Report
from stackroll_workers.link import BusError
from stackroll_workers.resource_type import Catalog

log = structlog.get_logger()

_RETRY_SECONDS = 0.25
_MISHAPS_BEFORE_GIVING_UP = 2
_MISHAPS_BEFORE_RESTING = 4
_REST_SECONDS = 30
_FAREWELL_SECONDS = 5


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
    ) -> None:
        """An embedded coordinator works only on the stacks that jobs were submitted to through it."""
        self._store, self._bus, self._catalog, self._settings = store, bus, catalog, settings
        self._only: set[str] | None = set() if embedded else None
        self.owned: dict[str, Owned] = {}
        self.replies = Replies()
        self.seating = Seating(store.seats, bus, settings.lease, self)
        self._turns = Turns(store, keyring, catalog, settings.limits)
        self._outbox = Outbox(bus, settings.lease, self.tell, self._release_if_done)
        self._feeder = Feeder(store, bus, self._release_if_done)
        self._hooks = HookCaller(bus, keyring, settings, self.tell)
        self._background = Background()
        self._recently_released: deque[str] = deque(maxlen=1000)
        self._due: dict[Owned, None] = {}
        self._has_work = asyncio.Event()
        self._next_commit = asyncio.Event()
        self._troubled_at = 0.0
        self._stopping = False

    @property
    def healthy(self) -> bool:
        return self._bus.healthy and self.seating.secure and not self._loop.done()

    async def start(self) -> None:
        await self.seating.start()
        self._loop = asyncio.create_task(self._run())
        for chore in (self.seating.renew(), self.seating.poll(), self._feeder.feed(), self._feeder.publish()):
            self._background.spawn(chore)

    async def stop(self) -> None:
        """Commit what is in hand, and leave the rest to the next coordinator."""
        self._stopping = True
        self._has_work.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._loop, 10)
        await self._hooks.close()
        await self._outbox.close(grace=1)
        await self._background.close()
        for owned in list(self.owned.values()):
            self._drop(owned)
        await self.seating.close()

    async def settle(self) -> None:
        """Wait until no stack here can go on without a person. Hooks that are down get a few seconds."""
        quiet_since = time.monotonic()
        while stacks := list(self.owned.values()):
            if any(o.has_input or not o.flushed or not (o.machine and o.machine.at_rest) for o in stacks):
                quiet_since = time.monotonic()
            elif not self._due and (
                not self._hooks.busy or time.monotonic() - quiet_since > _FAREWELL_SECONDS
            ):
                return
            await asyncio.sleep(0.005)

    def deliver(self, filed: Filed, queued: Queued, definition: Definition | None) -> None:
        """Hand over a job that has just been put in the inbox here."""
        stack = filed.stack
        if self._only is not None:
            self._only.add(stack.id)
        if not (seat := self.seating.held.get(filed.seat)):
            self.seating.poll_now()  # Its holder may be dead.
            if self._bus.external:
                self._background.spawn(self._hint(filed.seat, stack.id))
            return
        is_new = filed.header is not None and stack.id not in self.owned
        self.notice(stack.id, seat, queued.number)
        owned = self.owned[stack.id]
        if queued.number > owned.taken:
            owned.jobs[queued.number] = (queued, definition)
        if is_new and filed.header and stack.id not in self._recently_released:
            self._install(owned, Stack(*stack, filed.header))  # There is nothing to load yet.

    def tell(self, stack_id: str, fact: Fact) -> None:
        if owned := self.owned.get(stack_id):
            owned.facts.append(fact)
            self._wake(owned)

    def wants(self, stack_id: str) -> bool:
        return self._only is None or stack_id in self._only

    def notice(self, stack_id: str, seat: Seat, submitted: int) -> None:
        owned = self.owned.get(stack_id)
        if owned is None:
            owned = self.owned[stack_id] = Owned(stack_id, seat)
        elif submitted <= owned.submitted:
            return
        owned.submitted = submitted
        self._wake(owned)

    def vacate(self, seat: Seat) -> None:
        for owned in [owned for owned in self.owned.values() if owned.seat == seat]:
            self._drop(owned)

    def receiver(self, seat: Seat) -> Callable[[Report], Awaitable[None]]:
        async def receive(report: Report) -> None:
            if report.inbox:
                self.seating.poll_now()
            if self.seating.held.get(seat.id) == seat and self._share_out(report):
                await self._next_commit.wait()
            if self.seating.held.get(seat.id) != seat:
                raise Fenced(seat)  # The report goes back to the queue, for the seat's new holder.

        return receive

    def _share_out(self, report: Report) -> bool:
        facts = {
            stack_id: WorkerReported(report.worker, report.host, [], [])
            for stack_id in {item.stack_id for item in (*report.results, *report.leases)}
        }
        for result in report.results:
            facts[result.stack_id].results.append(result)
        for lease in report.leases:
            facts[lease.stack_id].leases.append(lease)
        if strays := [lease.run for lease in report.leases if lease.stack_id not in self.owned]:
            self._outbox.direct(report.worker, Directive(revoked=strays))
        for stack_id, fact in facts.items():
            self.tell(stack_id, fact)
        return not facts.keys().isdisjoint(self.owned)

    async def _run(self) -> None:
        unacknowledged: list[asyncio.Event] = []
        while not self._stopping or (self._due and not unacknowledged and self._has_facts()):
            await self._has_work.wait()
            self._has_work.clear()
            due, self._due = list(self._due), {}
            unacknowledged.append(self._next_commit)
            self._next_commit = asyncio.Event()
            if await self._round(due):
                while unacknowledged:
                    unacknowledged.pop().set()
            else:
                self._troubled_at = time.monotonic()
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(0)

    def _has_facts(self) -> bool:
        return any(owned.facts for owned in self._due)

    async def _round(self, due: list[Owned]) -> bool:
        """Whether every fact is now in the store. If not, they are all still with their stacks."""
        facts = {owned: list(owned.facts) for owned in due if self.owned.get(owned.id) is owned}
        commit, turned = Commit(), []
        try:
            for owned, given in facts.items():
                if changes := await self._turn(owned, given, commit):
                    turned.append((owned, changes))
            if commit.changes or commit.releases:
                await self._store.journal.commit(commit)
        except Exception as error:
            self._recover(list(facts), error)
            return False
        turned = [(owned, changes) for owned, changes in turned if self.owned.get(owned.id) is owned]
        self._outbox.send(turned)
        for owned, changes in turned:
            del owned.facts[: len(facts[owned])]
            self._follow_up(owned, changes)
        for stack, _ in commit.releases:
            self._released(stack.id)
        return True

    async def _turn(self, owned: Owned, facts: list[Fact], commit: Commit) -> Changes | None:
        try:
            machine = owned.machine or await self._load(owned)
            if machine is None:
                return None
            if machine.idle and owned.flushed and not owned.has_input:
                commit.seats.add(owned.seat)
                commit.releases.append((machine.stack, owned.taken))
                return None
            if owned.mishaps >= _MISHAPS_BEFORE_GIVING_UP:
                changes = self._turns.give_up(owned, machine, facts)
            else:
                changes = await self._turns.take(owned, machine, facts, leases_count=self._leases_count())
        except Unavailable:
            raise
        except Exception:
            self._note_mishap(owned)
            return None
        if changes.has_rows or changes.tasks or changes.directives:
            commit.seats.add(owned.seat)  # Even with no rows: a former owner must cause nothing.
            commit.changes.append((machine.stack, changes, owned.published))
        return changes

    def _leases_count(self) -> bool:
        """While we could hear no renewal, a silent worker is not a lost one."""
        if not self._bus.healthy:
            self._troubled_at = time.monotonic()
        return time.monotonic() - self._troubled_at > _RETRY_SECONDS * 4

    def _recover(self, stacks: list[Owned], error: Exception) -> None:
        """Memory may be ahead of the store, so forget it. Facts are safe to apply twice."""
        if isinstance(error, Fenced):
            self.seating.lose(error.seat)
        elif isinstance(error, Unavailable):
            log.warning("the store is unavailable", problem=str(error))
        else:
            log.exception("a commit failed")
        for owned in stacks:
            owned.mishaps += not isinstance(error, Fenced | Unavailable)
            owned.machine = None
            self._wake(owned)

    def _note_mishap(self, owned: Owned) -> None:
        log.exception("a bug in stackroll stopped a turn", stack=owned.id)
        owned.machine, owned.mishaps = None, owned.mishaps + 1
        self._wake_at(owned, time.time() + (_REST_SECONDS if owned.mishaps >= _MISHAPS_BEFORE_RESTING else 0))

    async def _load(self, owned: Owned) -> Machine | None:
        known = owned.submitted
        loaded = await self._store.journal.load(owned.id)
        if loaded is None or loaded.seat != owned.seat.id:
            if owned.submitted == known:  # Otherwise a job has come since, and brought it back.
                self._drop(owned)
            return None
        owned.taken = min([loaded.submitted, *(queued.number - 1 for queued in loaded.queued)])
        owned.submitted = max(owned.submitted, loaded.submitted)
        owned.jobs = {q.number: (q, None) for q in loaded.queued} | {
            n: j for n, j in owned.jobs.items() if n > owned.taken
        }
        owned.fed, owned.published = loaded.fed, max(owned.published, loaded.published)
        machine = self._install(owned, loaded.stack)
        machine.take_over(time.time(), workers_survive=self._bus.external or owned.ever_turned)
        for gate in loaded.stack.gates.values():
            self._hooks.follow(owned.ref, gate)
        for route, reply in loaded.unanswered:
            owned.routes[reply.id or ""] = route
            self._outbox.reply(owned, route, reply)
        self._feeder.add(owned, [])
        return machine

    def _install(self, owned: Owned, stack: Stack) -> Machine:
        owned.ref, owned.committed = StackRef(stack.id, stack.project, stack.name), stack.sequence
        owned.machine = Machine(stack, self._catalog, self._settings.limits, self._settings.lease)
        return owned.machine

    def _follow_up(self, owned: Owned, changes: Changes) -> None:
        assert owned.machine
        owned.committed, owned.mishaps, owned.ever_turned = owned.machine.stack.sequence, 0, True
        self._feeder.add(owned, changes.events)
        for gate in changes.gates.values():
            self._hooks.follow(owned.ref, gate)
        for reply in changes.replies:
            self.replies.announce(owned.ref.project, reply)
        if (when := owned.machine.wake_at) is not None:
            self._wake_at(owned, when)
        self._release_if_done(owned)

    def _release_if_done(self, owned: Owned) -> None:
        if owned.flushed and owned.machine and owned.machine.idle:
            self._wake(owned)

    def _released(self, stack_id: str) -> None:
        if owned := self.owned.get(stack_id):
            self._recently_released.append(stack_id)
            owned.machine = None
            if owned.submitted == owned.taken:
                self._drop(owned)

    def _drop(self, owned: Owned) -> None:
        if self.owned.get(owned.id) is owned:
            del self.owned[owned.id]
            self._hooks.drop(owned.id)
        self._feeder.drop(owned)
        if owned.timer:
            owned.timer.cancel()

    def _wake(self, owned: Owned) -> None:
        self._due[owned] = None
        self._has_work.set()

    def _wake_at(self, owned: Owned, when: float) -> None:
        """A timer that is too early does no harm, so only an earlier time replaces one."""
        if (delay := when - time.time()) <= 0:
            self._wake(owned)
        elif owned.timer is None or when < owned.timer_at:
            if owned.timer:
                owned.timer.cancel()
            owned.timer, owned.timer_at = (
                asyncio.get_running_loop().call_later(delay, self._ring, owned),
                when,
            )

    def _ring(self, owned: Owned) -> None:
        owned.timer = None
        self._wake(owned)

    async def _hint(self, seat: int, stack_id: str) -> None:
        with suppress(BusError):  # The holder polls too.
            await self._bus.send_report(seat, Report(inbox=[stack_id]))
