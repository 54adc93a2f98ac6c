"""A port, and a web server on it."""

import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from stackroll.errors import Refused


class WebServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, certificate: str | None = None, key: str | None = None) -> None:
        super().__init__(
            uvicorn.Config(
                app,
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
