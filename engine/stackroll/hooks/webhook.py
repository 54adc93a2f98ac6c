"""A hook as an ASGI application."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus

import structlog
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from stackroll.errors import Refused
from stackroll.hooks.dispatcher import Dispatcher, verdict_of
from stackroll.hooks.signatures import Verifier

log = structlog.get_logger()

PATIENCE_SECONDS = 10.0
"""How long a call is kept open: well within the engine's timeout, and those of most proxies."""
MAX_BODY_BYTES = 32 << 20
_MAX_AGE = timedelta(minutes=5)
_STATUS = {"unauthorized": HTTPStatus.UNAUTHORIZED, "too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE}


async def serve(
    dispatcher: Dispatcher, verifier: Callable[[], Verifier], scope: Scope, receive: Receive, send: Send
) -> None:
    if scope["type"] == "lifespan":
        await _live(dispatcher, verifier, receive, send)
    elif scope["type"] == "http":
        with suppress(ClientDisconnect):
            response = await _respond(dispatcher, verifier(), Request(scope, receive))
            await response(scope, receive, send)


async def _live(
    dispatcher: Dispatcher, verifier: Callable[[], Verifier], receive: Receive, send: Send
) -> None:
    await receive()
    try:
        verifier()
    except Refused as refusal:
        return await send({"type": "lifespan.startup.failed", "message": refusal.reason})
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await dispatcher.close()
    return await send({"type": "lifespan.shutdown.complete"})


async def _respond(dispatcher: Dispatcher, verifier: Verifier, request: Request) -> Response:
    if request.method != "POST":
        return JSONResponse({"error": "a hook takes POST"}, HTTPStatus.METHOD_NOT_ALLOWED, {"allow": "POST"})
    try:
        message = verifier.open(await _body(request), request.headers, _MAX_AGE)
    except Refused as refusal:
        log.warning("a message was refused", problem=refusal.reason)
        return JSONResponse({"error": refusal.reason}, _STATUS.get(refusal.code, HTTPStatus.BAD_REQUEST))
    answer = dispatcher.take(message)
    await asyncio.wait([answer], timeout=PATIENCE_SECONDS)
    if not answer.done() or answer.cancelled():
        # The function goes on, and the engine repeats the message. Unlike `wait`, this moves no deadline.
        return Response(status_code=HTTPStatus.ACCEPTED, headers={"retry-after": "0"})
    verdict = verdict_of(answer)
    return JSONResponse(verdict.model_dump(exclude_none=True) if verdict else {})


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise Refused(f"the message is longer than {MAX_BODY_BYTES} bytes", "too_large")
    return bytes(body)
