"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, content: bytes, mode: int, scratch_name: str) -> Iterator[None]:
    """The block runs once the content is on disk, and may still call the replacement off by raising.

    A fixed `scratch_name` lets a retry clear away what an interrupted write left behind.
    """
    scratch = path.with_name(scratch_name)
    scratch.unlink(missing_ok=True)
    try:
        with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fchmod(stream.fileno(), mode)
            os.fsync(stream.fileno())
        yield
        scratch.replace(path)
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def replace_file(path: Path, content: bytes, mode: int, scratch_name: str) -> None:
    with replacing(path, content, mode, scratch_name):
        pass


def create_once(path: Path, content: str) -> str:
    """Give the content of a private file, making it first if no process has."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        candidate = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
        replace_file(candidate, content.encode(), 0o600, f"{candidate.name}.part")
        try:
            path.hardlink_to(candidate)  # Unlike a rename, this loses to an earlier process.
            sync_folder(path.parent)
        except FileExistsError:
            pass
        finally:
            candidate.unlink()
    return path.read_text(encoding="utf-8").strip()


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
