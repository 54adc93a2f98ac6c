"""Local::File."""

import asyncio
import hashlib
import itertools
import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import structlog
from pydantic import Field, field_validator

from stackroll_workers.durable import replacing, sync_folder
from stackroll_workers.local.fence import overtake, refuse_if_overtaken
from stackroll_workers.local.machine import out_of_reach, was_made_elsewhere
from stackroll_workers.resource_type import (
    Context,
    Done,
    Drift,
    ForcesReplacement,
    Managed,
    PermanentError,
    PropertyModel,
    Text,
)

log = structlog.get_logger()

_MAX_SHOWN_BYTES = 16 << 10


class FileProperties(PropertyModel):
    path: Annotated[Text, ForcesReplacement] = Field(min_length=1)
    """A relative path starts at the folder in which the worker runs when the file is created."""
    content: Text = ""
    """Written as UTF-8."""
    mode: str | None = None
    """Octal digits, in quotes. By default "0644", or "0600" if the file holds a secret."""

    @field_validator("mode", mode="before")
    @classmethod
    def _octal(cls, mode: object) -> object:
        if mode is None:
            return None
        if isinstance(mode, int):
            # YAML reads 0644 as 420 and 644 as 644. Only a number that has one sensible reading is taken.
            readings = [text for text in (str(mode), f"{mode:o}") if _is_usual_mode(text)]
            if len(readings) != 1:
                raise ValueError(f'the number {mode} is ambiguous: write the mode in quotes, as "0644"')
            mode = readings[0]
        if not isinstance(mode, str) or not re.fullmatch("(0o?)?[0-7]{3,4}", mode):
            raise ValueError('expected octal digits, as "0644"')
        return f"{int(mode, 8):04o}"


def _is_usual_mode(text: str) -> bool:
    """The owner can read, and the group and others have no right that the one before them lacks."""
    if not re.fullmatch("[4-7][04-7]{2}", text):
        return False
    owner, group, others = map(int, text)
    return owner | group == owner and group | others == group


class File(Managed[FileProperties]):
    """A file with the given content. Readers see the old content or the new, never a part.

    If the path holds other content, which this stack did not write, that is kept as `PATH.before-stackroll`.
    """

    name = "Local::File"
    Properties = FileProperties
    attributes = {"path": "The absolute path.", "sha256": "The digest of the content."}
    digests = {"sha256": "content"}
    local = True
    retried_in_place = True

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        path, content = properties.get("path"), properties.get("content")
        known = {"sha256": _digest(content)} if isinstance(content, str) else {}
        return known | ({"path": str(Path(path))} if isinstance(path, str) and path.startswith("/") else {})

    async def create(self, ctx: Context, want: FileProperties) -> Done:
        path = _path(ctx, want)
        await asyncio.to_thread(_write, ctx, path, want.content.encode(), _mode(ctx, want))
        return Done(str(path), {"path": str(path), "sha256": _digest(want.content)})

    async def update(self, ctx: Context, have: FileProperties, want: FileProperties) -> Done:
        await _require_here(ctx, have, want)
        return await self.create(ctx, want)

    async def delete(self, ctx: Context, have: FileProperties) -> None:
        if ctx.task.physical_id:
            await _require_here(ctx, have)
            await asyncio.to_thread(_remove, ctx, Path(ctx.task.physical_id))
        elif await asyncio.to_thread(_was_written, ctx, path := _path(ctx, have), have.content.encode()):
            await asyncio.to_thread(_remove, ctx, path)

    async def check(self, ctx: Context, have: FileProperties) -> None:
        await _require_here(ctx, have)
        await asyncio.to_thread(_compare, Path(ctx.physical_id), have.content.encode(), _mode(ctx, have))


async def _require_here(ctx: Context, *versions: FileProperties) -> None:
    """Another home may share the file system. If not, a file at that path here is somebody else's."""
    if was_made_elsewhere(ctx):
        with suppress(OSError):
            found = await asyncio.to_thread(Path(ctx.physical_id).read_bytes)
            if any(found == version.content.encode() for version in versions):
                return
        raise out_of_reach()


def _path(ctx: Context, properties: FileProperties) -> Path:
    return Path(ctx.task.physical_id or properties.path).expanduser().absolute()


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


def _mode(ctx: Context, properties: FileProperties) -> int:
    return int(properties.mode or ("600" if ctx.task.secrets else "644"), 8)


def _write(ctx: Context, path: Path, content: bytes, mode: int) -> None:
    overtake(ctx)
    target = path.resolve()  # Write through a link, not over it.
    if target.exists() and not target.is_file():
        raise PermanentError(f"{path} exists and is not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    if not ctx.task.physical_id and not (claim := _claim(ctx, target)).exists():
        _set_aside(target, content)
        claim.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        claim.write_text(ctx.key)
    with replacing(target, content, mode, f".stackroll-{ctx.key}"):
        refuse_if_overtaken(ctx)


def _claim(ctx: Context, target: Path) -> Path:
    """Exists while the stack has the path, so that a replacement or a renamed resource sets nothing aside."""
    return ctx.folder / "files" / _digest(f"{ctx.task.stack_id} {target}")


def _set_aside(target: Path, content: bytes) -> None:
    """The plan said "create", so nobody has agreed to lose what is there."""
    if not target.exists() or (target.stat().st_size == len(content) and target.read_bytes() == content):
        return
    for number in itertools.count():
        copy = target.with_name(f"{target.name}.before-stackroll{f'.{number}' if number else ''}")
        with suppress(FileExistsError):
            copy.hardlink_to(target)
        if copy.exists() and copy.samefile(target):
            break
    sync_folder(target.parent)
    log.warning("the path held another file, which is kept beside it with the suffix .before-stackroll")


def _was_written(ctx: Context, path: Path, content: bytes) -> bool:
    """By this resource's create, which then failed or was never heard from."""
    try:
        return _claim(ctx, path.resolve()).read_text() == ctx.key and path.read_bytes() == content
    except OSError:
        return False


def _remove(ctx: Context, path: Path) -> None:
    overtake(ctx)
    refuse_if_overtaken(ctx)
    claim = _claim(ctx, path.resolve())
    path.unlink(missing_ok=True)
    claim.unlink(missing_ok=True)


def _compare(path: Path, content: bytes, mode: int) -> None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise Drift.gone(f"{path} is missing") from None
    if not stat.S_ISREG(status.st_mode):
        raise Drift(f"{path} is not a regular file")
    found, reasons = {}, []
    if status.st_size != len(content) or path.read_bytes() != content:
        found["content"] = _shown_content(path, status)
        reasons.append("other content")
    if (actual := stat.S_IMODE(status.st_mode)) != mode:
        found["mode"] = f"{actual:04o}"
        reasons.append(f"mode {actual:04o}, not {mode:04o}")
    if found:
        raise Drift(f"{path} has {' and '.join(reasons)}", found=found)


def _shown_content(path: Path, status: os.stat_result) -> str:
    """What not everyone on this machine may read is not for everyone in the project either."""
    if status.st_mode & stat.S_IROTH and status.st_size <= _MAX_SHOWN_BYTES:
        with suppress(UnicodeDecodeError):
            return path.read_bytes().decode()
    return f"({status.st_size} bytes, not shown)"
