"""Routes for submitting jobs and answering gates."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response

from stackroll.api.common import HTTP_STATUS, answer, gateway_of, read_object, token_of
from stackroll.api.native.common import NativeSession, Project, json_body, native_router
from stackroll.errors import Refused
from stackroll.racing import first_of
from stackroll.service.decoding import parse_job, with_trace
from stackroll.service.submission import refusal_reply
from stackroll_schemas.jobs import Job, Reply, VerdictJob

MAX_WAIT_SECONDS = 300
Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the job to end.")]

_REFUSED: dict[int | str, dict[str, Any]] = {"4XX": {"model": Reply, "description": "Refused"}}
router = native_router("jobs")


@router.post(
    "/jobs",
    response_model=Reply,
    response_description="It has ended",
    responses={202: {"model": Reply, "description": "Accepted, and under way"}, **_REFUSED},
    openapi_extra=json_body(Job),
)
async def submit_job(request: Request, project: Project, wait: Wait = 0) -> Response:
    """Answers once the job is accepted or refused. Sending the same job again is safe if it has an `id`."""
    reply = await _submit(request, project, {}, wait)
    return answer(reply, HTTP_STATUS[reply.code] if reply.code else 200 if reply.final else 202)


@router.get("/jobs/{job_id:path}", response_model=Reply)
async def show_job(request: Request, session: NativeSession, job_id: str, wait: Wait = 0) -> Response:
    """The job's outcome, or how far it has come."""
    return answer(await _await_outcome(request, session.caller.project, await session.job(job_id), wait))


@router.post(
    "/gates/{gate}",
    response_model=Reply,
    responses=_REFUSED,
    openapi_extra=json_body(VerdictJob, implied=("action", "gate")),
)
async def answer_gate(request: Request, project: Project, gate: str) -> Response:
    """Takes a verdict, with the gate's own `token` in the body or a person's in the headers."""
    reply = await _submit(request, project, {"action": "verdict", "gate": gate})
    return answer(reply, HTTP_STATUS[reply.code] if reply.code else 200)


async def _submit(request: Request, project: str | None, fixed: dict[str, str], wait: float = 0) -> Reply:
    """Every refusal is a reply, as it is over AMQP."""
    gateway, job_id = gateway_of(request), None
    try:
        job = parse_job(with_trace(await read_object(request) | fixed, request.headers.get("traceparent")))
        job_id = job.id
        sender = await gateway.sender_of(job, project, token_of(request))
        reply = await gateway.submissions.submit(sender, job)
    except Refused as refusal:
        return refusal_reply(job_id, refusal)
    return await _await_outcome(request, sender.project, reply, wait)


async def _await_outcome(request: Request, project: str, reply: Reply, wait: float) -> Reply:
    """Gives the reply back as it is when the time is up, or the server stops."""
    if reply.final or not wait:
        return reply
    gateway = gateway_of(request)

    async def stopping() -> Reply:
        await gateway.stopping.wait()
        return reply

    outcome = gateway.submissions.outcome(project, reply.id or "")
    return await first_of(outcome, asyncio.sleep(wait, reply), stopping())
