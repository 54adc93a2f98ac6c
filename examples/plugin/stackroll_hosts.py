"""Example::HostsEntry, a resource type in a package of its own."""

import asyncio
import fcntl
import os
import shutil
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from stackroll_workers.resource_type import Context, Done, Drift, ForcesReplacement, Managed, PropertyModel


class EntryProperties(PropertyModel):
    file: Annotated[str, ForcesReplacement] = Field(pattern="^/")
    """The absolute path of a hosts file, which must exist."""
    address: Annotated[str, AfterValidator(lambda text: str(ip_address(text.partition("%")[0])))]
    """An IPv4 or IPv6 address."""
    name: str = Field(pattern=r"^[A-Za-z0-9.-]+$")
    """The name that stands for it."""


class HostsEntry(Managed[EntryProperties]):
    """One line of a hosts file. The other lines are left as they are."""

    name = "Example::HostsEntry"
    Properties = EntryProperties
    attributes = {"line": "The address and the name."}
    local = True

    async def create(self, ctx: Context, want: EntryProperties) -> Done:
        # Appending would add a line with every retry. The key marks ours, so a retry replaces it.
        line = f"{want.address} {want.name}"
        await asyncio.to_thread(_rewrite, Path(want.file), _mark(ctx), line)
        return Done(ctx.key, {"line": line})

    async def update(self, ctx: Context, have: EntryProperties, want: EntryProperties) -> Done:
        return await self.create(ctx, want)

    async def delete(self, ctx: Context, have: EntryProperties) -> None:
        if Path(have.file).exists():
            await asyncio.to_thread(_rewrite, Path(have.file), _mark(ctx), None)

    async def check(self, ctx: Context, have: EntryProperties) -> None:
        lines = (await asyncio.to_thread(Path(have.file).read_text)).splitlines()
        ours = [line.removesuffix(_mark(ctx)).split() for line in lines if line.endswith(_mark(ctx))]
        if not ours:
            raise Drift.gone()
        if ours != [[have.address, have.name]]:
            raise Drift("its line has been edited")


def _mark(ctx: Context) -> str:
    return f"  # stackroll {ctx.key}"


def _rewrite(path: Path, mark: str, line: str | None) -> None:
    """Tasks run side by side, hence the lock. They can be killed at any moment, hence the rename."""
    path = path.resolve()
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kept = [other for other in path.read_text().splitlines() if not other.endswith(mark)]
        with (draft := path.with_name(f".{path.name}.new")).open("w") as file:
            file.writelines(f"{each}\n" for each in ([*kept, line + mark] if line else kept))
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(path, draft)
        draft.replace(path)
