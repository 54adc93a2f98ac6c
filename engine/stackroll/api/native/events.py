"""Events, as a server-sent stream."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from stackroll.api.common import gateway_of, token_of
from stackroll.api.native.common import NativeSession, native_router
from stackroll.errors import Refused, Unavailable
from stackroll.racing import first_of
from stackroll.service.event_reader import EventReader
from stackroll_schemas.events import EventPage

router = native_router("events")

KEEP_ALIVE_SECONDS = 15.0
_MAX_POSITION = 2**62
_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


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
    position = after if last_event_id is None else last_event_id
    reader = await session.event_reader(stack, position if follow else position or 0)
    opening = b"id: %d\n\n" % reader.position if follow and position is None else b""
    page = await reader.read()  # Now, while a refusal can still be the response.
    if reader.finished and not page:
        return Response(status_code=204)
    messages = _follow(request, session.caller.project, reader) if follow else _catch_up(reader)
    return EventStream(_prefixed(opening + _encode(page), messages), headers=_UNBUFFERED)


async def _prefixed(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for chunk in rest:
        yield chunk


async def _catch_up(reader: EventReader) -> AsyncIterator[bytes]:
    """An error cuts the connection, so that a part is never taken for the whole."""
    while page := await reader.read():
        yield _encode(page)


async def _follow(request: Request, project: str, reader: EventReader) -> AsyncIterator[bytes]:
    """It ends on any trouble, and the client learns what that was when it reconnects."""
    gateway, vouched_at = gateway_of(request), time.monotonic()

    async def stopping() -> EventPage:
        await gateway.stopping.wait()
        return []

    with suppress(Refused, Unavailable):
        while not (reader.finished or gateway.stopping.is_set()):
            page = await first_of(reader.wait(KEEP_ALIVE_SECONDS), stopping())
            if time.monotonic() - vouched_at >= KEEP_ALIVE_SECONDS:  # The token may have been revoked.
                await gateway.session(token_of(request), project)
                vouched_at = time.monotonic()
            yield _encode(page)


def _encode(page: EventPage) -> bytes:
    return b"".join(b"id: %d\ndata: %b\n\n" % (at, event.encode()) for at, event in page) or b": alive\n\n"
