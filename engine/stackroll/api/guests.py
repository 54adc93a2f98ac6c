"""The signed URLs. They need no token, and their last part is a secret that must not be logged."""

from fastapi import APIRouter, Request, Response

from stackroll.api.common import answer, gateway_of, read_object
from stackroll.service.guests import Guests
from stackroll_schemas.values import reveal

router = APIRouter(prefix="/guests", tags=["guests"])

# No Last-Modified: it counts whole seconds, so the agent would miss the second of two quick changes.
_HEADERS = {"Cache-Control": "no-store"}


@router.head("/metadata/{token}", include_in_schema=False)
async def look_at_metadata() -> Response:
    """The agent asks this before each poll, and reads nothing but the headers."""
    return Response(headers=_HEADERS, media_type="application/json")


@router.get("/metadata/{token}", summary="A server's metadata, with the deployments for its agent")
async def poll(request: Request, token: str) -> Response:
    guests = Guests(gateway_of(request).engine)
    _, server = await guests.admit("metadata", token)
    return answer(reveal(await guests.metadata(server)), headers=_HEADERS)


@router.put("/signal/{token}", summary="Report how a run ended")
@router.post("/signal/{token}", summary="Signal a run, a wait condition's handle or a scaling policy")
async def signal(request: Request, token: str) -> Response:
    guests = Guests(gateway_of(request).engine)
    admitted = await guests.admit("signal", token)
    await guests.signal(*admitted, await read_object(request, is_signal=True))
    return answer(None)
