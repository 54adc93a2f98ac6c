"""How a revision's source differs from that of the revision which the stack had reached before."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

from stackroll.errors import Refused
from stackroll.service.hiding import MarkedSource, marked_source
from stackroll.service.session import Session
from stackroll.service.watching.paging import page_of
from stackroll_schemas.values import MASK, Secret, Value, marks, mask, same
from stackroll_schemas.watching import Changes, SourceChange

_CHANGES, _VALUE_LENGTH = 50, 400
_ABSENT: Any = object()

Difference = tuple[tuple[str, ...], Value, Value]


async def changes(session: Session, stack: str, revision: int) -> Changes:
    ref, header = await session.find(stack)
    if revision > header.revisions:
        raise Refused(f"stack {ref.name!r} has no revision {revision}", "not_found")
    reached = header.completed
    earlier = [
        n for n in (reached[: reached.index(revision)] if revision in reached else reached) if n < revision
    ]
    base, found = earlier[-1] if earlier else revision - 1, list[Difference]()
    if base:
        sources = [await session.queries.source(ref.id, number) for number in (base, revision)]
        old, new = [_as_data(await marked_source(session.engine, source)) for source in sources]
        found = await asyncio.to_thread(lambda: list(_differences((), old, new)))
    return Changes(revision=revision, base=base or None, changes=page_of(found, _view, _CHANGES))


def _as_data(source: MarkedSource) -> dict[str, Value]:
    """Any file may be what `get_file` passes to a hidden parameter, so none is quoted."""
    files = {name: Secret(text) for name, text in source.files.items()}
    return {**source.environment, "template": source.template, "files": files}


def _differences(path: tuple[str, ...], old: Value, new: Value) -> Iterator[Difference]:
    if len(path) == 1:  # A section that is missing is as good as an empty one.
        old, new = ({} if side is _ABSENT else side for side in (old, new))
    if type(old) is dict and type(new) is dict:
        for key in old | new:
            yield from _differences((*path, str(key)), old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif not same(old, new):
        yield path, old, new


def _view(difference: Difference) -> SourceChange:
    path, old, new = difference
    # What has just been hidden, or is no longer, may be the same on the other side.
    hidden = old is not _ABSENT and new is not _ABSENT and marks([old, new])

    def shown(value: Value) -> str | None:
        if value is _ABSENT:
            return None
        text = MASK if hidden or type(value) is Secret else json.dumps(mask(value), ensure_ascii=False)
        return text if len(text) <= _VALUE_LENGTH else f"{text[:_VALUE_LENGTH]}…"

    return SourceChange(path=list(path), old=shown(old), new=shown(new))
