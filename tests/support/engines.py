"""A whole engine inside the test's process."""

from contextlib import asynccontextmanager

from stackroll.service.access import Caller
from stackroll.service.engine import running_engine
from stackroll.service.session import Session
from stackroll.settings import Settings
from stackroll_schemas.jobs import ApplyJob
from tests.support.commands import end_local_programs


def settings_for(folder, **options):
    return Settings(folder / "home", **{"allow_local": True, "hook_hosts": ("127.0.0.1",)} | options)


@asynccontextmanager
async def admin_session(settings, **options):
    try:
        async with running_engine(settings, **options) as engine:
            yield Session(engine, Caller.admin())
    finally:
        end_local_programs(settings.home)


async def run(session, job):
    """Submit a job, and give its final reply."""
    reply = await session.submit(job)
    return reply if reply.final else await session.outcome(job.id)


def apply_job(template, stack="app", **fields):
    return ApplyJob(stack=stack, template=template, **{"allow_destroy": True} | fields)


async def apply(session, template, stack="app", **fields):
    return await run(session, apply_job(template, stack, **fields))
