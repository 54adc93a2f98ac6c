"""Native routes for submitting jobs and answering gates."""

from typing import Any

from fastapi import APIRouter, Request, Response

from stackroll.api.common import (
    HTTP_STATUS,
    CallerSession,
    answer,
    gateway_of,
    project_of,
    read_object,
    token_of,
)
from stackroll.service.decoding import parse_job
from stackroll_schemas.jobs import Reply

router = APIRouter(tags=["jobs"])


@router.post("/jobs", response_model=Reply)
async def submit_job(request: Request) -> Response:
    """Answers once the job is accepted (202), refused (4xx) or done (200)."""
    reply = await _submit(request, await read_object(request))
    return answer(reply, HTTP_STATUS[reply.code] if reply.code else 200 if reply.final else 202)


@router.get("/jobs/{job_id:path}", response_model=Reply)
async def show_job(session: CallerSession, job_id: str) -> Response:
    return answer(await session.job(job_id))


@router.post("/gates/{gate}", response_model=Reply)
async def answer_gate(request: Request, gate: str) -> Response:
    """Takes a verdict, with the gate's own `token` in the body or a person's in the headers."""
    reply = await _submit(request, await read_object(request) | {"action": "verdict", "gate": gate})
    return answer(reply, HTTP_STATUS[reply.code] if reply.code else 200)


async def _submit(request: Request, data: dict[str, Any]) -> Reply:
    gateway, job = gateway_of(request), parse_job(data)
    return await gateway.submissions.submit(
        await gateway.sender_of(job, project_of(request), token_of(request)), job
    )
