"""What every route needs: its caller, its body, and a way to answer."""

import re
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from stackroll.converge.waits import signal_too_large
from stackroll.errors import Refused
from stackroll.service.decoding import decode_object, max_body_bytes, too_large
from stackroll.service.gateway import Gateway
from stackroll.service.session import Session
from stackroll_schemas.base import PROJECT_PATTERN, PROJECT_RULE
from stackroll_schemas.jobs import RefusalCode

HTTP_STATUS: dict[RefusalCode, int] = {
    "invalid": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "needs_consent": 409,
    "expired": 410,
    "too_large": 413,
}


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def project_of(request: Request) -> str:
    project: str = request.path_params["project"]
    if not re.fullmatch(PROJECT_PATTERN, project):
        raise Refused(PROJECT_RULE, "not_found")
    return project


def token_of(request: Request) -> str | None:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else request.headers.get("x-auth-token")


async def _session(request: Request, project: str) -> Session:
    """`project` is named so that the OpenAPI document declares it."""
    return await gateway_of(request).session(token_of(request), project_of(request))


CallerSession = Annotated[Session, Depends(_session)]


async def read_object(request: Request, *, is_signal: bool = False) -> dict[str, Any]:
    """The JSON body, which is read no further than the limit. No body, or null, is an empty object."""
    limits, body = gateway_of(request).engine.settings.limits, bytearray()

    def check(size: int) -> None:
        if is_signal and size > limits.max_attribute_bytes:
            raise signal_too_large(limits.max_attribute_bytes)
        if size > max_body_bytes(limits):
            raise too_large(size, limits)

    check(int(request.headers.get("content-length") or 0))
    try:
        async for chunk in request.stream():
            body += chunk
            check(len(body))
    except ClientDisconnect:
        raise Refused("the connection closed before the body had arrived") from None
    return decode_object(bytes(body), limits) if body and body != b"null" else {}


def answer(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(content), status, headers, media_type="application/json")


def failure(status: int, details: dict[str, Any], headers: dict[str, str] | None = None) -> Response:
    """In Heat's shape, which its clients need."""
    known = HTTPStatus(status)
    body = {"code": status, "title": known.phrase, "explanation": known.description, "error": details}
    return answer(body, status, headers)
