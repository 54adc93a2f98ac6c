"""Submits a job, and shows its progress until it ends."""

import asyncio
import signal
import sys
import uuid
from typing import TYPE_CHECKING

from stackroll.cli import drift, plans
from stackroll.cli.asking import can_ask, require_consent
from stackroll.cli.folders import folders_of
from stackroll.cli.printing import print_diagnostics, print_json, say, show
from stackroll.cli.progress import progress_display
from stackroll.cli.running import FAILED
from stackroll.cli.watching import Watch
from stackroll.client import Backend, Client
from stackroll.errors import Refused, unless_refused
from stackroll_schemas.jobs import ApplyJob, DeleteJob, Job, PlanJob, Reply

if TYPE_CHECKING:
    from stackroll.service.session import Session


async def carry_out(backend: "Client | Session", job: Job, *, as_json: bool = False) -> Reply:
    """Raises Refused if the job is, and says why if it fails."""
    if command := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, command.cancel)
    stack, folders = job.stack, folders_of(backend)
    try:
        await folders.enter(job)
        accepted = unless_refused(await backend.submit(job))
        if isinstance(job, ApplyJob):
            folders.remember(job.stack)
        print_diagnostics(accepted.diagnostics)
        if accepted.sequence is None:  # It needed no coordinator, as when a verdict is repeated.
            return accepted
        stack = accepted.stack
        with progress_display(sys.stderr) as display:
            watch = Watch(backend, accepted, display)
            reply = await watch.until_the_end()
    except asyncio.CancelledError:
        say(f"Interrupted. {_how_to_go_on(backend, job, stack or 'STACK')}")
        raise
    if isinstance(job, DeleteJob) and reply.status == "completed":
        folders.forget(job.stack)
    if reply.findings and not as_json:
        show("\n".join(drift.describe(reply.findings)))
    for line in watch.ending.describe(reply):
        say(line)
    return reply


async def carry_out_with_consent(backend: "Client | Session", job: ApplyJob) -> Reply:
    """If the job would destroy something, show its plan and ask. The yes holds for that plan alone."""
    try:
        return await carry_out(backend, job)
    except Refused as refusal:
        if refusal.code != "needs_consent":
            raise
        plan = await backend.plan(PlanJob(stack=job.stack, **dict(job.source)))
        say("\n".join(plans.describe(plan)))
        if not can_ask():
            raise
    await require_consent("go on")
    consent = {"id": str(uuid.uuid4()), "allow_destroy": True, "if_plan": plan.id}
    return await carry_out(backend, job.model_copy(update=consent))


def conclude(reply: Reply, done: str, *, as_json: bool) -> int:
    if as_json:
        print_json(reply)
    if reply.status != "completed":
        return FAILED
    say(reply.reason or ("Repaired." if reply.findings else done))
    return 0


def _how_to_go_on(backend: Backend, job: Job, stack: str) -> str:
    if isinstance(backend, Client):
        return (
            "The server goes on with what it has accepted.\n"
            f"  To watch:  stackroll events {stack} --follow\n"
            f"  To stop:   stackroll cancel {stack}"
        )
    if isinstance(job, ApplyJob | DeleteJob):
        return "Nothing is lost: run the same command again to go on."
    return f"Nothing is lost. To go on: stackroll resume {stack}"
