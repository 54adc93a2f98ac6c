"""The client's way to a server's native routes."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from functools import cache
from typing import Any, get_args

import httpx
from pydantic import TypeAdapter, ValidationError

from stackroll.client.transport import T, encode, retrying, segment
from stackroll.errors import Refused, Unavailable
from stackroll_schemas.base import OWN_PROJECT
from stackroll_schemas.events import ALL_EVENTS, STACK_ID_HEADER, Event, EventFilter, EventPage
from stackroll_schemas.jobs import Job, PlanJob, RefusalCode, Reply
from stackroll_schemas.plans import Plan
from stackroll_schemas.views import Problem

_POLL_SECONDS = 25
"""Less than the idle limit of common proxies."""
_RECONNECT_SECONDS = 0.25
_TIMEOUT = httpx.Timeout(300, connect=10, pool=None)
_STREAM_TIMEOUT = httpx.Timeout(60, connect=10, pool=None)
"""Several of the server's keep-alives."""
_TRANSIENT = (408, 429, 502, 503, 504)

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class HttpTransport:
    def __init__(self, url: str, token: str | None, project: str | None, patience: float) -> None:
        try:
            root = httpx.URL(url)
        except httpx.InvalidURL:
            raise Refused("the server's URL is malformed") from None
        self._shown = str(root.copy_with(userinfo=b"")).rstrip("/")
        self._patience, self._reached = patience, False
        self._http = httpx.AsyncClient(
            base_url=f"{str(root).rstrip('/')}/v1/{project or OWN_PROJECT}",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=None),  # Or long polls would hold up the verdicts they await.
        )

    async def submit(self, job: Job) -> Reply:
        return await self.query(Reply, "jobs", encode(job))

    async def outcome(self, job_id: str) -> Reply:
        path, query = f"jobs/{segment(job_id)}", {"wait": _POLL_SECONDS}
        while True:
            response = await self._send("GET", path, waiting=True, params=query)
            if (reply := self._parse(Reply, response)).final:
                return reply

    async def plan(self, job: PlanJob) -> Plan:
        return await self.query(Plan, "plans", encode(job))

    async def query(self, kind: type[T], path: str, body: bytes | None = None, **options: Any) -> T:
        query = {name: value for name, value in options.items() if value is not None}
        headers = {"Content-Type": "application/json"} if body else {}
        response = await self._send(
            "POST" if body else "GET", path, content=body, params=query, headers=headers
        )
        return self._parse(kind, response)

    async def event_pages(
        self, stack: str | None, after: int | None, *, follow: bool, only: EventFilter = ALL_EVENTS
    ) -> AsyncGenerator[EventPage, None]:
        """Goes on where it was after a lost connection, and keeps to the stack that first had the name."""
        while True:
            chosen = {"stack": stack, "resource": only.resource, "type": sorted(only.kinds)}
            response = await self._send(
                "GET",
                "events/stream",
                waiting=follow,
                stream=True,
                params={"follow": follow} | {name: value for name, value in chosen.items() if value},
                headers={} if after is None else {"Last-Event-ID": str(after)},
                timeout=_STREAM_TIMEOUT,
            )
            with suppress(httpx.TransportError):
                async with aclosing(response):
                    if response.status_code == httpx.codes.NO_CONTENT:
                        return
                    if not response.headers.get("content-type", "").startswith("text/event-stream"):
                        await response.aread()
                        raise self._trouble(response)
                    stack = response.headers.get(STACK_ID_HEADER, stack)
                    async for position, page in read_messages(response.aiter_bytes()):
                        after = position
                        if page:
                            yield page
                if not follow:
                    return
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(
        self, method: str, path: str, *, waiting: bool = False, stream: bool = False, **parts: Any
    ) -> httpx.Response:
        """A wait on a server that was there outlasts any outage, as the job does."""

        async def attempt() -> httpx.Response:
            try:
                response = await self._http.send(
                    self._http.build_request(method, path, **parts), stream=stream
                )
                if response.status_code in _TRANSIENT:
                    await response.aread()
                    raise self._trouble(response)
            except httpx.RequestError as error:
                raise Unavailable(
                    f"cannot reach {self._shown}: {str(error) or type(error).__name__}"
                ) from None
            self._reached = True
            return response

        return await retrying(lambda: math.inf if waiting and self._reached else self._patience)(attempt)

    def _parse(self, kind: type[T], response: httpx.Response) -> T:
        if response.is_success or kind is Reply:  # A refused job has a reply too.
            with suppress(ValidationError):
                parsed: T = _adapter(kind).validate_json(response.content)
                return parsed
        raise self._trouble(response)

    def _trouble(self, response: httpx.Response) -> Refused | Unavailable:
        answered = f"{self._shown} answered {response.status_code} {response.reason_phrase}"
        with suppress(ValidationError):
            error = Problem.model_validate_json(response.content).error
            for code in get_args(RefusalCode):
                if code == error.type:
                    return Refused(error.message, code, error.diagnostics)
            if response.is_server_error:
                return Unavailable(f"{answered}: {error.message}")
        if response.is_server_error:
            return Unavailable(answered)
        return Unavailable(f"{answered}; is that the root of a stackroll server?")


async def read_messages(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[int, EventPage]]:
    """For each chunk with whole messages, the last position and the events.

    It works on bytes: httpx would also end a line at U+2028, which JSON text may hold.
    """
    rest = b""
    async for chunk in chunks:
        *messages, rest = (rest + chunk).split(b"\n\n")
        position, page = None, []
        for message in messages:
            fields = dict(line.partition(b": ")[::2] for line in message.split(b"\n"))
            if b"id" in fields:
                position = int(fields[b"id"])
                if b"data" in fields:
                    page.append((position, Event.model_validate_json(fields[b"data"])))
        if position is not None:
            yield position, page
