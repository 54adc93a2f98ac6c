"""Heat's routes for stacks, their resources and their events."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request, Response

from stackroll.api.common import CallerSession, answer, read_object
from stackroll.converge.state import ROOT
from stackroll.errors import Refused
from stackroll.service.decoding import parse_job
from stackroll.service.session import Session
from stackroll.service.views import status_of
from stackroll.store.records import moment, summarise
from stackroll_schemas.jobs import ApplyJob, DeleteJob, Job, Reply
from stackroll_schemas.values import mask
from stackroll_schemas.views import StackSummary

router = APIRouter(tags=["heat"])
STACK = "/stacks/{name}/{stack_id}"


@router.get("/stacks")
async def list_stacks(session: CallerSession, tags: str = "") -> Response:
    wanted = set(filter(None, tags.split(",")))
    return answer(
        {"stacks": [_summary(stack) for stack in await session.stacks() if wanted <= set(stack.tags)]}
    )


@router.post("/stacks")
async def create_stack(session: CallerSession, request: Request) -> Response:
    body = await read_object(request)
    reply = await _submit(session, _apply_job(body.get("stack_name"), body, if_revision=0))
    return answer({"stack": {"id": reply.stack_id}}, 201)


@router.put(STACK)
async def update_stack(session: CallerSession, request: Request, stack_id: str) -> Response:
    await _submit(session, _apply_job((await session.find(stack_id)).ref.name, await read_object(request)))
    return Response(status_code=202)


@router.delete(STACK)
async def delete_stack(session: CallerSession, stack_id: str) -> Response:
    stack = await session.find(stack_id)
    if not stack.header.gone:
        await _submit(session, DeleteJob(stack=stack.ref.name))
    return Response(status_code=204)


@router.get(STACK)
async def show_stack(session: CallerSession, stack_id: str) -> Response:
    stack = await session.find(stack_id)
    return answer({"stack": _summary(summarise(*stack)) | {"outputs": await _outputs(session, stack.ref.id)}})


@router.get(STACK + "/outputs/{key}")
async def show_output(session: CallerSession, stack_id: str, key: str) -> Response:
    for output in await _outputs(session, (await session.find(stack_id)).ref.id):
        if output["output_key"] == key:
            return answer({"output": output})
    raise Refused(f"there is no output {key!r}", "not_found")


@router.get(STACK + "/resources")
async def list_resources(session: CallerSession, stack_id: str, nested_depth: int = 0) -> Response:
    found = await session.queries.resources((await session.find(stack_id)).ref.id, depth=nested_depth)
    listed = [
        {
            "resource_name": resource.name,
            "resource_type": resource.declared_type,
            "resource_status": status_of(resource),
            "resource_status_reason": resource.reason,
            "physical_resource_id": mask(resource.physical_id) or "",
        }
        for resource in found
        if resource.current
    ]
    return answer({"resources": listed})


@router.get(STACK + "/events")
async def list_events(session: CallerSession, stack_id: str, nested_depth: int = 0) -> Response:
    stack = await session.find(stack_id)
    listed = [
        {
            "id": str(event.sequence),
            "event_time": _time(moment(event.time)),
            "resource_name": event.path.rpartition("/")[2] or stack.ref.name,
            "resource_status": f"{event.data['action']}_{event.data['status']}",
            "resource_status_reason": event.data["reason"],
        }
        for event in await session.queries.events(stack.ref.id)
        if "status" in event.data and event.path.count("/") <= nested_depth
    ]
    return answer({"events": listed})


@router.post("/validate")
async def validate(session: CallerSession, request: Request) -> Response:
    job = _apply_job("validated", await read_object(request))
    definition = await session.submissions.compile(job.source, to_run=False)
    parameters = {
        name: {"Label": found.label or name} for name, found in definition.template.parameters.items()
    }
    return answer({"Description": definition.template.description, "Parameters": parameters})


def _apply_job(name: Any, body: dict[str, Any], **options: Any) -> ApplyJob:
    source = {key: body[key] for key in ("template", "files", "environment", "parameters") if body.get(key)}
    tags = list(filter(None, str(body.get("tags") or "").split(",")))
    job = parse_job(
        {"action": "apply", "stack": name, "allow_destroy": True, "join": False, "tags": tags}
        | source
        | options
    )
    assert isinstance(job, ApplyJob)
    return job


async def _submit(session: Session, job: Job) -> Reply:
    reply = await session.submit(job)
    if reply.code:
        raise Refused(reply.reason, reply.code, reply.diagnostics)
    return reply


async def _outputs(session: Session, stack_id: str) -> list[dict[str, Any]]:
    root = await session.queries.resource(stack_id, ROOT)
    values = session.outputs_of(root).values if root else {}
    return [{"output_key": key, "output_value": value} for key, value in values.items()]


def _summary(stack: StackSummary) -> dict[str, Any]:
    return {
        "id": stack.id,
        "stack_name": stack.name,
        "stack_status": stack.status,
        "stack_status_reason": stack.reason,
        "creation_time": _time(stack.created_at),
        "tags": stack.tags,
    }


def _time(when: datetime) -> str:
    return f"{when:%Y-%m-%dT%H:%M:%SZ}"
