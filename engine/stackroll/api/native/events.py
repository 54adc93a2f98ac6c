"""Events, as a server-sent stream."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from stackroll.api.common import gateway_of, token_of
from stackroll.api.native.common import NativeSession, native_router
from stackroll.errors import Refused, Unavailable
from stackroll.event_filters import event_filter
from stackroll.racing import first_of
from stackroll.service.event_reader import EventReader
from stackroll.service.event_sources import Page
from stackroll_schemas.events import STACK_ID_HEADER, EventFilter, EventPage

router = native_router("events")

KEEP_ALIVE_SECONDS = 15.0
_MAX_POSITION = 2**62
_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_ALIVE = b": alive\n\n"
_SECONDS_PER_WRITE, _SECONDS_PER_BYTE = 1e-4, 1e-9
"""Estimates, since a write cannot be timed: it also waits for a slow reader."""


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get(
    "/events/stream",
    response_class=EventStream,
    status_code=200,
    responses={204: {"description": "The stack was deleted, and every event of it has been read"}},
)
async def stream_events(
    request: Request,
    session: NativeSession,
    stack: Annotated[str | None, Query(description="A name or an id. Without it, the whole project.")] = None,
    resource: Annotated[str | None, Query(description="Only of this path, and what is inside it.")] = None,
    types: Annotated[
        list[str] | None, Query(alias="type", description="Only of these types, such as `gate.*`.")
    ] = None,
    last_event_id: Annotated[
        int | None, Header(ge=0, le=_MAX_POSITION, description="Go on after this; 0 for the start.")
    ] = None,
    after: Annotated[
        int | None, Query(ge=0, le=_MAX_POSITION, description="The same, where a header cannot be set.")
    ] = None,
    follow: Annotated[bool, Query(description="If false, end after the latest event.")] = True,
) -> Response:
    """Each message has a position as its `id` and a CloudEvent as its `data`.

    With no position it starts at the present, and with one whose events have expired it answers 410.
    """
    only, position = event_filter(resource, types or ()), after if last_event_id is None else last_event_id
    reader = await session.event_reader(stack, position if follow else position or 0)
    if reader.finished:
        return Response(status_code=204)
    opening = b"id: %d\n\n" % reader.position if follow and position is None else b""
    pages = _follow(request, session.caller.project, reader, only) if follow else _catch_up(reader)
    headers = _UNBUFFERED | ({STACK_ID_HEADER: reader.stack_id} if reader.stack_id else {})
    return EventStream(_messages(opening, pages, only), headers=headers)


async def _catch_up(reader: EventReader) -> AsyncIterator[Page]:
    """An error cuts the connection, so that a part is never taken for the whole."""
    while page := await reader.read():
        yield page


async def _follow(
    request: Request, project: str, reader: EventReader, only: EventFilter
) -> AsyncIterator[Page]:
    """It ends on any trouble, and the client learns what that was when it reconnects."""
    gateway, vouched_at = gateway_of(request), time.monotonic()

    async def silence() -> Page:
        with suppress(TimeoutError):
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                await gateway.stopping.wait()
        return Page([])

    with suppress(Refused, Unavailable):
        while not (reader.finished or gateway.stopping.is_set()):
            page = await first_of(reader.wait(), silence())
            if time.monotonic() - vouched_at >= KEEP_ALIVE_SECONDS:  # The token may have been revoked.
                await gateway.session(token_of(request), project)
                vouched_at = time.monotonic()
            await gateway.followers.take_turn(_cost_of_sending(page, only))
            yield page


def _cost_of_sending(page: Page, only: EventFilter) -> float:
    began = time.perf_counter()
    size = len(page.encoded(only, _encode))
    return time.perf_counter() - began + _SECONDS_PER_WRITE + size * _SECONDS_PER_BYTE


async def _messages(opening: bytes, pages: AsyncIterator[Page], only: EventFilter) -> AsyncIterator[bytes]:
    """A page is fetched only once the last is written, so a slow reader holds one and no more."""
    yield opening + _ALIVE
    async for page in pages:
        if chunk := page.encoded(only, _encode):
            yield chunk
        if not page:
            yield _ALIVE
        elif not only.admits(page.entries[-1][2].kind, page.entries[-1][2].path):
            yield b"id: %d\n\n" % page.end  # So that a reader resumes past what it did not want.


def _encode(page: EventPage) -> bytes:
    return b"".join([b"id: %d\ndata: %b\n\n" % (at, event.encode()) for at, event in page])
