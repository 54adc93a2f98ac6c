"""Requests to OpenStack's services. Whatever is safe to send again is sent again here."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import httpx
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential, wait_random

from stackroll_workers.openstack.credentials import Login, login
from stackroll_workers.openstack.errors import Conflict, NotFound, Unanswered, Unavailable, refusal
from stackroll_workers.resource_type import Context, PermanentError

Json = dict[str, Any]

PATIENCE_SECONDS = 60.0
"""How long a request is repeated, unless the service itself says when to come back."""
_MAX_REQUESTS = 16
"""At a time to one service, for one identity."""
_TIMEOUT = httpx.Timeout(120, connect=10, pool=None)
_BACK_OFF = wait_exponential(0.25, max=5) + wait_random(0, 0.25)
_deadline = ContextVar("deadline", default=math.inf)


class Service:
    """A path is given as its segments, so that no text can lead to another path or into the query."""

    def __init__(self, cloud: "Cloud", service_type: str, title: str, versioned_as: str = "") -> None:
        self._cloud, self._type, self._title, self._versioned_as = cloud, service_type, title, versioned_as
        self._turns = asyncio.Semaphore(_MAX_REQUESTS)

    async def get(self, *path: str, version: str | None = None, **query: Any) -> Json:
        return await self.request("GET", path, query=query, version=version)

    async def post(self, *path: str, body: Json, version: str | None = None) -> Json:
        return await self.request("POST", path, body=body, version=version)

    async def put(self, *path: str, body: Json | None = None, version: str | None = None) -> Json:
        return await self.request("PUT", path, body=body, version=version)

    async def delete(self, *path: str, version: str | None = None, **query: Any) -> None:
        """What is gone already counts as deleted."""
        with suppress(NotFound):
            await self.request("DELETE", path, query=query, version=version)

    async def list(self, *path: str, key: str, version: str | None = None, **query: Any) -> list[Json]:
        """The items under `key`, from every page."""
        items: list[Json] = []
        while True:
            page = await self.request("GET", path, query=query, version=version)
            items += page[key]
            # Only the link's query is taken: behind a proxy, its host is often not one that we can reach.
            following = query | _paging(page, key)
            if not page[key] or following == query:
                return items
            query = following

    async def request(
        self,
        method: str,
        path: tuple[str, ...],
        *,
        query: Mapping[str, Any] | None = None,
        body: Json | None = None,
        version: str | None = None,
    ) -> Json:
        root = await self._cloud.login.endpoint(self._type)
        request = self._cloud.http.build_request(
            method,
            "/".join([root.rstrip("/"), *map(_segment, path)]),
            params={name: value for name, value in (query or {}).items() if value is not None},
            json=body,
            headers={"OpenStack-API-Version": f"{self._versioned_as} {version}"} if version else None,
        )
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: _is_worth_repeating(method, error)),
            wait=lambda state: max(_asked_wait(state), _BACK_OFF(state)),
            stop=lambda state: not _asked_wait(state) and (state.seconds_since_start or 0) > PATIENCE_SECONDS,
            reraise=True,
        )
        return await retrying(self._attempt, request)

    async def _attempt(self, request: httpx.Request) -> Json:
        async with self._turns:
            token = await self._cloud.login.token()
            response = await self._send(request, token)
            if response.status_code == httpx.codes.UNAUTHORIZED:
                response = await self._send(request, await self._cloud.login.token(rejected=token))
        try:
            body = response.json() if response.content else {}
        except ValueError:
            body = response.text
        if not response.is_success:
            raise refusal(self._title, response.status_code, body, _retry_after(response))
        if not isinstance(body, dict) and request.method == "GET":
            raise PermanentError(f"what answers at the address of {self._title} does not speak its API")
        return body if isinstance(body, dict) else {}

    async def _send(self, request: httpx.Request, token: str) -> httpx.Response:
        request.headers["X-Auth-Token"] = token
        try:
            sending = self._cloud.http.send(request)
            return await (_seen_through(sending) if request.method == "POST" else sending)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise Unavailable(f"{self._title} cannot be reached: {error or 'timed out'}") from None
        except httpx.TransportError as error:
            raise Unanswered(f"{self._title} did not answer: {type(error).__name__}") from None


class Cloud:
    """The services, as one identity sees them."""

    def __init__(self, identity: Login) -> None:
        self.login = identity
        # Shorter than the servers' own limits, so that no request goes down a connection that is closing.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=2)
        self.http = httpx.AsyncClient(
            verify=identity.tls,
            timeout=_TIMEOUT,
            limits=limits,
            headers={"Accept": "application/json", "User-Agent": "stackroll"},
        )
        self.compute = Service(self, "compute", "Nova", "compute")
        self.network = Service(self, "network", "Neutron")
        self.volume = Service(self, "block-storage", "Cinder", "volume")
        self.image = Service(self, "image", "Glance")
        self.load_balancer = Service(self, "load-balancer", "Octavia")
        self.placement = Service(self, "placement", "Placement", "placement")
        self.identity = Service(self, "identity", "Keystone")


_open: dict[tuple[asyncio.AbstractEventLoop, Login], Cloud] = {}
_users: Counter[Cloud] = Counter()


@asynccontextmanager
async def cloud_of(identity: Login) -> AsyncIterator[Cloud]:
    """Those who act as one identity at one time share their connections."""
    key = (asyncio.get_running_loop(), identity)
    cloud = _open[key] = _open.get(key) or Cloud(identity)
    _users[cloud] += 1
    try:
        yield cloud
    finally:
        _users[cloud] -= 1
        if not _users[cloud]:
            del _users[cloud], _open[key]
            await cloud.http.aclose()


@asynccontextmanager
async def connect(ctx: Context) -> AsyncIterator[Cloud]:
    """The cloud in which a task acts."""
    earlier = _deadline.set(ctx.task.deadline)
    try:
        async with cloud_of(await login(ctx)) as cloud:
            yield cloud
    finally:
        _deadline.reset(earlier)


async def _seen_through(sending: Awaitable[httpx.Response]) -> httpx.Response:
    """A task that runs out of time is not tried again, and a delete may follow at once.

    So it waits for the answer to a request that makes something, or the delete would look before it is there.
    """
    answer = asyncio.ensure_future(sending)
    try:
        return await asyncio.shield(answer)
    except asyncio.CancelledError:
        if time.time() >= _deadline.get():
            with suppress(httpx.TransportError):
                await answer
        raise
    finally:
        answer.cancel()


def _segment(text: str) -> str:
    # Quoting does not help with a slash, since WSGI servers decode it before they route.
    if not text.strip(".") or "/" in text:
        raise NotFound(f"{text!r} is not an id", httpx.codes.NOT_FOUND)
    return quote(text, safe="")


def _paging(page: Json, key: str) -> dict[str, str]:
    """Glance gives `next`, Keystone `links.next`, and the others a list of links."""
    listed = (link["href"] for link in page.get(f"{key}_links") or () if link["rel"] == "next")
    links = page.get("links")
    link = next(listed, None) or page.get("next") or (links.get("next") if isinstance(links, dict) else None)
    return {
        name: value for name, value in parse_qsl(urlsplit(link or "").query) if name in ("marker", "limit")
    }


def _is_worth_repeating(method: str, error: BaseException) -> bool:
    if isinstance(error, Conflict):
        return error.may_pass(method)
    return isinstance(error, Unavailable) or (isinstance(error, Unanswered) and method != "POST")


def _asked_wait(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return max(error.retry_after or 0, 0) if isinstance(error, Unavailable) else 0


def _retry_after(response: httpx.Response) -> float | None:
    """The header holds seconds or a date."""
    text = response.headers.get("Retry-After", "")
    try:
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return None
