"""`/metrics`: on the API's port for a token's own project, and on a port of its own for all."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stackroll.api.common import gateway_of, token_of
from stackroll.api.listening import WebServer, listen
from stackroll.monitoring.scraping import CONTENT_TYPE, ServerMetrics


async def show_metrics(request: Request) -> Response:
    """With a token, its project's metrics too. Without one, only the health of the server."""
    gateway, token = gateway_of(request), token_of(request)
    metrics: ServerMetrics = request.app.state.metrics
    if gateway.open_to_all:
        return Response(await metrics.of_everything(), media_type=CONTENT_TYPE)
    project = (await gateway.session(token, None)).caller.project if token else None
    return Response(await metrics.of_project(project), media_type=CONTENT_TYPE)


@asynccontextmanager
async def serving_metrics(
    address: tuple[str, int] | None, scrape: Callable[[], Awaitable[bytes]]
) -> AsyncIterator[None]:
    if address is None:
        yield
        return

    async def answer(request: Request) -> Response:
        return Response(await scrape(), media_type=CONTENT_TYPE)

    server = WebServer(Starlette(routes=[Route("/metrics", answer)]))
    with listen(*address) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await serving
