"""The producer's client."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self

from stackroll.client.inventory import RemoteInventory
from stackroll.client.transport import Transport, encode, segment
from stackroll.errors import Refused, StackrollError, unless_refused
from stackroll.event_filters import event_filter
from stackroll_schemas.base import PROJECT_PATTERN, PROJECT_RULE
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.events import ALL_EVENTS, Event, EventFilter, EventPage
from stackroll_schemas.jobs import ApplyJob, DeleteJob, Job, PlanJob, Reply, VerdictJob
from stackroll_schemas.plans import Plan
from stackroll_schemas.sources import Source
from stackroll_schemas.views import GateView, Outputs, ResourceView, RevisionView, StackDetail, StackSummary


class JobFailed(StackrollError):
    """The job was accepted, and then failed or was superseded."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(f"{reply.status}: {reply.reason}")
        self.reply = reply


class Client:
    """Talks to a server (`http://`, `https://`) or to its broker (`amqp://`, `amqps://`).

    The defaults are STACKROLL_URL, STACKROLL_TOKEN, and STACKROLL_PROJECT or else the token's own.
    A request is tried for `patience` seconds before it raises Unavailable; a wait outlasts any outage.
    A `stack` argument is a live stack's name or, in a query, any stack's id.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        project: str | None = None,
        *,
        patience: float = 60,
    ) -> None:
        self._transport = _transport(
            url or os.environ.get("STACKROLL_URL", ""),
            (token or os.environ.get("STACKROLL_TOKEN", "")).strip() or None,
            project or os.environ.get("STACKROLL_PROJECT") or None,
            patience,
        )
        self.inventory = RemoteInventory(self._transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def run(self, job: Job) -> Reply:
        """Submit a job and wait until it has completed. Raises Refused or JobFailed otherwise."""
        reply = await self.submit(job)
        reply = unless_refused(reply if reply.final else await self.outcome(job.id))
        if reply.status != "completed":
            raise JobFailed(reply)
        return reply

    async def apply(
        self,
        stack: str,
        template: str | Path,
        environments: Sequence[str | Path] = (),
        parameters: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Reply:
        """Run an ApplyJob made from files, and every file that they name. `options` are its other fields."""
        from stackroll.gathering import gather

        source = await asyncio.to_thread(gather, template, environments, parameters)
        return await self.run(ApplyJob(stack=stack, **dict(source), **options))

    async def delete(self, stack: str) -> Reply:
        return await self.run(DeleteJob(stack=stack))

    async def approve(self, gate: str, reason: str = "") -> Reply:
        return await self.run(VerdictJob(gate=gate, verdict="approve", reason=reason))

    async def abort(self, gate: str, reason: str = "") -> Reply:
        return await self.run(VerdictJob(gate=gate, verdict="abort", reason=reason))

    async def submit(self, job: Job) -> Reply:
        """Gives the reply once the job is accepted or refused."""
        return await self._transport.submit(job)

    async def outcome(self, job_id: str) -> Reply:
        """Gives the reply once the job has ended, however it did."""
        return await self._transport.outcome(job_id)

    async def settle(self) -> None:
        """Returns at once: unlike an embedded engine, a server goes on by itself."""

    async def job(self, job_id: str) -> Reply:
        return await self._transport.query(Reply, f"jobs/{segment(job_id)}")

    async def validate(self, source: Source) -> list[Diagnostic]:
        """Gives the warnings, or raises Refused."""
        return await self._transport.query(list[Diagnostic], "validations", encode(source))

    async def plan(self, job: PlanJob) -> Plan:
        return await self._transport.plan(job)

    async def stacks(self) -> list[StackSummary]:
        return await self._transport.query(list[StackSummary], "views/stacks")

    async def show(self, stack: str) -> StackDetail:
        return await self._transport.query(StackDetail, _path(stack))

    async def outputs(self, stack: str) -> Outputs:
        return await self._transport.query(Outputs, f"{_path(stack)}/outputs")

    async def resources(self, stack: str) -> list[ResourceView]:
        return await self._transport.query(list[ResourceView], f"{_path(stack)}/resources")

    async def history(self, stack: str) -> list[RevisionView]:
        return await self._transport.query(list[RevisionView], f"{_path(stack)}/history")

    async def gates(self, stack: str | None = None, *, closed_too: bool = False) -> list[GateView]:
        return await self._transport.query(list[GateView], "gates", stack=stack, all=closed_too)

    async def events(
        self,
        stack: str | None = None,
        after: int | None = 0,
        *,
        follow: bool = False,
        resource: str | None = None,
        types: Iterable[str] = (),
    ) -> AsyncGenerator[Event, None]:
        """Those after a position: 0 is the start, and None the present."""
        only = event_filter(resource, types)
        async with aclosing(self.event_pages(stack, after, follow=follow, only=only)) as pages:
            async for page in pages:
                for _, event in page:
                    yield event

    def event_pages(
        self, stack: str | None, after: int | None, *, follow: bool, only: EventFilter = ALL_EVENTS
    ) -> AsyncGenerator[EventPage, None]:
        """With their positions, for a reader that keeps its place."""
        return self._transport.event_pages(stack, after, follow=follow, only=only)


def _transport(url: str, token: str | None, project: str | None, patience: float) -> Transport:
    if token and not (token.isascii() and token.isprintable()):
        raise Refused("the token has characters that no token has", "unauthorized")
    if project and not re.fullmatch(PROJECT_PATTERN, project):
        raise Refused(PROJECT_RULE)
    match url.partition("://")[0].lower():
        case "http" | "https":
            from stackroll.client.http import HttpTransport

            return HttpTransport(url, token, project, patience)
        case "amqp" | "amqps":
            from stackroll.client.amqp import AmqpTransport

            return AmqpTransport(url, token, project, patience)
    raise Refused("give a URL, or set STACKROLL_URL, that starts with http://, https://, amqp:// or amqps://")


def _path(stack: str) -> str:
    if not stack or "/" in stack:  # Even escaped, a slash would lead to another route.
        raise Refused(f"there is no stack {stack!r:.200}", "not_found")
    return f"views/stacks/{segment(stack)}"
