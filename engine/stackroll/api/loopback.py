"""Keeps web pages away from a server that asks for no token."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from stackroll.api.common import failure

_REFUSAL = (
    "a server without authentication answers only to its loopback address, and to no other site's pages"
)


class LoopbackOnly:
    """A browser on this machine is a loopback caller too.

    Another site can make it post here, which `Origin` gives away, or can point its own name at
    127.0.0.1, which `Host` does.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if _is_loopback(host) and origin in (None, f"{scope['scheme']}://{host}"):
            return await self._app(scope, receive, send)
        return await failure(403, {"type": "forbidden", "message": _REFUSAL})(scope, receive, send)


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
