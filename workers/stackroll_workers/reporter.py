"""Sends results and leases to coordinators, as many to a message as are at hand."""

import asyncio
import time

from stackroll_schemas.tasks import Lease, Report, Result
from stackroll_workers.link import Link
from stackroll_workers.outages import persistently


class Reporter:
    def __init__(self, link: Link, worker: str, host: str) -> None:
        self._link, self._worker, self._host = link, worker, host
        self._pending: dict[int, tuple[list[Result], dict[str, Lease]]] = {}
        self._has_pending = asyncio.Event()
        self._sent = asyncio.Event()  # Set when what is pending now has been sent.
        self._sending: asyncio.Event | None = None
        self._sending_since = 0.0

    def add(self, seat: int, item: Result | Lease) -> None:
        results, leases = self._pending.setdefault(seat, ([], {}))
        if isinstance(item, Result):
            results.append(item)
        else:
            leases[item.run] = item
        self._has_pending.set()

    async def flush(self) -> None:
        """Wait until all that was added so far is safe with the bus."""
        if last := self._sent if self._pending else self._sending:
            await last.wait()

    @property
    def cut_off_for(self) -> float:
        """Seconds for which the current message has waited for the bus."""
        return time.monotonic() - self._sending_since if self._sending else 0

    async def run(self) -> None:
        while True:
            await self._has_pending.wait()
            self._has_pending.clear()
            pending, self._pending = self._pending, {}
            self._sending, self._sent, self._sending_since = self._sent, asyncio.Event(), time.monotonic()
            for seat, (results, leases) in pending.items():
                report = Report(
                    worker=self._worker, host=self._host, results=results, leases=[*leases.values()]
                )
                await persistently(self._link.send_report, seat, report)
            self._sending.set()
            self._sending = None
