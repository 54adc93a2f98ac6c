"""One stack's turn: load what the core needs, give it the facts, and take its changes."""

import asyncio
import time

from stackroll.aside import LARGE_STACK, aside_if, is_costly
from stackroll.converge.changes import Changes
from stackroll.converge.facts import Fact, JobArrived, WorkerReported
from stackroll.converge.machine import Machine
from stackroll.converge.stack import Stack
from stackroll.coordinator.derived_secrets import digests
from stackroll.coordinator.owned import Owned
from stackroll.coordinator.software_records import addresses_of, config_record
from stackroll.errors import Refused
from stackroll.sandbox import sandbox
from stackroll.settings import Settings
from stackroll.store.records import Queued, StackRef
from stackroll.store.seats import Fenced
from stackroll.store.software import SoftwareRecords
from stackroll.store.store import Store
from stackroll.template.definition import Definition
from stackroll_schemas.jobs import TemplateJob
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.sources import Source
from stackroll_workers.resource_type import Catalog


def source_digest(keyring: Keyring, definition: Definition) -> str:
    return digests(keyring, definition.as_json.encode())[0]


class Turns:
    def __init__(self, store: Store, keyring: Keyring, catalog: Catalog, settings: Settings) -> None:
        self._store, self._keyring, self._catalog = store, keyring, catalog
        self._limits, self._lease = settings.limits, settings.lease
        self._addresses = addresses_of(settings, keyring)

    def install(self, owned: Owned, stack: Stack) -> Machine:
        owned.ref, owned.committed = StackRef(stack.id, stack.project, stack.name), stack.sequence
        stack.addresses = self._addresses
        owned.machine = Machine(stack, self._catalog, self._limits, self._lease)
        return owned.machine

    async def take(self, owned: Owned, machine: Machine, facts: list[Fact], *, leases_count: bool) -> Changes:
        for fact in facts:
            machine.handle(fact, time.time())
        while owned.taken < owned.submitted:
            if owned.taken + 1 not in owned.jobs:
                for queued in await self._store.journal.queued(owned.id, owned.taken):
                    owned.jobs.setdefault(queued.number, (queued, None))
                if owned.taken + 1 not in owned.jobs:  # The seat's next holder has taken the job.
                    raise Fenced(owned.seat)
            queued, definition = owned.jobs.pop(owned.taken + 1)
            await self._take_job(owned, machine, queued, definition)
            owned.taken += 1
        if revision := machine.missing_revision:
            machine.provide(revision, await self._stored_definition(owned, revision))
        for config_id in machine.missing_configs:
            records = SoftwareRecords(self._store.database, self._store.codec, owned.ref.project)
            found = await records.find("config", config_id)
            machine.provide_config(config_id, found and config_record(found, self._catalog))
        if machine.needs_placing:
            await asyncio.to_thread(machine.place, await self._store.inventory.market_for(owned.id))
        machine.advance(time.time(), leases_count=leases_count)
        return machine.take_changes()

    def give_up(self, owned: Owned, machine: Machine, facts: list[Fact]) -> Changes:
        """After turns that kept ending in a bug: refuse the next job or, with none, fail the operation."""
        reason = "stackroll met a bug of its own; its log has the details"
        for fact in facts:  # Results say what exists, so they count whatever becomes of the operation.
            if isinstance(fact, WorkerReported):
                machine.handle(fact, time.time())
        if waiting := owned.jobs.pop(owned.taken + 1, None):
            owned.taken += 1
            self._note_route(owned, waiting[0])
            machine.refuse(waiting[0].job.id, Refused(reason, "conflict"), waiting[0].authority)
        else:
            machine.abandon_operation(reason, time.time())
        owned.wake()  # For whatever this turn has passed over.
        return machine.take_changes()

    async def _take_job(
        self, owned: Owned, machine: Machine, queued: Queued, definition: Definition | None
    ) -> None:
        job, digest = queued.job, ""
        self._note_route(owned, queued)
        try:
            if isinstance(job, TemplateJob):
                definition = definition or await self._compile(job.source)
                digest = source_digest(self._keyring, definition)
            elif revision := machine.revision_for(job):
                definition = await self._stored_definition(owned, revision)
        except Refused as refusal:
            return machine.refuse(job.id, refusal, queued.authority)
        market = (
            await self._store.inventory.market_for(owned.id)
            if definition and definition.places_servers
            else None
        )
        arrived = JobArrived(job, queued.author, definition, digest, market, queued.authority)
        large = market is not None or (definition is not None and len(machine.stack.resources) > LARGE_STACK)
        return await aside_if(large, machine.handle, arrived, time.time())

    def _note_route(self, owned: Owned, queued: Queued) -> None:
        if queued.route:
            owned.routes[queued.job.id] = queued.route

    async def _stored_definition(self, owned: Owned, revision: int) -> Definition:
        return await self._compile(await self._store.queries.source(owned.id, revision))

    async def _compile(self, source: Source) -> Definition:
        def compile_all() -> Definition:
            definition = Definition(source, self._catalog, self._limits, sandbox=sandbox)
            definition.touch_files()
            return definition

        return await aside_if(is_costly(source), compile_all)
