"""Reads a template from disk, with every file that it or its environments name."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from stackroll.errors import Refused
from stackroll.limits import Limits
from stackroll.sandbox import sandbox
from stackroll.template.definition import TEMPLATE_ENDINGS, Definition, names_a_template
from stackroll.template.files import Files
from stackroll_schemas.sources import Source
from stackroll_workers.catalog import load_catalog


class _Folder(Mapping[str, str]):
    """Reads each file as the compiler asks for it, and so learns which ones to submit."""

    def __init__(self, root: Path, limits: Limits) -> None:
        self.root, self.texts, self._limits = root, dict[str, str](), limits

    def __contains__(self, name: object) -> bool:
        if name not in self.texts and isinstance(name, str):
            path = self.root / (
                unquote(name.removeprefix("file://")) if name.startswith("file:///") else name
            )
            if os.path.isfile(path):  # noqa: PTH113  Unlike Path.is_file, it takes any name.
                self.texts[name] = read_text(path, self._limits)
        return name in self.texts

    def __getitem__(self, name: str) -> str:
        return self.texts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)


def read_text(path: Path, limits: Limits) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.max_job_bytes + 1)
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise Refused(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > limits.max_job_bytes:
        raise Refused(f"{path} is larger than the limit max_job_bytes ({limits.max_job_bytes})", "too_large")
    return text


def gather(
    template: str | Path,
    environments: Sequence[str | Path] | Path = (),
    parameters: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
) -> Source:
    """Files are named relative to the template, so the result does not depend on the current folder."""
    if "\n" in str(template):
        raise Refused("give the template's path; its text goes in an ApplyJob or a PlanJob")
    if isinstance(environments, str | Path):
        environments = [environments]
    path, limits = Path(template), limits or Limits()
    folder = _Folder(path.parent, limits)
    source = Source(
        template=read_text(path, limits), template_name=path.name, parameters=dict(parameters or {})
    )
    for environment in map(Path, environments):
        source.environment_files.append(name := Path(os.path.relpath(environment, path.parent)).as_posix())
        folder.texts[name] = read_text(environment, limits)
    if _may_name_files(source):
        _read_what_is_named(source, folder, limits)
    source.files = folder.texts
    return source


def _read_what_is_named(source: Source, folder: _Folder, limits: Limits) -> None:
    define = partial(Definition, source, load_catalog(), limits, folder, sandbox=sandbox)
    with suppress(Refused):
        return define().touch_files()
    # That refusal may quote a value which a nested template hides, so it is made again with those at hand.
    source.files = _templates_mentioned(folder, {source.template_name: str(source.template)} | folder.texts)
    return define().touch_files()


def _templates_mentioned(folder: _Folder, texts: dict[str, str]) -> dict[str, str]:
    """With those that they mention in turn. It goes by words, since the texts may not parse."""
    files, pending = Files(folder), list(texts)
    for origin in pending:
        words = re.findall(r"""[^\s"',\[\]{}]+""", texts[origin])
        for before, word in pairwise(["", *words]):
            with suppress(Refused):
                if (
                    (names_a_template(word) or before.startswith("get_file"))
                    and (key := files.locate(word, origin))
                    and key not in texts
                ):
                    texts[key] = folder[key]
                    pending.append(key)
    return folder.texts


def _may_name_files(source: Source) -> bool:
    """Compiling a large template twice is worth avoiding."""
    words, text = ("get_file", *TEMPLATE_ENDINGS), str(source.template).lower()
    return bool(source.environment_files) or any(word in text for word in words)
