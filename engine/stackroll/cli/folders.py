"""Lets an embedded command carry on a stack in the folder where its last `up` was typed.

Relative paths in a template, a gate's `./probe.sh` for one, start at the engine's working folder. An
embedded engine is whichever command runs next, and `approve` or `rollback` may be typed anywhere.
"""

import os
from contextlib import suppress
from pathlib import Path

from stackroll.cli.backend import embedded_settings, project
from stackroll.client import Backend, Client
from stackroll_schemas.jobs import ApplyJob, Job, VerdictJob


async def enter(backend: Backend, job: Job) -> None:
    if isinstance(backend, Client) or isinstance(job, ApplyJob):
        return
    stack = job.stack
    if isinstance(job, VerdictJob):
        stack = next((gate.stack for gate in await backend.gates() if gate.gate == job.gate), None)
    if stack:
        with suppress(OSError):  # A server made the stack, or the folder is gone.
            os.chdir(os.fsdecode(_record(stack).read_bytes()))


def remember(backend: Backend, stack: str) -> None:
    if not isinstance(backend, Client):
        _record(stack).parent.mkdir(parents=True, exist_ok=True)
        _record(stack).write_bytes(bytes(Path.cwd()))


def forget(backend: Backend, stack: str) -> None:
    if not isinstance(backend, Client):
        _record(stack).unlink(missing_ok=True)


def _record(stack: str) -> Path:
    return embedded_settings().home / "folders" / f"{project()}.{stack}"
