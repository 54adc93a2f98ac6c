"""Plans, in the shapes of Heat's previews."""

from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Request, Response

from stackroll.api.common import CallerSession, answer
from stackroll.api.heat.addresses import STACK, RootToChange, Urls, link
from stackroll.api.heat.bodies import StackBody, job_for, read_body
from stackroll.api.heat.changes import source_of_update
from stackroll.api.heat.wording import NO_DESCRIPTION, NO_OUTPUT_DESCRIPTION, parameter_texts
from stackroll.converge.reading import nested_stack_name
from stackroll.converge.secrecy import shown_properties
from stackroll.converge.state import Resource, serial_id
from stackroll.service.levels import contents, require_free_name
from stackroll.service.session import Session
from stackroll.store.records import StackRef, timestamp
from stackroll.template.scope import bind_parameters
from stackroll_schemas.plans import Plan, ResourceChange
from stackroll_schemas.values import mask

router = APIRouter(tags=["heat"])

_NO_ID = "None"
_LISTED_AS = {
    "create": "added",
    "update": "updated",
    "replace": "replaced",
    "restore": "replaced",
    "delete": "deleted",
}


@router.post("/stacks/preview")
async def preview_create(session: CallerSession, urls: Urls, request: Request) -> Response:
    session.caller.require("member", "preview a stack")
    body = await read_body(request, StackBody)
    job = job_for("plan", body.stack_name, body.source())
    await require_free_name(session, job.stack)
    plan, definition = await session.plan(job), await session.submissions.compile(job.source)
    template, ref = definition.template, StackRef(_NO_ID, session.caller.project, job.stack)
    values = bind_parameters(definition, template, definition.parameters, None)
    types = {name: parameter.type for name, parameter in template.parameters.items()}
    stack = {
        "id": _NO_ID,
        "links": [link(urls.stack(ref.name, _NO_ID), "self")],
        "stack_name": ref.name,
        "description": template.description or NO_DESCRIPTION,
        "template_description": template.description or NO_DESCRIPTION,
        "parameters": parameter_texts(values, types, ref.project, ref.name, _NO_ID),
        "outputs": [
            {"output_key": k, "description": o.description or NO_OUTPUT_DESCRIPTION, "output_value": None}
            for k, o in template.outputs.items()
        ],
        "disable_rollback": body.disable_rollback is not False,
        "timeout_mins": body.timeout_mins,
        "tags": body.tags or [],
        "capabilities": [],
        "notification_topics": [],
        **dict.fromkeys(("creation_time", "updated_time", "deletion_time", "parent", "stack_owner")),
        "resources": _tree(session, ref, plan),
    }
    return answer({"stack": stack})


@router.put(STACK + "/preview")
@router.patch(STACK + "/preview")
async def preview_update(
    session: CallerSession, level: RootToChange, request: Request, show_nested: bool = False
) -> Response:
    body = await read_body(request, StackBody)
    source = await source_of_update(session, level, body, patching=request.method == "PATCH")
    plan = await session.plan(job_for("plan", level.name, source))
    depth = 2 * session.engine.settings.limits.max_nesting if show_nested else 0
    existing = {resource.path: resource for resource in await contents(session, level, depth)}
    changes: dict[str, list[Any]] = {name: [] for name in (*_LISTED_AS.values(), "unchanged")}
    users = _users(plan)
    for change in plan.changes:
        if show_nested or "/" not in change.path:
            entry = _entry(session, level.root, change.path, change.type, existing.get(change.path))
            changes[_LISTED_AS[change.action]].append(_with_change(entry, change, users))
    for path in plan.unchanged:
        if have := existing.get(path):
            changes["unchanged"].append(_entry(session, level.root, path, have.declared_type, have))
    return answer({"resource_changes": changes})


def _tree(session: Session, root: StackRef, plan: Plan) -> list[Any]:
    """Heat shows a nested stack as a list of its resources, in the place of the resource that holds it."""
    inside, users = defaultdict(list), _users(plan)
    for change in plan.changes:
        inside[change.path.rpartition("/")[0]].append(change)

    def level(path: str) -> list[Any]:
        return [
            level(change.path)
            if change.path in inside
            else _with_change(_entry(session, root, change.path, change.type, None), change, users)
            for change in inside[path]
        ]

    return level("")


def _users(plan: Plan) -> dict[str, list[str]]:
    users = defaultdict(list)
    for change in plan.changes:
        parent, slash, name = change.path.rpartition("/")
        for needed in change.needs:
            users[parent + slash + needed].append(name)
    return users


def _with_change(entry: dict[str, Any], change: ResourceChange, users: dict[str, list[str]]) -> Any:
    properties = entry["properties"] | {changed.name: changed.new for changed in change.properties}
    return entry | {"properties": properties, "required_by": users.get(change.path, [])}


def _entry(session: Session, root: StackRef, path: str, kind: str, have: Resource | None) -> dict[str, Any]:
    parent, _, name = path.rpartition("/")
    stack_name, known = nested_stack_name(root.name, parent), session.engine.catalog.get(kind)
    stack_id = serial_id(root.id, have.parent) if have else _NO_ID if parent else root.id
    identity = {"tenant": root.project, "stack_name": stack_name, "stack_id": stack_id, "path": ""}
    return {
        "resource_name": name,
        "resource_type": kind,
        "resource_action": have.action if have else "INIT",
        "resource_status": have.status if have else "COMPLETE",
        "resource_status_reason": have.reason if have else "",
        "physical_resource_id": mask(have.physical_id) or "" if have else "",
        "creation_time": have and timestamp(have.created_at),
        "updated_time": have and timestamp(have.updated_at),
        "resource_identity": identity | {"path": f"/resources/{name}"},
        "stack_identity": identity,
        "stack_name": stack_name,
        "description": "",
        "metadata": mask(have.metadata or {}) if have else {},
        "attributes": dict.fromkeys(known.attributes or () if known else ()),
        "properties": shown_properties(have) if have else {},
        "required_by": [],
        **({"parent_resource": parent.rpartition("/")[2]} if parent else {}),
    }
