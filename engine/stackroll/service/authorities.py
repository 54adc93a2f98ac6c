"""Finds whose OpenStack credentials a job is to be carried out with."""

from collections.abc import Iterator
from contextlib import contextmanager

from stackroll.converge.authority import ACTING
from stackroll.errors import Refused, Unavailable
from stackroll.service.access import Caller
from stackroll.service.engine import Engine
from stackroll.template.definition import Definition
from stackroll_schemas.authority import Authority
from stackroll_schemas.jobs import Job
from stackroll_workers.resource_type import PermanentError, TemporaryError


@contextmanager
def asking_the_cloud() -> Iterator[None]:
    try:
        yield
    except PermanentError as error:
        raise Refused(str(error), "forbidden") from None
    except TemporaryError as error:
        raise Unavailable(str(error)) from None


async def authority_for(
    engine: Engine, caller: Caller, job: Job, definition: Definition | None
) -> Authority | None:
    """None if the job has nothing to do with a cloud. The core refuses one that turns out to need some."""
    text = definition.source.model_dump_json() if definition else ""
    used = [name for name in engine.catalog if name in text and engine.catalog[name].needs_cloud]
    if not engine.credentials.lends_to(caller.project):
        if used:
            raise Refused(
                f"{used[0]} needs OpenStack credentials: use a Keystone token, or start the server "
                f"with --lend-credentials {caller.project}",
                "forbidden",
            )
        return None
    stored = None if used else await engine.store.queries.stack_named(caller.project, job.stack or "")
    needed = used or (stored and stored.header.authority and job.action in ACTING)
    if not needed:
        return None
    try:
        with asking_the_cloud():
            return (await engine.credentials.own()).authority
    except Refused:
        if needed:
            raise
        return None
