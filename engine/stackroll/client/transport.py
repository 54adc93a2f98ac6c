"""What the client needs of a way to reach a server."""

from collections.abc import AsyncGenerator, Callable
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

from pydantic import BaseModel
from pydantic_core import to_json
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from stackroll.errors import Unavailable
from stackroll_schemas.events import ALL_EVENTS, EventFilter, EventPage
from stackroll_schemas.jobs import Job, PlanJob, Reply
from stackroll_schemas.plans import Plan

T = TypeVar("T")


class Transport(Protocol):
    async def submit(self, job: Job) -> Reply: ...

    async def outcome(self, job_id: str) -> Reply: ...

    async def plan(self, job: PlanJob) -> Plan: ...

    async def query(self, kind: type[T], path: str, body: bytes | None = None, **options: Any) -> T: ...

    def event_pages(
        self, stack: str | None, after: int | None, *, follow: bool, only: EventFilter = ALL_EVENTS
    ) -> AsyncGenerator[EventPage, None]: ...

    async def close(self) -> None: ...


def encode(message: BaseModel, **extra: Any) -> bytes:
    """Defaults are left out, so that a server of an earlier release meets no field that it does not know."""
    always = message.model_dump(include={"id", "action"})
    return to_json(message.model_dump(exclude_defaults=True) | always | extra)


def segment(text: str) -> str:
    """Text as one step of a URL's path, even if it is `..`."""
    return quote(text, safe="", errors="replace").replace(".", "%2E")


def retrying(patience: Callable[[], float]) -> AsyncRetrying:
    """Every request is safe to repeat: it only reads, or it is a job with an id."""

    def spent(state: RetryCallState) -> bool:
        return (state.seconds_since_start or 0) >= patience()

    wait = wait_random_exponential(0.1, max=2)
    return AsyncRetrying(retry=retry_if_exception_type(Unavailable), stop=spent, wait=wait, reraise=True)
