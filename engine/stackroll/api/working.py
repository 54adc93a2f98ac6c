"""Runs a worker, with its metrics, until it is told to stop."""

import asyncio
from collections.abc import Collection
from contextlib import AsyncExitStack

import structlog

from stackroll.service.engine import worker_on_broker
from stackroll.settings import Settings

log = structlog.get_logger()


async def work(
    settings: Settings, patterns: Collection[str], stop: asyncio.Event, metrics_at: tuple[str, int] | None
) -> None:
    async with AsyncExitStack() as stack:
        worker = await stack.enter_async_context(worker_on_broker(settings, patterns))
        if metrics_at:  # Otherwise a worker has no need of a web server's imports.
            from stackroll.api.metrics import serving_metrics
            from stackroll.monitoring.scraping import WorkerMetrics

            await stack.enter_async_context(serving_metrics(metrics_at, WorkerMetrics(worker).of_everything))
        if not settings.key:
            log.warning(f"STACKROLL_KEY is not set, so {settings.key_file} must hold the servers' key")
        log.info("working", worker=worker.id)
        await stop.wait()
