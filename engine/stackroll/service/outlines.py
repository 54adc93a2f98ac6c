"""The little that showing a stack needs from its template, kept so that polling parses nothing twice."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from stackroll.aside import LARGE_SOURCE_BYTES, aside_if
from stackroll.service.levels import Level
from stackroll.service.session import Session
from stackroll.service.vetting import source_size
from stackroll.template.loader import parse
from stackroll.template.shapes import section

_REMEMBERED = 64


@dataclass(frozen=True, slots=True)
class Outline:
    description: str = ""
    parameter_types: dict[str, Any] = field(default_factory=dict)
    output_descriptions: dict[str, Any] = field(default_factory=dict)
    resource_types: dict[str, Any] = field(default_factory=dict)
    """Of the resources that have no condition."""

    @classmethod
    def of(cls, template: Any) -> "Outline":
        def column(name: str, key: str) -> dict[str, Any]:
            rows = section(template, name).items()
            return {row: item.get(key) for row, item in rows if isinstance(item, dict)}

        conditions = column("resources", "condition")
        return cls(
            str(template.get("description") or ""),
            column("parameters", "type"),
            column("outputs", "description"),
            {name: kind for name, kind in column("resources", "type").items() if conditions[name] is None},
        )


# A revision never changes, so nothing here goes stale.
_recent: OrderedDict[tuple[str, int, str], Outline] = OrderedDict()


async def outline_of(session: Session, level: Level) -> Outline:
    if level.container and level.container.kind != "template":
        return Outline()
    key = (level.root.id, level.revision, level.container.type if level.container else "")
    outline = _recent.pop(key, None) or await _read(session, level)
    _recent[key] = outline
    if len(_recent) > _REMEMBERED:
        _recent.popitem(last=False)
    return outline


async def _read(session: Session, level: Level) -> Outline:
    source = await session.queries.source(level.root.id, level.revision)
    content = source.files.get(level.container.type, {}) if level.container else source.template
    limits = session.engine.settings.limits
    return await aside_if(
        source_size(source) > LARGE_SOURCE_BYTES, lambda: Outline.of(parse(content, limits))
    )
