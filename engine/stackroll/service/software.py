"""A project's software configs and deployments: those made on their own, and those of its stacks."""

import time
import uuid
from collections.abc import Callable
from typing import Any

from stackroll.converge.errands import run_id
from stackroll.coordinator.software_records import (
    addresses_of,
    config_record,
    deployment_record,
    run_record,
)
from stackroll.service.engine import Engine
from stackroll.store.records import timestamp
from stackroll.store.software import Kind, OfStack, Record, SoftwareRecords, not_found
from stackroll_schemas.values import reveal


class Software:
    """All that it gives may hold secrets."""

    def __init__(self, engine: Engine, project: str) -> None:
        self._catalog, self._addresses = engine.catalog, addresses_of(engine.settings, engine.keyring)
        self.records = SoftwareRecords(engine.store.database, engine.store.codec, project)

    async def add(self, kind: Kind, fields: dict[str, Any]) -> Record:
        now = time.time()
        record = {"id": str(uuid.uuid4()), **fields, "creation_time": timestamp(now)}
        await self.records.add(kind, record, now)
        return record

    async def change_deployment(
        self, deployment_id: str, changes: dict[str, Any], only_if: Callable[[Record], bool] = bool
    ) -> Record:
        changes = changes | {"updated_time": timestamp(time.time())}
        return await self.records.change(
            "deployment", deployment_id, lambda old: old | changes if only_if(old) else old
        )

    async def configs(self) -> list[Record]:
        """The oldest first."""
        return [reveal(config_record(found, self._catalog)) for found in await self.records.all("config")]

    async def config(self, config_id: str) -> Record:
        """The `config_id` of a stack's deployment names its last run."""
        if config := await self._config(config_id):
            return config
        owner = await self.records.find("deployment", config_id.rpartition("-")[0])
        if isinstance(owner, OfStack) and (run := owner.resource.guest_run):
            if run_id(owner.id, run) == config_id:
                return run_record(owner, self._addresses)
        raise not_found("config", config_id)

    async def deployments(self, server_id: str | None) -> list[Record]:
        return list(filter(None, map(deployment_record, await self.records.all("deployment", server_id))))

    async def deployment(self, deployment_id: str) -> Record:
        found = await self.records.find("deployment", deployment_id)
        if record := found and deployment_record(found):
            return record
        raise not_found("deployment", deployment_id)

    async def on_offer(self, server_id: str) -> list[tuple[Record, Record | None]]:
        """What a server's agent is to run, in order. Each has its deployment, unless that is a stack's."""
        offers: list[tuple[Record, Record | None]] = []
        for found in await self.records.all("deployment", server_id) if server_id.isprintable() else ():
            if isinstance(found, OfStack):
                if found.resource.guest_run and found.resource.guest_run.offered:
                    offers.append((run_record(found, self._addresses), None))
            elif config := await self._config(found["config_id"]):  # A stack's may have been deleted.
                offers.append((config, found))
        return sorted(offers, key=lambda offer: offer[0]["name"])

    async def _config(self, config_id: str) -> Record | None:
        found = await self.records.find("config", config_id)
        config: Record | None = found and reveal(config_record(found, self._catalog))
        return config
