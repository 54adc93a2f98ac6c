"""Routes that change nothing."""

from typing import Annotated

from fastapi import Query, Request, Response

from stackroll.api.common import answer, read_object
from stackroll.api.native.common import NativeSession, json_body, native_router
from stackroll.service.decoding import parse_job
from stackroll_schemas.diagnostics import Diagnostic
from stackroll_schemas.jobs import PlanJob
from stackroll_schemas.plans import Plan
from stackroll_schemas.sources import Source
from stackroll_schemas.views import GateView, Outputs, ResourceView, RevisionView, StackDetail, StackSummary

router = native_router("views")


@router.get("/views/stacks", response_model=list[StackSummary])
async def list_stacks(session: NativeSession) -> Response:
    """The live stacks, newest first."""
    return answer(await session.stacks())


@router.get("/views/stacks/{stack}", response_model=StackDetail)
async def show_stack(session: NativeSession, stack: str) -> Response:
    """`stack` is a live stack's name, or any stack's id."""
    return answer(await session.show(stack))


@router.get("/views/stacks/{stack}/outputs", response_model=Outputs)
async def show_outputs(session: NativeSession, stack: str) -> Response:
    """Secrets are masked, unless the caller is a member."""
    return answer(await session.outputs(stack))


@router.get("/views/stacks/{stack}/resources", response_model=list[ResourceView])
async def list_resources(session: NativeSession, stack: str) -> Response:
    """At every depth."""
    return answer(await session.resources(stack))


@router.get("/views/stacks/{stack}/history", response_model=list[RevisionView])
async def list_revisions(session: NativeSession, stack: str) -> Response:
    return answer(await session.history(stack))


@router.get("/gates", response_model=list[GateView])
async def list_gates(
    session: NativeSession,
    stack: str | None = None,
    closed_too: Annotated[bool, Query(alias="all", description="Closed gates too.")] = False,
) -> Response:
    """The gates that wait for a verdict, in one stack or in all."""
    return answer(await session.gates(stack, closed_too=closed_too))


@router.post("/plans", response_model=Plan, openapi_extra=json_body(PlanJob, implied=("action",)))
async def make_plan(session: NativeSession, request: Request) -> Response:
    """What `apply` would do. Unlike a `plan` job, it leaves no record."""
    job = parse_job(await read_object(request) | {"action": "plan"})
    assert isinstance(job, PlanJob)
    return answer(await session.plan(job))


@router.post("/validations", response_model=list[Diagnostic], openapi_extra=json_body(Source))
async def validate_source(session: NativeSession, request: Request) -> Response:
    """Gives a valid template's warnings. It needs no parameter values."""
    job = parse_job(await read_object(request) | {"action": "plan", "stack": "validated"})
    assert isinstance(job, PlanJob)
    return answer(await session.validate(job.source))
