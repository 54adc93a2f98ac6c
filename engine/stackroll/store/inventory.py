"""The inventory and the allocations. Their one lock keeps stacks that race from overcommitting a host."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from stackroll.errors import Refused, StackrollError
from stackroll.placement.hosts import Usage, hosts_of
from stackroll.placement.market import Claim, Market, Share, Shares, add_shares, stranded
from stackroll.store.database import Database, dialect_insert, upsert
from stackroll.store.tables import allocations, inventory, stacks
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.inventory import STORED, Inventory

_SHARE = (allocations.c.host, allocations.c.flavor, allocations.c.amounts)
_VERSIONS = select(inventory.c.generation, inventory.c.claims)
_USAGE = select(*_SHARE, func.sum(allocations.c.servers)).group_by(*_SHARE)
_HELD = select(*_SHARE, allocations.c.servers).where(allocations.c.stack_id == bindparam("stack"))
_ALLOCATE = upsert(allocations)
_HOSTS_PER_QUERY = 5000
_MAX_REASONS = 20


class Outbid(StackrollError):
    """Another stack took the room first, or the inventory changed. Nothing was committed."""


class StoredInventory:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known = Market(0, Inventory(), {}, {}), 0

    async def market(self) -> Market:
        """As of now. What has not changed since the last call is not read again."""
        market, claims = self._known
        versions = await self._database.read(lambda connection: connection.execute(_VERSIONS).first())
        if versions and (market.generation, claims) != tuple(versions):
            market = await self._database.read(_read_market, market, versions.generation)
            self._known = market, versions.claims
        return market

    async def market_for(self, stack_id: str) -> Market:
        """Without what this stack holds, all of which it may use again."""
        return (await self.market()).after(await self._database.read(_held_by, stack_id), {})

    async def claimants(self) -> list[str]:
        """The ids of the stacks that hold room."""
        holders = select(allocations.c.stack_id).distinct()
        return await self._database.read(lambda connection: list(connection.scalars(holders)))

    async def replace(self, new: Inventory) -> None:
        """Raises Refused if that would strand a server."""
        await self._database.write(_replace, new)


def write_claims(connection: Connection, claims: Mapping[str, Claim]) -> None:
    """Part of a coordinator's commit. Raises Outbid."""
    counting = inventory.update().values(claims=inventory.c.claims + 1).returning(inventory.c.generation)
    generation = connection.scalar(counting)
    for stack_id, claim in claims.items():
        connection.execute(allocations.delete().where(allocations.c.stack_id == stack_id))
        rows = [
            (stack_id, s.host, s.flavor, json.dumps(s.amounts), count) for s, count in claim.shares.items()
        ]
        _ALLOCATE.run(connection, rows)
    for claim in claims.values():
        if claim.market and claim.shares:
            usage = _usage_of(connection, sorted({share.host for share in claim.added}))
            if claim.market.generation != generation or not claim.fits(usage):
                raise Outbid("the room that a placement counted on is gone")


def _read_market(connection: Connection, known: Market, generation: int) -> Market:
    document, hosts = known.inventory, known.hosts
    if generation != known.generation:
        generation, body = connection.execute(select(inventory.c.generation, inventory.c.body)).one()
        document = Inventory.model_validate_json(body, context=STORED)
        hosts = hosts_of(document)
    return Market(
        generation, document, hosts, add_shares({}, map(_counted_share, connection.execute(_USAGE)))
    )


def _held_by(connection: Connection, stack_id: str) -> Shares:
    return dict(map(_counted_share, connection.execute(_HELD, {"stack": stack_id})))


def _usage_of(connection: Connection, hosts: list[str]) -> Usage:
    usage: Usage = {}
    for start in range(0, len(hosts), _HOSTS_PER_QUERY):
        query = _USAGE.where(allocations.c.host.in_(hosts[start : start + _HOSTS_PER_QUERY]))
        usage = add_shares(usage, map(_counted_share, connection.execute(query)))
    return usage


def _replace(connection: Connection, new: Inventory) -> None:
    body = new.model_dump_json(exclude_defaults=True)
    first = dialect_insert(connection.dialect, inventory).values(id=0, generation=1, claims=0, body=body)
    later = {"generation": inventory.c.generation + 1, "body": body}
    connection.execute(first.on_conflict_do_update(index_elements=["id"], set_=later))
    in_use = select(*_SHARE, allocations.c.servers, stacks.c.project).join(
        stacks, stacks.c.id == allocations.c.stack_id
    )
    held = [(row.project, *_counted_share(row)) for row in connection.execute(in_use.order_by(*_SHARE))]
    if reasons := list(dict.fromkeys(stranded(new, hosts_of(new), held)))[:_MAX_REASONS]:
        raise Refused("\n".join(reasons), "conflict", (Diagnostic(message=reason) for reason in reasons))


def _counted_share(row: Any) -> tuple[Share, int]:
    return Share(row[0], row[1], _amounts(row[2])), int(row[3])


@lru_cache(maxsize=1024)
def _amounts(text: str) -> tuple[tuple[str, int], ...]:
    return tuple(map(tuple, json.loads(text)))
