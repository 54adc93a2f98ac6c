"""Component instances on servers where a worker can get a shell: over SSH, or on its own machine."""

import asyncio
import itertools
import time
from abc import abstractmethod
from functools import partial
from typing import Any

from stackroll_workers.local.scripts import begun_elsewhere, unknown_outcome
from stackroll_workers.output import RunFailed, with_words
from stackroll_workers.resource_type import Context, Done, Drift, PermanentError
from stackroll_workers.software.model import (
    AGENT_ATTRIBUTES,
    ON_THE_WORKER,
    OVER_SSH,
    RUN_ATTRIBUTES,
    UNREADY,
    Instance,
    InstanceProperties,
    Readiness,
    engine_inputs,
)
from stackroll_workers.software.runs import Ending, Mode, Runs
from stackroll_workers.software.shell import Shell, Unreachable, local_shell
from stackroll_workers.software.tools import Script, program_for

_MAX_RUNS = 5
"""Of a repeatable script that is interrupted every time."""
_FORGET_SECONDS = 5


class Pushed(Instance[InstanceProperties]):
    """The server keeps the record of each run, so any later attempt collects the result."""

    async def create(self, ctx: Context, want: InstanceProperties) -> Done:
        return await self._apply(ctx, want, want.config, kept={})

    async def update(self, ctx: Context, have: InstanceProperties, want: InstanceProperties) -> Done:
        if want.update is None:
            return await self._apply(ctx, want, want.config, kept={})
        return await self._apply(ctx, want, want.update, kept=_stored_outputs(ctx, want))

    async def delete(self, ctx: Context, have: InstanceProperties) -> None:
        try:
            if have.delete:
                await self._run(ctx, have, have.delete)
        except PermanentError as error:
            # After a failed create there may be nothing to delete. But if its script ran, we must look.
            if ctx.task.physical_id or (isinstance(error, Unreachable) and ctx.task.attributes):
                raise

    async def suspend(self, ctx: Context, have: InstanceProperties) -> None:
        if have.suspend:
            await self._run(ctx, have, have.suspend)

    async def resume(self, ctx: Context, have: InstanceProperties) -> None:
        if have.resume:
            await self._run(ctx, have, have.resume)

    async def check(self, ctx: Context, have: InstanceProperties) -> None:
        if have.ready and await self._unreadiness(ctx, have, have.ready, _stored_outputs(ctx, have), tries=1):
            # Unlike a replacement, whose `delete` would undo it, this is repaired by running it again.
            raise Drift(UNREADY, found={})

    async def forget(self, ctx: Context) -> None:
        task = ctx.task
        script = "ready" if task.verb == "check" else task.verb
        if script in ("create", "update") or task.properties.get(script):
            async with asyncio.timeout(_FORGET_SECONDS):
                runs = self._runs(ctx, task.properties["connect"], time.time() + _FORGET_SECONDS)
                await runs.forget(for_good=bool(task.earlier_hosts))

    @abstractmethod
    def _way_in(self, ctx: Context, connect: str, deadline: float) -> tuple[Shell, str]:
        """A shell on the server, and the folder there for records."""

    def _runs(self, ctx: Context, connect: str, deadline: float) -> Runs:
        step = f"{ctx.key}.{ctx.task.step}"
        return Runs(*self._way_in(ctx, connect, deadline), step)

    async def _apply(self, ctx: Context, want: InstanceProperties, script: str, kept: dict[str, Any]) -> Done:
        ending = await self._run(ctx, want, script)
        outputs = dict.fromkeys(want.outputs) | kept | ending.outputs
        if want.ready and (problem := await self._unreadiness(ctx, want, want.ready, outputs)):
            raise RunFailed(problem, _run_attributes(want, ending))
        return Done(ctx.physical_id, outputs | _run_attributes(want, ending))

    async def _run(self, ctx: Context, software: InstanceProperties, script: str) -> Ending:
        """Raises PermanentError unless the script succeeds."""
        task, program = ctx.task, program_for(software, script, _engine_inputs(ctx, software))
        runs = self._runs(ctx, software.connect, task.deadline)
        elsewhere = self.local and begun_elsewhere(ctx)
        mode: Mode = "repeatable" if software.repeatable else "collect" if elsewhere else "once"
        # Every attempt goes through the same numbers, so two never run the script side by side.
        for number in range(_MAX_RUNS if software.repeatable else 1):
            # A second early, so that the reason can quote the script before the task itself is stopped.
            seconds = min(software.timeout or float("inf"), task.deadline - time.time() - 1)
            ending = await runs.run(str(number), program, mode, seconds, software.outputs)
            if not ending.unknown:
                break
        ending = ending if software.as_agent else ending.tidied()
        if ending.exit_code == 0:
            return ending
        if ending.unknown and not software.repeatable:
            raise RunFailed(unknown_outcome(ctx), _run_attributes(software, ending))
        whose = "its" if seconds == software.timeout else "the stack's"
        how = f"was interrupted {_MAX_RUNS} times" if ending.unknown else _how_it_ended(ending, whose)
        raise RunFailed(f"the {task.verb} script {how}", _run_attributes(software, ending))

    async def _unreadiness(
        self,
        ctx: Context,
        software: InstanceProperties,
        ready: Readiness,
        outputs: dict[str, Any],
        tries: int | None = None,
    ) -> str | None:
        """Give what is wrong, unless the check passes in time."""
        program = Script().program(ready.script, _engine_inputs(ctx, software) | software.inputs | outputs)
        runs, end = self._runs(ctx, software.connect, ctx.task.deadline), time.monotonic() + ready.timeout
        for number in itertools.count(1):
            name = f"ready.{ctx.task.attempt}.{number}"
            ending = await runs.run(name, program, "repeatable", end - time.monotonic())
            if ending.exit_code == 0:
                return None
            if number == 1 or not ending.timed_out:  # A last try that had no time left tells nothing.
                problem = _how_it_ended(ending)
            if number == tries or time.monotonic() + ready.interval >= end:
                break
            await asyncio.sleep(ready.interval)
        return f"it was not ready after {ready.timeout:g} s; the check {problem}"


