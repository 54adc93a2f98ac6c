"""Lets an embedded command carry on a stack in the folder where its last `up` was typed.

Relative paths in a template, a gate's `./probe.sh` for one, start at the engine's working folder. An
embedded engine is whichever command runs next, and `approve` or `rollback` may be typed anywhere.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stackroll.client import Client
from stackroll_schemas.jobs import ApplyJob, Job, VerdictJob

if TYPE_CHECKING:
    from stackroll.service.session import Session


class Folders:
    """Those of a server, which has its own working folder, so there is nothing to do."""

    async def enter(self, job: Job) -> None: ...

    def remember(self, stack: str) -> None: ...

    def forget(self, stack: str) -> None: ...


class _Recorded(Folders):
    def __init__(self, session: "Session") -> None:
        self._session = session

    async def enter(self, job: Job) -> None:
        stack = job.stack
        if isinstance(job, VerdictJob):
            stack = next((gate.stack for gate in await self._session.gates() if gate.gate == job.gate), None)
        if stack and not isinstance(job, ApplyJob):
            with suppress(OSError):  # A server made the stack, or the folder is gone.
                os.chdir(os.fsdecode(self._record(stack).read_bytes()))

    def remember(self, stack: str) -> None:
        record = self._record(stack)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(bytes(Path.cwd()))

    def forget(self, stack: str) -> None:
        self._record(stack).unlink(missing_ok=True)

    def _record(self, stack: str) -> Path:
        return self._session.engine.settings.home / "folders" / f"{self._session.caller.project}.{stack}"


def folders_of(backend: "Client | Session") -> Folders:
    return Folders() if isinstance(backend, Client) else _Recorded(backend)
