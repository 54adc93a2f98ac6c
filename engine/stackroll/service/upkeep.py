"""An administrator's work on the store and the broker themselves."""

import asyncio
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import structlog

from stackroll.bus.topology import JOBS_QUEUE
from stackroll.errors import Refused, Unavailable
from stackroll.service.decoding import decode_object, parse_job
from stackroll.service.engine import Engine, reading_engine
from stackroll.settings import Settings
from stackroll.store import backups, wholesale
from stackroll.store.codec import Codec
from stackroll.store.store import open_database
from stackroll_schemas.base import Model
from stackroll_schemas.sealing import SealError

log = structlog.get_logger()

_FIRST_PRUNE_SECONDS, _PRUNE_SECONDS = 60, 3600


class DeadLetterView(Model):
    """Without the body, which may hold a token or a secret."""

    time: datetime | None
    queue: str
    bytes: int
    problem: str


async def prune(engine: Engine) -> dict[str, int]:
    return asdict(await engine.store.retention.prune(time.time() - engine.settings.retention_days * 86400))


async def prune_regularly(engine: Engine) -> None:
    await asyncio.sleep(_FIRST_PRUNE_SECONDS)
    while True:
        try:
            if any((pruned := await prune(engine)).values()):
                log.info("pruned", **pruned)
        except Unavailable as error:
            log.warning("could not prune", problem=str(error))
        except Exception:  # Housekeeping must not take a server down.
            log.exception("a bug in stackroll stopped the pruning")
        await asyncio.sleep(_PRUNE_SECONDS)


async def prune_now(settings: Settings) -> dict[str, int]:
    async with reading_engine(settings) as engine:
        return await prune(engine)


async def rekey(settings: Settings) -> dict[str, int]:
    async with reading_engine(settings) as engine:
        try:
            return {"resealed": await wholesale.reseal(engine.store.database, Codec(engine.keyring))}
        except SealError as error:
            raise Refused(f"{error}; list every key that was ever first, the new one before them") from None


async def back_up(settings: Settings, path: Path) -> dict[str, int]:
    # Opening it would make an empty one, and a backup of that passes for a good one until it is needed.
    if (file := settings.database_file) and not file.exists():
        raise Refused(
            f"there is no store at {file}: set STACKROLL_HOME or STACKROLL_DATABASE as the server has it"
        )
    async with reading_engine(settings) as engine:
        return await backups.back_up(engine.store.database, path)


async def restore(settings: Settings, path: Path) -> dict[str, int]:
    """It needs no key: what was sealed is copied sealed."""
    database = open_database(settings)
    try:
        return await backups.restore(database, path)
    finally:
        await database.close()


async def list_dead_letters(settings: Settings, limit: int, *, remove: bool) -> list[DeadLetterView]:
    from stackroll.bus.dead_letters import dead_letters

    if not settings.broker:
        raise Refused("dead letters are on the broker: set STACKROLL_BROKER")
    return [
        DeadLetterView(time=time, queue=queue, bytes=len(body), problem=_problem(queue, body, settings))
        async for queue, time, body in dead_letters(settings.broker, limit, remove=remove)
    ]


def _problem(queue: str, body: bytes, settings: Settings) -> str:
    if queue != JOBS_QUEUE:
        return "it was not sealed with this cluster's key, or is not a message of this queue"
    try:
        job = parse_job(decode_object(body, settings.limits))
    except Refused as refusal:
        return refusal.reason
    return f"job {job.id} is readable; the server's log says why it was set aside"
