"""Local::Process."""

import asyncio
import socket
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

from pydantic import Field

from stackroll_workers.durable import create_once
from stackroll_workers.local.fence import overtake, refuse_if_overtaken
from stackroll_workers.local.machine import out_of_reach, was_made_elsewhere
from stackroll_workers.local.supervised import Environment, Supervised, until
from stackroll_workers.output import RunsScripts, with_words
from stackroll_workers.resource_type import (
    Change,
    Context,
    Done,
    Drift,
    Managed,
    PermanentError,
    PropertyModel,
    Text,
)

ADDRESS = "127.0.0.1"
_UNPROBED_SECONDS = 0.1
"""How long a process without a probe must last, which catches a command that cannot start."""
_PROBES_IN_A_CHECK, _SECONDS_BETWEEN_PROBES = 3, 0.3
"""One missed probe is no reason to replace a process."""


class Readiness(PropertyModel):
    http: str | None = Field(default=None, pattern=r"^/[\x21-\x7e]*$")
    """A path that must answer 2xx or 3xx. Without it, the port need only accept a connection."""
    timeout: float = Field(default=30, gt=0)
    """Seconds."""


class ProcessProperties(PropertyModel):
    command: Text | list[Text] = Field(min_length=1)
    """A line for /bin/sh, or a program and its arguments."""
    env: Environment = {}
    """Added to the worker's environment, with PORT."""
    cwd: Text | None = None
    """The folder to run in. By default the worker's own."""
    port: int = Field(default=0, ge=0, le=65535)
    """0 allocates a free one. With a fixed port, the old process stops before the new one starts."""
    ready: Readiness | None = None
    """Without a probe, the process is ready once it runs."""
    stop_timeout: float = Field(default=10, gt=0)
    """Seconds between SIGTERM and SIGKILL."""


class Process(RunsScripts, Managed[ProcessProperties]):
    """A long-running program, which outlives the worker. A change starts a new one."""

    name = "Local::Process"
    Properties = ProcessProperties
    attributes = {
        "pid": "The process id.",
        "port": "The port, which the program finds in PORT.",
        "address": "The address and the port, as `127.0.0.1:8080`.",
        "url": "The same, as an HTTP URL.",
        "logs": "The folder with the files stdout and stderr.",
    }
    local = True

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        return Change.RECORD if changed <= {"ready", "stop_timeout"} else Change.REPLACE

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        return {f"port {port}"} if isinstance(port := properties.get("port"), int) and port else set()

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        return _endpoint(properties["port"]) if cls.holdings(properties) else {}

    async def create(self, ctx: Context, want: ProcessProperties) -> Done:
        run = _record(ctx)
        overtake(ctx)
        if run.started and not run.running:
            refuse_if_overtaken(ctx)
            run.erase()
        if not run.started:
            with _reserve(want.port) as reservation:
                free = str(reservation.getsockname()[1])
                chosen = await asyncio.to_thread(create_once, run.folder / "port", free)
            refuse_if_overtaken(ctx)
            argv = ["/bin/sh", "-c", want.command] if isinstance(want.command, str) else want.command
            await run.start(argv, {"PORT": chosen, **want.env}, want.cwd)
        port = int((run.folder / "port").read_text(encoding="ascii"))
        if problem := await _await_readiness(run, port, want.ready):
            await run.stop(want.stop_timeout)
            raise PermanentError(with_words(f"the process {problem}", run.last_words()))
        return Done(ctx.key, {"pid": run.pid, **_endpoint(port), "logs": str(run.folder)})

    async def delete(self, ctx: Context, have: ProcessProperties) -> None:
        run = _record(ctx)
        if was_made_elsewhere(ctx):
            raise out_of_reach()
        await run.stop(have.stop_timeout)
        await asyncio.to_thread(run.erase)

    async def check(self, ctx: Context, have: ProcessProperties) -> None:
        run = _record(ctx)
        if not run.started:  # It may well be running, under the worker that started it.
            raise PermanentError("this worker's machine has no record of the process")
        if not run.running:
            raise Drift.gone("the process is not running")
        for _ in range(_PROBES_IN_A_CHECK):
            if not have.ready or await _answers((ctx.task.attributes or {})["port"], have.ready):
                return
            await asyncio.sleep(_SECONDS_BETWEEN_PROBES)
        raise Drift("the process does not answer its probe")


def _record(ctx: Context) -> Supervised:
    return Supervised(ctx.folder / "processes" / ctx.physical_id)


def _endpoint(port: int) -> dict[str, Any]:
    return {"port": port, "address": f"{ADDRESS}:{port}", "url": f"http://{ADDRESS}:{port}"}


def _reserve(port: int) -> socket.socket:
    """Bind the port, so that a probe cannot mistake another program for ours."""
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        raise PermanentError(f"port {port} is not free: {error.strerror}") from None
    if not port:
        # Closing a connection from this side leaves the port in TIME_WAIT. For a minute the kernel then
        # allocates it to nobody else, while a server, which sets SO_REUSEADDR, can bind it.
        with socket.create_connection(listener.getsockname()):
            listener.accept()[0].close()
    return listener


async def _await_readiness(run: Supervised, port: int, probe: Readiness | None) -> str | None:
    """Give what went wrong, if anything."""
    await until(lambda: run.pid is not None or not run.running)
    if probe is None:
        await asyncio.sleep(_UNPROBED_SECONDS)
    else:
        try:
            async with asyncio.timeout(probe.timeout):
                while run.running and not await _answers(port, probe):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            return f"was not ready on port {port} after {probe.timeout:g} s"
    return None if run.running else f"exited with code {run.exit_code}"


async def _answers(port: int, probe: Readiness) -> bool:
    with suppress(OSError):
        async with asyncio.timeout(5):
            reader, writer = await asyncio.open_connection(ADDRESS, port)
            try:
                if probe.http is None:
                    return True
                writer.write(f"GET {probe.http} HTTP/1.0\r\nHost: {ADDRESS}:{port}\r\n\r\n".encode())
                return (await reader.read(64)).partition(b" ")[2][:1] in (b"2", b"3")
            finally:
                writer.close()
    return False
