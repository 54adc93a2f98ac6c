"""The ASGI application."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from stackroll.api import jobs
from stackroll.api.common import HTTP_STATUS, answer, gateway_of
from stackroll.api.heat import stacks
from stackroll.errors import Refused, Unavailable
from stackroll.service.gateway import Gateway


def create_app(gateway: Gateway) -> FastAPI:
    # The interactive pages would load their scripts from other hosts.
    app = FastAPI(title="stackroll", docs_url=None, redoc_url=None)
    app.state.gateway = gateway
    app.add_api_route("/healthz", _health, summary="200 once the server can take work")
    for router in (stacks.router, jobs.router):
        app.include_router(router, prefix="/v1/{project}")
    for kind in (Refused, Unavailable, HTTPException):
        app.add_exception_handler(kind, _error)
    return app


async def _health(request: Request) -> Response:
    coordinator = gateway_of(request).engine.coordinator
    ready = coordinator is not None and coordinator.healthy
    return answer({"status": "ok" if ready else "unavailable"}, 200 if ready else 503)


async def _error(request: Request, error: Exception) -> Response:
    """In Heat's shape, which its clients need, with the diagnostics beside the message."""
    details: dict[str, Any]
    if isinstance(error, Refused):
        status = HTTP_STATUS[error.code]
        details = {"type": error.code, "message": error.reason, "diagnostics": error.diagnostics}
    elif isinstance(error, HTTPException):
        status, details = error.status_code, {"type": "http", "message": error.detail}
    else:
        status, details = (
            503,
            {"type": "unavailable", "message": "the server cannot reach its store; try again"},
        )
    return answer({"code": status, "title": HTTPStatus(status).phrase, "error": details}, status)
