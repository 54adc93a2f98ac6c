"""Runs the API, the coordinator and the job consumer until it is told to stop."""

import asyncio
import ipaddress
import ssl
from dataclasses import replace

import structlog

from stackroll.api.app import create_app
from stackroll.api.listening import WebServer, listen
from stackroll.api.loopback import LoopbackOnly
from stackroll.api.metrics import serving_metrics
from stackroll.errors import Refused
from stackroll.monitoring.meter import Meter
from stackroll.monitoring.scraping import ServerMetrics
from stackroll.service.amqp_intake import taking_amqp_jobs
from stackroll.service.engine import running_engine
from stackroll.service.gateway import Gateway
from stackroll.service.keystone_callers import keystone_of
from stackroll.service.patrolling import check_regularly
from stackroll.service.upkeep import prune_regularly
from stackroll.settings import Settings

log = structlog.get_logger()


async def serve(
    settings: Settings,
    host: str,
    port: int,
    stop: asyncio.Event,
    *,
    auth: bool,
    workers: bool,
    tls: tuple[str, str] | None = None,
    metrics_at: tuple[str, int] | None = None,
) -> None:
    if not workers and not settings.broker:
        raise Refused("--no-workers needs STACKROLL_BROKER, or no worker could reach this server")
    if settings.keystone and not auth:
        raise Refused("--no-auth reads no token, so it cannot go with --keystone")
    if settings.keystone_admin_projects and not settings.keystone:
        raise Refused("--keystone-admin-project needs --keystone")
    certificate, key = tls or (None, None)
    if tls:
        _check_certificate(*tls)
    meter = Meter()
    with listen(host, port, open_to_all=not auth) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http{'s' if tls else ''}://{f'[{host}]' if ':' in host else host}:{port}"
        if not (settings.public_url or ipaddress.ip_address(address).is_unspecified):
            settings = replace(settings, public_url=url)
        async with running_engine(settings, workers=workers, listeners=[meter]) as engine:
            if auth and not settings.keystone and not await engine.store.tokens.all():
                log.warning("no token exists yet; make one with: stackroll token create --role admin")
            gateway = Gateway(engine, open_to_all=not auth, keystone=await keystone_of(engine))
            app = create_app(gateway, metrics := ServerMetrics(engine, meter))
            server = WebServer(app if auth else LoopbackOnly(app), certificate, key)
            async with (
                serving_metrics(metrics_at, metrics.of_everything),
                taking_amqp_jobs(gateway),
                asyncio.TaskGroup() as tasks,
            ):
                tasks.create_task(server.serve([listener]))
                chores = [tasks.create_task(chore(engine)) for chore in (prune_regularly, check_regularly)]
                log.info("serving", url=url, dashboard=f"{url}/ui/")
                await stop.wait()
                gateway.stopping.set()
                for chore in chores:
                    chore.cancel()
                server.should_exit = True


def _check_certificate(certificate: str, key: str) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise Refused(f"cannot use {certificate} with the key {key}: {error.strerror}") from None
