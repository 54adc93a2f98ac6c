"""Where jobs from outside come in, by HTTP or AMQP: it finds out who sent them."""

import asyncio
from collections.abc import Awaitable, Callable

from stackroll.errors import Refused
from stackroll.service.access import DEFAULT_PROJECT, TOKEN_PREFIX, Caller, authenticate
from stackroll.service.engine import Engine
from stackroll.service.pacing import Pacer
from stackroll.service.session import Session
from stackroll.service.submission import Submissions, is_gate_token
from stackroll_schemas.jobs import Job, VerdictJob

Identify = Callable[[str], Awaitable[Caller]]
_VERDICT_NEEDS_TOKEN = (
    "a verdict needs the `token` of the gate's request, unchanged and in the body, "
    "or else a person's token that is still valid"
)


class Gateway:
    def __init__(self, engine: Engine, *, open_to_all: bool, keystone: Identify | None = None) -> None:
        """`keystone` is asked about the tokens that are not stackroll's own."""
        self.engine, self.open_to_all, self._keystone = engine, open_to_all, keystone
        self.submissions = Submissions(engine)
        self.followers = Pacer(engine.store.journal)
        self.stopping = asyncio.Event()
        """Set when the server begins to stop, which ends streams and long polls."""

    async def session(self, token: str | None, project: str | None) -> Session:
        """`project` is the one that the request names, if it names one."""
        if self.open_to_all:
            caller = Caller.admin(project or DEFAULT_PROJECT)
        elif self._keystone and token and not (token.startswith(TOKEN_PREFIX) or is_gate_token(token)):
            caller = await self._keystone(token)
        else:
            caller = await authenticate(self.engine.store, token)
        if project not in (None, caller.project):
            raise Refused(f"the token is for the project {caller.project!r}, not {project!r}", "forbidden")
        return Session(self.engine, caller)

    async def sender_of(self, job: Job, project: str | None = None, bearer: str | None = None) -> Caller:
        """Even on an open server, a verdict with a wrong token is a mistake and not an admin's override."""
        if isinstance(job, VerdictJob) and (is_gate_token(job.token) or (self.open_to_all and job.token)):
            return await self.submissions.hook_caller(job, project)
        try:
            return (await self.session(job.token or bearer, project)).caller
        except Refused as refusal:
            if isinstance(job, VerdictJob) and refusal.code == "unauthorized":  # Most likely it is a hook.
                raise Refused(_VERDICT_NEEDS_TOKEN, refusal.code) from None
            raise
