"""Submits a job, and shows its progress until it ends."""

import asyncio
import os
import signal
import sys
import uuid
from contextlib import aclosing

from stackroll.cli import plans
from stackroll.cli.backend import Backend
from stackroll.cli.printing import plain, print_diagnostics, print_json, say
from stackroll.cli.progress import Lines, progress_display
from stackroll.cli.running import FAILED
from stackroll.errors import Refused
from stackroll_schemas.jobs import ApplyJob, Job, PlanJob, Reply

_REFRESH_SECONDS = 0.1


async def carry_out(backend: Backend, job: Job) -> Reply:
    """Raises Refused if the job is."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
    reply = await backend.submit(job)
    if reply.code:
        raise Refused(reply.reason, reply.code, reply.diagnostics)
    print_diagnostics(reply.diagnostics)
    try:
        with progress_display() as display:
            reply = await _follow(backend, reply, display)
    except asyncio.CancelledError:
        say("Interrupted. Nothing is lost: run the same command again to go on.")
        raise
    return reply


async def carry_out_with_consent(backend: Backend, job: ApplyJob, *, can_ask: bool) -> Reply:
    """If the job would destroy something, show its plan and ask. The yes holds for that plan alone."""
    try:
        return await carry_out(backend, job)
    except Refused as refusal:
        if refusal.code != "needs_consent":
            raise
        plan = await backend.plan(PlanJob(stack=job.stack, **dict(job.source)))
        say("\n".join(plans.describe(plan)))
        if not can_ask:
            raise
    await require_consent("go on", can_ask=can_ask)
    consent = {"id": str(uuid.uuid4()), "allow_destroy": True, "if_plan": plan.id}
    return await carry_out(backend, job.model_copy(update=consent))


async def require_consent(question: str, *, can_ask: bool) -> None:
    if not can_ask:
        raise Refused(f"to {question}, add --yes", "needs_consent")
    if (await ask(f"{question[0].upper()}{question[1:]}? [y/N] ")).lower() not in ("y", "yes"):
        raise Refused("nothing was changed", "needs_consent")


async def ask(prompt: str) -> str:
    """Read a line at the terminal. The engine goes on meanwhile, and the wait can be cancelled."""
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    print(plain(prompt), end="", file=sys.stderr, flush=True)
    loop.add_reader(sys.stdin.fileno(), typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin.fileno())
        os.set_blocking(
            sys.stdin.fileno(), True
        )  # The loop leaves it, and with it the terminal, non-blocking.
    return sys.stdin.readline().strip()


def conclude(reply: Reply, done: str, *, as_json: bool) -> int:
    if as_json:
        print_json(reply)
    say(done if reply.status == "completed" else f"{reply.status}: {reply.reason}")
    return 0 if reply.status == "completed" else FAILED


async def _follow(backend: Backend, accepted: Reply, display: Lines) -> Reply:
    if accepted.sequence is None:
        return accepted
    seen, outcome = accepted.sequence, asyncio.ensure_future(_ending(backend, accepted))
    try:
        while True:
            ended, _ = await asyncio.wait([outcome], timeout=_REFRESH_SECONDS)
            async with aclosing(backend.event_pages(accepted.stack_id, seen, follow=False)) as pages:
                async for page in pages:
                    display.show([event for _, event in page])
                    seen = page[-1][0]
            if ended:
                return outcome.result()
    finally:
        outcome.cancel()


async def _ending(backend: Backend, accepted: Reply) -> Reply:
    reply = accepted if accepted.final else await backend.outcome(accepted.id or "")
    await backend.settle()
    return reply
