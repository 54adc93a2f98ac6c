"""The long-running commands: `serve` and `worker`."""

from typing import TYPE_CHECKING

import click

from stackroll.cli.running import asynchronous, collect_regularly, json_option

if TYPE_CHECKING:
    import asyncio

allow_local_option = click.option(
    "--allow-local", is_flag=True, help="Let templates run commands on this machine."
)
lend_option = click.option(
    "--lend-credentials",
    "lend_to",
    multiple=True,
    metavar="PROJECT",
    help="Let this project's stacks use this process's own OpenStack credentials. It may be a glob.",
)


def _address(context: click.Context, option: click.Parameter, given: str | None) -> tuple[str, int] | None:
    if given is None:
        return None
    host, _, port = given.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("write it as HOST:PORT")
    return host.strip("[]"), int(port)


def _hosts(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    if any("/" in host or "," in host for host in given):
        raise click.BadParameter("write it as HOST or HOST:PORT, not as a URL, and repeat it for each host")
    return given


metrics_option = click.option(
    "--metrics-listen",
    "metrics_at",
    metavar="HOST:PORT",
    callback=_address,
    help="Serve every project's /metrics there, to anyone who can reach it.",
)


def _stop_signal() -> "asyncio.Event":
    import asyncio
    import signal

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@click.command(epilog="Example: stackroll serve --allow-hook-host 'hooks.example.org'")
@click.option("--listen", default="127.0.0.1:8004", show_default=True, metavar="HOST:PORT", callback=_address)
@click.option("--no-auth", is_flag=True, help="Make every caller an admin. Only on loopback.")
@click.option("--no-workers", is_flag=True, help="Leave the tasks to `stackroll worker` processes.")
@allow_local_option
@click.option(
    "--allow-hook-host",
    "hook_hosts",
    multiple=True,
    metavar="HOST",
    callback=_hosts,
    help="A host that webhooks may call.",
)
@click.option(
    "--public-url", metavar="URL", help="Where guests reach the server. [default: where it listens]"
)
@lend_option
@click.option("--keystone", is_flag=True, help="Take Keystone's tokens too, and act as their users.")
@click.option(
    "--keystone-admin-project",
    "admin_projects",
    multiple=True,
    metavar="ID",
    help="A Keystone project whose admins are stackroll's.",
)
@click.option("--tls", nargs=2, metavar="CERTIFICATE KEY", help="Serve HTTPS, with these PEM files.")
@metrics_option
@json_option
@asynchronous("info", describes=True)
async def serve(
    listen: tuple[str, int],
    no_auth: bool,
    no_workers: bool,
    allow_local: bool,
    hook_hosts: tuple[str, ...],
    public_url: str | None,
    lend_to: tuple[str, ...],
    keystone: bool,
    admin_projects: tuple[str, ...],
    tls: tuple[str, str] | None,
    metrics_at: tuple[str, int] | None,
    as_json: bool,
) -> None:
    """Run the HTTP API and a coordinator, and take jobs from the broker if there is one."""
    from stackroll.api import server
    from stackroll.servers import once_reachable
    from stackroll.settings import Settings

    settings = Settings.from_environment(
        public_url=public_url,
        allow_local=allow_local,
        hook_hosts=hook_hosts,
        lend_to=lend_to,
        keystone=keystone,
        keystone_admin_projects=admin_projects,
    )
    stop = _stop_signal()
    collect_regularly()
    await once_reachable(
        lambda: server.serve(
            settings, *listen, stop, auth=not no_auth, workers=not no_workers, tls=tls, metrics_at=metrics_at
        ),
        stop,
    )


@click.command(epilog="Example: stackroll worker --types 'Local::*' --allow-local")
@click.option(
    "--types", "patterns", multiple=True, default=["*"], metavar="GLOB", help="The resource types to work on."
)
@click.option("--concurrency", type=click.IntRange(min=1), help="Tasks at a time. [default: 128]")
@allow_local_option
@metrics_option
@lend_option
@json_option
@asynchronous("info")
async def worker(
    patterns: tuple[str, ...],
    concurrency: int | None,
    allow_local: bool,
    metrics_at: tuple[str, int] | None,
    lend_to: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run tasks from the broker. It needs no database."""
    from stackroll.api.working import work
    from stackroll.servers import once_reachable
    from stackroll.settings import Settings

    settings = Settings.from_environment(allow_local=allow_local, concurrency=concurrency, lend_to=lend_to)
    stop = _stop_signal()
    collect_regularly()
    await once_reachable(lambda: work(settings, patterns, stop, metrics_at), stop)


COMMANDS = (serve, worker)
