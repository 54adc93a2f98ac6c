"""The ASGI application."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from stackroll.api import guests, heat, native
from stackroll.api.common import HTTP_STATUS, answer, failure, gateway_of
from stackroll.api.dashboard import Dashboard
from stackroll.api.metrics import show_metrics
from stackroll.errors import Refused, Unavailable
from stackroll.monitoring.scraping import ServerMetrics
from stackroll.service.cloud_errors import CloudUnavailable
from stackroll.service.gateway import Gateway


def create_app(gateway: Gateway, metrics: ServerMetrics | None = None) -> FastAPI:
    # The interactive pages would load their scripts from other hosts.
    app = FastAPI(title="stackroll", docs_url=None, redoc_url=None)
    app.state.gateway = gateway
    app.add_api_route("/healthz", _health, summary="200 once the server can take work")
    app.include_router(guests.router)
    if metrics:
        app.state.metrics = metrics
        app.add_api_route("/metrics", show_metrics, summary="Prometheus metrics", response_class=Response)
    for router in (*native.ROUTERS, *heat.ROUTERS):
        app.include_router(router, prefix="/v1/{project}")
    # Relative, so that it holds behind a proxy's prefix.
    app.add_api_route("/", lambda: RedirectResponse("ui/"), include_in_schema=False)
    app.mount("/ui", Dashboard())
    for kind in (Refused, Unavailable, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _error)
    return app


async def _health(request: Request) -> Response:
    coordinator = gateway_of(request).engine.coordinator
    ready = coordinator is not None and coordinator.healthy
    return answer({"status": "ok" if ready else "unavailable"}, 200 if ready else 503)


async def _error(request: Request, error: Exception) -> Response:
    details: dict[str, Any]
    headers = None
    if isinstance(error, Refused):
        status = HTTP_STATUS[error.code]
        details = {"type": error.code, "message": error.reason, "diagnostics": error.diagnostics}
    elif isinstance(error, RequestValidationError):
        problems = (f"the {' parameter '.join(map(str, e['loc'][:2]))}: {e['msg']}" for e in error.errors())
        status, details = 400, {"type": "invalid", "message": "\n".join(problems)}
    elif isinstance(error, HTTPException):
        status, details = error.status_code, {"type": "http", "message": error.detail}
        headers = dict(error.headers or {})
    elif isinstance(error, Unavailable):
        status = 503
        what = "the cloud" if isinstance(error, CloudUnavailable) else "its store"
        details = {"type": "unavailable", "message": f"the server cannot reach {what}; try again"}
    else:  # It is raised again after this answer, and so logged. Its text could hold a secret.
        status, details = 500, {"type": "bug", "message": "this is a bug in stackroll; see the server's log"}
    return failure(status, details, headers)
