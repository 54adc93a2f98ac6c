"""What this installation is: its release, its coordinators, and the template versions that it reads."""

from importlib.metadata import version

from fastapi import APIRouter, Response

from stackroll.api.common import CallerSession, answer
from stackroll.errors import Refused
from stackroll.template.functions import describe_functions
from stackroll.template.versions import VERSIONS, date_of

router = APIRouter(tags=["heat"])

_PREFIX = "heat_template_version."
# OpenStack's interoperability tests match this one word for word.
_AS_IN_HEAT = {"get_file": "A function for including a file inline."}


@router.get("/build_info")
async def show_build(session: CallerSession) -> Response:
    release = {"revision": f"stackroll {version('stackroll')}"}
    return answer({"api": release, "engine": release})


@router.get("/services")
async def list_coordinators(session: CallerSession) -> Response:
    """One for each seat that is held. The store knows no host names, and nothing of workers."""
    session.caller.require("admin", "list the services")
    coordinator = session.engine.coordinator
    held = await session.queries.leased_seats() or ([coordinator.seating.own] if coordinator else [])
    services = [
        {
            "id": str(seat.id),
            "engine_id": f"seat-{seat.id}-epoch-{seat.epoch}",
            "binary": "stackroll",
            "topic": "coordinator",
            "status": "up",
            **dict.fromkeys(("host", "hostname", "created_at", "updated_at", "deleted_at")),
        }
        for seat in held
    ]
    return answer({"services": services})


@router.get("/template_versions")
async def list_versions(session: CallerSession) -> Response:
    versions = [
        {"version": _PREFIX + date, "type": "hot", "aliases": [_PREFIX + alias] if alias else []}
        for date, alias in VERSIONS.items()
    ]
    return answer({"template_versions": versions})


@router.get("/template_versions/{name}/functions")
async def list_functions(session: CallerSession, name: str, with_condition_func: bool = False) -> Response:
    if not (date := date_of(name.removeprefix(_PREFIX))):
        raise Refused(f"the template version {name!r:.80} could not be found", "not_found")
    described = describe_functions(date)
    if with_condition_func:
        described = describe_functions(date, "condition") | described
    functions = [
        {"functions": key, "description": _AS_IN_HEAT.get(key, text)} for key, text in described.items()
    ]
    return answer({"template_functions": functions})
