"""Redirects a stack's bare name or id to its full address. Heat's client reads the id from there."""

from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from stackroll.api.common import CallerSession
from stackroll.api.heat.addresses import Urls
from stackroll.errors import Refused
from stackroll.service.levels import find_level

router = APIRouter(include_in_schema=False)

_METHODS = ["GET", "PUT", "PATCH", "POST", "DELETE"]
_PARTS = {
    *("", "abandon", "actions", "environment", "events", "export"),
    *("files", "outputs", "preview", "resources", "template"),
}


@router.api_route("/stacks/{identity}", methods=_METHODS)
@router.api_route("/stacks/{identity}/{rest:path}", methods=_METHODS)
async def redirect(session: CallerSession, urls: Urls, request: Request, identity: str) -> Response:
    rest = request.path_params.get("rest", "")
    if "snapshots" in rest.split("/")[:2]:
        raise Refused("stackroll has no snapshots", "not_found")
    if rest.partition("/")[0] not in _PARTS:
        raise Refused(f"a stack has no route {request.method} {rest!r:.200}", "not_found")
    level = await find_level(session, identity)
    path, query = f"/{quote(rest)}" if rest else "", f"?{request.url.query}" if request.url.query else ""
    return Response(status_code=302, headers={"Location": urls.stack(level.name, level.id) + path + query})
