"""Where jobs from outside come in, by HTTP or AMQP: it finds out who sent them."""

import asyncio

from stackroll.service.access import Caller, authenticate
from stackroll.service.engine import Engine
from stackroll.service.pacing import Pacer
from stackroll.service.session import Session
from stackroll.service.submission import Submissions, is_gate_token
from stackroll_schemas.jobs import Job, VerdictJob


class Gateway:
    def __init__(self, engine: Engine, *, open_to_all: bool) -> None:
        self.engine, self._open_to_all = engine, open_to_all
        self.submissions = Submissions(engine)
        self.followers = Pacer(engine.store.journal)
        self.stopping = asyncio.Event()
        """Set when the server begins to stop, which ends streams and long polls."""

    async def session(self, token: str | None, project: str | None) -> Session:
        return Session(
            self.engine, await authenticate(self.engine.store, token, project, open_to_all=self._open_to_all)
        )

    async def sender_of(self, job: Job, project: str | None = None, bearer: str | None = None) -> Caller:
        """Even on an open server, a verdict with a wrong token is a mistake and not an admin's override."""
        if isinstance(job, VerdictJob) and (is_gate_token(job.token) or (self._open_to_all and job.token)):
            return await self.submissions.hook_caller(job, project)
        return (await self.session(job.token or bearer, project)).caller