class OverSSH(Pushed):
    """A component on a server that workers log in to."""

    name = OVER_SSH

    def __init__(self) -> None:
        from stackroll_workers.software.ssh import Connections  # It takes as long to import as a small stack.

        self._connections = Connections()

    async def forget(self, ctx: Context) -> None:
        if self._connections.reaches(ctx.task.properties["connect"]):
            await super().forget(ctx)

    async def close(self) -> None:
        await self._connections.close()

    def _way_in(self, ctx: Context, connect: str, deadline: float) -> tuple[Shell, str]:
        return partial(self._connections.shell, connect, deadline), ""


class OnTheWorker(Pushed):
    """A component on the worker's own machine."""

    name = ON_THE_WORKER
    local = True

    def _way_in(self, ctx: Context, connect: str, deadline: float) -> tuple[Shell, str]:
        return local_shell, str(ctx.folder.absolute() / "runs")


class NotAllowed(OnTheWorker):
    """Stands in where no worker could ever take the task, so that it fails at once and says why."""

    async def forget(self, ctx: Context) -> None:
        pass

    def _way_in(self, ctx: Context, connect: str, deadline: float) -> tuple[Shell, str]:
        raise Unreachable(
            "its server is the engine's own machine; start `stackroll serve` with --allow-local"
        )


def _engine_inputs(ctx: Context, software: InstanceProperties) -> dict[str, Any]:
    task = ctx.task
    return engine_inputs(task.verb.upper(), software.server, task.stack, task.stack_id, task.path)


def _stored_outputs(ctx: Context, software: InstanceProperties) -> dict[str, Any]:
    return {name: (ctx.task.attributes or {}).get(name) for name in software.outputs}


def _run_attributes(software: InstanceProperties, ending: Ending) -> dict[str, Any]:
    names = AGENT_ATTRIBUTES if software.as_agent else RUN_ATTRIBUTES
    return dict(zip(names, (ending.stdout, ending.stderr, ending.exit_code), strict=True))


def _how_it_ended(ending: Ending, whose: str = "its") -> str:
    how = f"was stopped at {whose} timeout" if ending.timed_out else f"exited with code {ending.exit_code}"
    return with_words("was interrupted" if ending.unknown else how, ending.last_words)
