"""Shares workers' reports out among their stacks, and lets each be acknowledged once it is committed."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from stackroll.bus.bus import Bus
from stackroll.converge.facts import WorkerReported
from stackroll.coordinator.outbox import Outbox
from stackroll.coordinator.owned import Owned
from stackroll.coordinator.tenure import Tenure
from stackroll.store.journal import Journal
from stackroll.store.records import Seat
from stackroll_schemas.tasks import Directive, Report


class Reports:
    def __init__(
        self,
        journal: Journal,
        bus: Bus,
        tenure: Tenure,
        outbox: Outbox,
        owned: Mapping[str, Owned],
        notice: Callable[[str, Seat, int], None],
    ) -> None:
        self._journal, self._bus, self._tenure, self._outbox = journal, bus, tenure, outbox
        self._owned, self._notice = owned, notice

    async def receive(self, seat: Seat, report: Report) -> None:
        """If this raises, the report goes back to the seat's queue, for whoever holds the seat then."""
        facts = _by_stack(report)
        while facts:
            self._tenure.require(seat)
            owned = self._owned
            receipts = {key: owned[key].tell(fact) for key, fact in facts.items() if key in owned}
            for stack_id in [key for key in facts if key not in receipts]:
                if not await self._recall(seat, stack_id, facts[stack_id]):
                    del facts[stack_id]
            for stack_id, receipt in receipts.items():
                if await receipt:
                    del facts[stack_id]

    async def _recall(self, seat: Seat, stack_id: str, fact: WorkerReported) -> bool:
        """For a stack that has gone idle or elsewhere. True if it is ours again, to be told the fact."""
        if fact.leases:
            self._outbox.direct(seat, fact.worker, Directive(revoked=[lease.run for lease in fact.leases]))
        # Only a run that touched the world can have left something that the store does not know.
        fact.leases, fact.results = [], [result for result in fact.results if result.granted]
        if not fact.results or not (found := await self._journal.recall(stack_id, seat)):
            return False
        seat_id, submitted = found
        if held := self._tenure.held.get(seat_id):
            self._notice(stack_id, held, submitted)
        else:
            await self._bus.send_report(
                seat_id, Report(worker=fact.worker, host=fact.host, results=fact.results)
            )
        return held is not None


def _by_stack(report: Report) -> dict[str, WorkerReported]:
    facts: dict[str, WorkerReported] = defaultdict(lambda: WorkerReported(report.worker, report.host, [], []))
    for result in report.results:
        facts[result.stack_id].results.append(result)
    for lease in report.leases:
        facts[lease.stack_id].leases.append(lease)
    return facts
