"""Creates, updates and deletes stacks, and acts on them."""

from typing import Any

from fastapi import APIRouter, Request, Response

from stackroll.api.common import CallerSession, answer, read_object
from stackroll.api.heat.addresses import STACK, NamedLevel, RootToChange, Urls, link, require_live
from stackroll.api.heat.bodies import StackBody, job_for, read_body, submit
from stackroll.errors import Refused
from stackroll.service.adoption import adoption
from stackroll.service.export import abandon, export
from stackroll.service.levels import Level, find_level, require_free_name
from stackroll.service.session import Session
from stackroll.service.sources import amend
from stackroll_schemas.sources import Adopted, Source

router = APIRouter(tags=["heat"])

_ACTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "suspend": ("suspend", {}),
    "resume": ("unsuspend", {}),
    "check": ("check", {}),
    "cancel_update": ("cancel", {"rollback": True}),
    "cancel_without_rollback": ("cancel", {}),
}
_UPDATE_ATTEMPTS = 5


@router.post("/stacks", status_code=201)
async def create_stack(session: CallerSession, urls: Urls, request: Request) -> Response:
    session.caller.require("member", "create a stack")
    body = await read_body(request, StackBody)
    adopt: dict[str, Adopted] = {}
    if body.adopt_stack_data is None:
        source, options = body.source(), _options(body, tags=[], rollback=False)
    else:
        source, adopt, tags = await adoption(session, body.adopt_stack_data, body.changes())
        # Rolling back a first operation deletes everything, and these objects were there before it.
        options = _options(body, tags=tags, rollback=False) | {"rollback_on_failure": False}
    job = job_for("apply", body.stack_name, source, if_revision=0, adopt=adopt, **options)
    await require_free_name(session, job.stack)
    stack_id = (await submit(session, job)).stack_id or ""
    url = urls.stack(job.stack, stack_id)
    return answer({"stack": {"id": stack_id, "links": [link(url, "self")]}}, 201, {"Location": url})


@router.put(STACK, status_code=202)
@router.patch(STACK, status_code=202)
async def update_stack(session: CallerSession, level: RootToChange, request: Request) -> Response:
    """PUT replaces the template, files, environment and parameters. PATCH keeps what it is not given."""
    body, patching = await read_body(request, StackBody), request.method == "PATCH"
    for _ in range(_UPDATE_ATTEMPTS):
        if (operation := level.header.running) and operation.action == "DELETE":
            raise Refused(f"the stack {level.name!r} is being deleted", "conflict")
        source = await source_of_update(session, level, body, patching=patching)
        options = _options(body, tags=None if patching else [], rollback=level.header.rollback_on_failure)
        # The revision keeps a patch from undoing another's change, and an update from making a new stack.
        job = job_for("apply", level.name, source, if_revision=level.header.revision, **options)
        try:
            await submit(session, job)
            return Response(status_code=202)
        except Refused as refusal:
            require_live(level := await find_level(session, level.id))
            if refusal.code != "conflict" or level.header.revision == job.if_revision:
                raise
    raise Refused(f"other updates of {level.name!r} keep coming first; try again", "conflict")


@router.delete(STACK, status_code=204)
async def delete_stack(session: CallerSession, level: NamedLevel) -> Response:
    session.caller.require("member", "delete a stack")
    if level.container:
        raise Refused(f"{level.name!r} is a nested stack; remove it from {level.root.name!r} by an update")
    if not level.header.gone:
        await submit(session, job_for("delete", level.name))
    return Response(status_code=204)


@router.get(STACK + "/export")
async def export_stack(session: CallerSession, level: RootToChange) -> Response:
    return answer(await export(session, level))


@router.delete(STACK + "/abandon")
async def abandon_stack(session: CallerSession, level: RootToChange) -> Response:
    return answer(await abandon(session, level))


@router.post(STACK + "/actions")
async def act_on_stack(session: CallerSession, level: RootToChange, request: Request) -> Response:
    asked = list(await read_object(request))
    if len(asked) != 1 or asked[0] not in _ACTIONS:
        raise Refused(f"the body needs exactly one of the keys {', '.join(_ACTIONS)}")
    if asked == ["cancel_update"] and level.summary.status.startswith("ADOPT"):
        raise Refused("rolling back would delete what is being adopted; cancel without rollback", "conflict")
    action, options = _ACTIONS[asked[0]]
    await submit(session, job_for(action, level.name, **options))
    return answer(None)


async def source_of_update(session: Session, level: Level, body: StackBody, *, patching: bool) -> Source:
    if not patching:
        return body.source()
    old = await session.queries.source(level.root.id, level.revision)
    return await amend(session.engine, old, body.changes(), body.clear_parameters)


def _options(body: StackBody, *, tags: list[str] | None, rollback: bool) -> dict[str, Any]:
    """`tags` and `rollback` apply if the body leaves them out."""
    return {
        "allow_destroy": True,
        "join": False,
        "tags": tags if body.tags is None else body.tags,
        "timeout": body.timeout_mins * 60 if body.timeout_mins else None,
        "rollback_on_failure": rollback if body.disable_rollback is None else not body.disable_rollback,
    }
