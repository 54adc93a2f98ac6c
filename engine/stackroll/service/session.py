"""Everything that one caller can ask of an engine."""

import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress

from stackroll.converge.state import ROOT, Resource
from stackroll.service import views
from stackroll.service.access import Caller
from stackroll.service.engine import Engine
from stackroll.service.event_reader import EventReader
from stackroll.service.event_sources import EventSource, ProjectEvents, stack_events
from stackroll.service.inventory import InventoryDesk
from stackroll.service.stack_names import no_such_stack
from stackroll.service.submission import Submissions
from stackroll.store.queries import StoredStack
from stackroll.store.records import moment
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.events import ALL_EVENTS, Event, EventFilter, EventPage
from stackroll_schemas.jobs import Job, PlanJob, Reply
from stackroll_schemas.plans import Plan
from stackroll_schemas.sources import Source
from stackroll_schemas.values import Value, mask, reveal
from stackroll_schemas.views import GateView, Outputs, ResourceView, RevisionView, StackDetail, StackSummary


class Session:
    """A `stack` argument is a live stack's name, or any stack's id."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self.engine, self.caller = engine, caller
        self.queries = engine.store.queries
        self.submissions = Submissions(engine)
        self.inventory = InventoryDesk(engine, caller)

    async def submit(self, job: Job) -> Reply:
        """Returns once the job is accepted or refused."""
        return await self.submissions.submit(self.caller, job)

    async def outcome(self, job_id: str) -> Reply:
        """Returns once the job has ended."""
        return await self.submissions.outcome(self.caller.project, job_id)

    async def settle(self) -> None:
        """Wait for an embedded engine to do what it has taken on, since nothing else will once it stops."""
        if self.engine.coordinator:
            await self.engine.coordinator.settle()

    async def job(self, job_id: str) -> Reply:
        return await self.submissions.look_up(self.caller.project, job_id)

    async def validate(self, source: Source) -> list[Diagnostic]:
        """Gives the warnings, or raises Refused."""
        return (await self.submissions.compile(source, to_run=False)).problems.warnings

    async def plan(self, job: PlanJob) -> Plan:
        return await self.submissions.plan(self.caller, job)

    async def stacks(self) -> list[StackSummary]:
        return await self.queries.summaries(self.caller.project)

    async def show(self, stack: str) -> StackDetail:
        found = await self.find(stack)
        resources = await self.queries.resources(found.ref.id, with_root=True)
        gates = [
            gate for _, gate in await self.queries.gates(self.caller.project, found.ref.id, finished=False)
        ]
        return views.stack_detail(found, resources, gates, attended=await self.is_attended(found))

    async def is_attended(self, stack: StoredStack) -> bool:
        return not stack.header.running or await self.engine.store.seats.attends(stack.ref.id)

    async def outputs(self, stack: str) -> Outputs:
        root = await self.queries.resource((await self.find(stack)).ref.id, ROOT)
        return self.outputs_of(root) if root else Outputs(values={}, errors={})

    def outputs_of(self, template: Resource) -> Outputs:
        return Outputs(
            values=self.disclose(template.attributes or {}), errors=template.remembered("errors", {})
        )

    def disclose(self, value: Value) -> Value:
        """An output or an attribute. Only a member reads the secrets in it."""
        return reveal(value) if self.caller.has("member") else mask(value)

    async def resources(self, stack: str) -> list[ResourceView]:
        resources = await self.queries.resources((await self.find(stack)).ref.id)
        current = sorted((r for r in resources if r.current), key=lambda r: views.natural_order(r.path))
        return [views.resource_view(resource) for resource in current]

    async def events(
        self, stack: str | None = None, after: int | None = 0, *, follow: bool = False
    ) -> AsyncIterator[Event]:
        async for page in self.event_pages(stack, after, follow=follow):
            for _, event in page:
                yield event

    async def event_pages(
        self, stack: str | None, after: int | None, *, follow: bool, only: EventFilter = ALL_EVENTS
    ) -> AsyncGenerator[EventPage, None]:
        """Following a stack ends when it has been deleted."""
        reader = await self.event_reader(stack, after)
        while page := await (reader.wait() if follow else reader.read()):
            if events := page.events(only):
                yield events

    async def event_reader(self, stack: str | None, after: int | None) -> EventReader:
        store = self.engine.store
        source: EventSource = ProjectEvents(store, self.caller.project)
        if stack:
            ref = (await self.find(stack)).ref
            source = await stack_events(store, ref, after, by_name=stack == ref.name)
        return await EventReader(source, self.engine.tails).seek(after)

    async def gates(self, stack: str | None = None, *, closed_too: bool = False) -> list[GateView]:
        stack_id = (await self.find(stack)).ref.id if stack else None
        found = await self.queries.gates(self.caller.project, stack_id, finished=closed_too)
        return [views.gate_view(owner, gate) for owner, gate in found if closed_too or gate.status == "open"]

    async def history(self, stack: str) -> list[RevisionView]:
        ref, header = await self.find(stack)
        return [
            RevisionView(
                revision=row.number,
                created_at=moment(row.created_at),
                author=row.author,
                completed=row.number in header.completed,
                current=row.number == header.revision,
            )
            for row in await self.queries.revisions(ref.id)
        ]

    async def find(self, stack: str) -> StoredStack:
        project, found = self.caller.project, None
        with suppress(ValueError):
            found = await self.queries.stack(str(uuid.UUID(stack)))
        if (found is None or found.ref.project != project) and stack.isprintable():
            found = await self.queries.stack_named(project, stack)
        if found is None or found.ref.project != project or not found.header.operation:
            raise await no_such_stack(self.queries, project, stack)
        return found
