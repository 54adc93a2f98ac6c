"""Local::Command."""

import asyncio
import time
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from stackroll_workers.durable import create_once, sync_folder
from stackroll_workers.local.fence import overtake, refuse_if_overtaken
from stackroll_workers.local.scripts import begun_elsewhere, unknown_outcome
from stackroll_workers.local.supervised import Environment, Supervised
from stackroll_workers.output import RunsScripts, with_words
from stackroll_workers.resource_type import (
    Change,
    Context,
    Done,
    Managed,
    PermanentError,
    PropertyModel,
    Text,
)

MAX_STDOUT_BYTES = 256 * 1024
_ONLY_FOR_LATER = {"delete", "repeatable", "stateful"}


class CommandProperties(PropertyModel):
    create: Text
    """A script for /bin/sh."""
    update: Text | None = None
    """Runs on a change. Without it, a change replaces the resource: `create`, then the old `delete`."""
    delete: Text | None = None
    """Runs on deletion. After a failed `create` it runs too, and may then fail without harm."""
    env: Environment = {}
    """Added to the worker's environment, with STACKROLL_ID, which a replacement changes."""
    cwd: Text | None = None
    """The folder to run in. By default, and for a relative path, the worker's own when `create` ran."""
    repeatable: bool = False
    """Whether a script may run again when nobody can tell how far it got."""
    stateful: bool = False
    """Whether `delete` loses data. A rollback then holds and does not run it."""


class Command(RunsScripts, Managed[CommandProperties]):
    """Shell scripts that make, change and remove something.

    A script goes on if its worker dies, and the next attempt on that machine collects its result.
    If the folder of `create` is gone, `update` runs in the worker's own, and `delete` in a scratch folder.
    """

    name = "Local::Command"
    Properties = CommandProperties
    attributes = {
        "stdout": "What the last script printed, without its final newlines. "
        "Past 256 KiB, only the end, after `[N bytes left out]`."
    }
    local = True
    retried_in_place = True

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        if changed and changed <= _ONLY_FOR_LATER:
            return Change.RECORD
        return Change.UPDATE if new.get("update") else Change.REPLACE

    @classmethod
    def is_stateful(cls, properties: Mapping[str, Any]) -> bool:
        return bool(properties.get("stateful"))

    async def create(self, ctx: Context, want: CommandProperties) -> Done:
        return _result(ctx, await _run(ctx, want.create, want))

    async def update(self, ctx: Context, have: CommandProperties, want: CommandProperties) -> Done:
        return _result(ctx, await _run(ctx, want.update or "", want))

    async def delete(self, ctx: Context, have: CommandProperties) -> None:
        try:
            if have.delete:
                await _run(ctx, have.delete, have)
        except PermanentError:
            if ctx.task.physical_id:  # After a failed create, there may be nothing to delete.
                raise
        _origin(ctx).unlink(missing_ok=True)

    async def forget(self, ctx: Context) -> None:
        await asyncio.to_thread(_record(ctx).erase)


def _record(ctx: Context) -> Supervised:
    return Supervised(ctx.folder / "commands" / f"{ctx.key}.{ctx.task.step}")


def _origin(ctx: Context) -> Path:
    """Names the folder in which the first script ran."""
    return ctx.folder / "origins" / ctx.key


def _working_folder(ctx: Context, run: Supervised, cwd: str | None) -> str:
    """A command may be typed anywhere, and `rm -r data` must not meet the data of another folder."""
    if cwd and Path(cwd).is_absolute():
        return cwd
    origin = Path(create_once(_origin(ctx), str(Path.cwd())))
    if not origin.is_dir():  # The project has moved, or was a checkout for one run.
        if ctx.task.verb == "delete":
            return str(run.folder)
        _origin(ctx).unlink()
        return _working_folder(ctx, run, cwd)
    return str(origin / (cwd or ""))


async def _run(ctx: Context, script: str, properties: CommandProperties) -> Supervised:
    run, verb = _record(ctx), ctx.task.verb
    try:
        overtake(ctx)
        # An earlier attempt may start the script at any moment, so the order of these questions matters.
        begun_here = run.started or _written_before_boot(run)
        await run.wait()
        if run.exit_code is None:
            if (begun_here or begun_elsewhere(ctx)) and not properties.repeatable:
                raise PermanentError(unknown_outcome(ctx))
            cwd = await asyncio.to_thread(_working_folder, ctx, run, properties.cwd)
            await asyncio.to_thread(_prepare, ctx, run, script, afresh=begun_here)
            env = {**properties.env, "STACKROLL_ID": ctx.key}
            await run.start(["/bin/sh", str(run.folder / "script")], env, cwd)
            await run.wait()
    except asyncio.CancelledError:
        if time.time() >= ctx.task.deadline:  # Otherwise the next attempt will collect the result.
            await run.stop(grace=2)
        raise
    if run.exit_code != 0:
        ending = "was killed" if run.exit_code is None else f"exited with code {run.exit_code}"
        raise PermanentError(with_words(f"the {verb} script {ending}", run.last_words()))
    return run


def _written_before_boot(run: Supervised) -> bool:
    """The script is written durably before it starts, so it also tells of a start before a power cut."""
    script = run.folder / "script"
    return script.exists() and script.stat().st_mtime < time.time() - time.monotonic()


def _prepare(ctx: Context, run: Supervised, script: str, *, afresh: bool) -> None:
    refuse_if_overtaken(ctx)
    if afresh:
        run.erase()
    create_once(run.folder / "script", script)
    sync_folder(run.folder.parent)
    refuse_if_overtaken(ctx)


def _result(ctx: Context, run: Supervised) -> Done:
    stdout = run.output("stdout", MAX_STDOUT_BYTES)
    return Done(ctx.physical_id, {"stdout": stdout.rstrip("\n")})
