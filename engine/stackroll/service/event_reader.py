"""One reader's place among the events. It misses none, or is told that they have expired."""

from typing import Self

from stackroll.errors import Refused
from stackroll.service.event_sources import EventSource, Page, StackEvents
from stackroll.service.event_tails import Tails


class EventReader:
    def __init__(self, source: EventSource, tails: Tails) -> None:
        self._source = source
        self._tails = tails
        self._deleted = False
        self.stack_id = source.stack.id if isinstance(source, StackEvents) else None
        self.position = 0
        self.finished = False
        """Whether it has read the last event of a stack that was deleted."""

    async def seek(self, after: int | None) -> Self:
        """0 is before the oldest event that is kept, and None is after the latest."""
        latest = await self._source.latest() if after != 0 else 0
        if after and after > latest:
            raise Refused(f"there is no event {after}, the latest is {latest}; start again from 0", "expired")
        self.position = latest if after is None else after
        self._deleted = await self._source.is_deleted()  # Asked last, so it is this or an event to come.
        following = await self._source.page(self.position, most=1)  # So that expiry is told at once.
        self.finished = self._deleted and not following
        return self

    async def read(self) -> Page:
        """The next events, or none if there are none yet."""
        page = await self._source.page(self.position)
        self.finished = self._deleted and not page
        return self._passing(page)

    async def wait(self) -> Page:
        """The next events, or none once it has finished. If it is cancelled, its place is kept."""
        if self._deleted:
            return await self.read()
        return self._passing(await self._tails.next_page(self._source, self.position))

    def _passing(self, page: Page) -> Page:
        if page:
            self.position = page.end
            self._deleted |= page.has_deletion
        return page
