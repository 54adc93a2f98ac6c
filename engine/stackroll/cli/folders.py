"""Lets an embedded command carry on a stack in the folder where its last `up` was typed.

Relative paths in a template, a gate's `./probe.sh` for one, start at the engine's working folder. An
embedded engine is whichever command runs next, and `approve` or `rollback` may be typed anywhere.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from stackroll.client import Backend, Client
from stackroll_schemas.jobs import ApplyJob, Job, VerdictJob

if TYPE_CHECKING:
    from stackroll.service.session import Session


async def enter(backend: Backend, job: Job) -> None:
    if isinstance(backend, Client) or isinstance(job, ApplyJob):
        return
    stack = job.stack
    if isinstance(job, VerdictJob):
        stack = next((gate.stack for gate in await backend.gates() if gate.gate == job.gate), None)
    if stack:
        with suppress(OSError):  # A server made the stack, or the folder is gone.
            os.chdir(os.fsdecode(_record(backend, stack).read_bytes()))


def remember(backend: Backend, stack: str) -> None:
    if not isinstance(backend, Client):
        record = _record(backend, stack)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(bytes(Path.cwd()))


def forget(backend: Backend, stack: str) -> None:
    if not isinstance(backend, Client):
        _record(backend, stack).unlink(missing_ok=True)


def _record(embedded: Backend, stack: str) -> Path:
    session = cast("Session", embedded)
    return session.engine.settings.home / "folders" / f"{session.caller.project}.{stack}"
