"""A port, and a web server on it."""

import asyncio
import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stackroll.api.common import failure
from stackroll.errors import Refused


class WebServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, certificate: str | None = None, key: str | None = None) -> None:
        super().__init__(
            uvicorn.Config(
                _answering_to_the_end(app),
                ssl_certfile=certificate,
                ssl_keyfile=key,
                log_config=None,
                access_log=False,
                lifespan="off",
                timeout_graceful_shutdown=2,
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The caller handles signals, since more than the web server has to stop."""
        yield


def _answering_to_the_end(app: ASGIApp) -> ASGIApp:
    """uvicorn cancels a request that outlasts its stop and answers 500, which no client would repeat."""

    async def answering(scope: Scope, receive: Receive, send: Send) -> None:
        begun = False

        async def noting(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            await app(scope, receive, noting)
        except asyncio.CancelledError:
            if begun:
                raise
            error = {"type": "unavailable", "message": "the server is stopping; try again"}
            await failure(503, error)(scope, receive, send)

    return answering


def listen(host: str, port: int, *, open_to_all: bool = False) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if open_to_all and not ipaddress.ip_address(address[0]).is_loopback:
            raise Refused(
                f"--no-auth makes every caller an admin, so it is refused on {host}, which is not loopback"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise Refused(f"cannot listen on {host}:{port}: {error.strerror}") from None
