"""An environment's `resource_registry`: other names for types, and settings for single resources."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from stackroll.errors import suggest
from stackroll.template.document import Place, Problems
from stackroll.template.files import beside
from stackroll.template.shapes import as_map, kind_of

HOOKS = ("pre-create", "pre-update", "pre-delete", "post-create", "post-update", "post-delete")
_LISTS = {"hooks": HOOKS, "restricted_actions": ("update", "replace")}

Mapped = tuple[str, Place]
"""What a type name stands for, and where that was said."""


@dataclass(slots=True)
class _Rules:
    """What is said of the resources that one pattern matches."""

    types: dict[str, Mapped] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=dict)
    inside: "dict[str, _Rules]" = field(default_factory=dict)
    wildcards: "dict[str, _Rules]" = field(default_factory=dict)
    """Those of `inside` that can match more than their own text."""

    def enter(self, pattern: str) -> "_Rules":
        rules = self.inside.setdefault(pattern, _Rules())
        if any(symbol in pattern for symbol in "*?["):
            self.wildcards[pattern] = rules
        return rules

    def matching(self, name: str) -> Iterator["_Rules"]:
        """The name's own rules come first."""
        if name in self.inside:
            yield self.inside[name]
        for pattern, rules in self.wildcards.items():
            if pattern != name and fnmatchcase(name, pattern):
                yield rules

    def as_data(self) -> dict[str, Any]:
        types: dict[str, Any] = {name: target for name, (target, _) in self.types.items()}
        return types | self.lists | {pattern: rules.as_data() for pattern, rules in self.inside.items()}


class Registry:
    def __init__(self) -> None:
        self._root = _Rules()

    @property
    def names_resources(self) -> bool:
        return bool(self._root.inside)

    def add(self, data: dict[str, Any], place: Place, problems: Problems) -> None:
        """Merge one environment's section over the earlier ones."""
        base = _base_url(data, "")
        for name, target in data.items():
            if name not in ("resources", "base_url"):
                _map_type(self._root, name, target, base, place / name, problems)
        within = place / "resources"
        for pattern, rules in as_map(data.get("resources"), within, "resources", problems).items():
            _add_rules(self._root.enter(pattern), rules, base, within / pattern, problems)

    def as_data(self) -> dict[str, Any]:
        types = {name: target for name, (target, _) in self._root.types.items()}
        return types | {"resources": {name: rules.as_data() for name, rules in self._root.inside.items()}}

    def lookup(self, name: str, path: str) -> Iterator[Mapped]:
        """The mappings of a type name for the resource at this path, the most specific first."""
        for rules in (*self._matching(path), self._root):
            if name in rules.types:
                yield rules.types[name]
            patterns = (key for key in rules.types if key.endswith("*") and name.startswith(key[:-1]))
            for pattern in sorted(patterns, key=len, reverse=True):
                target, place = rules.types[pattern]
                yield (target[:-1] + name[len(pattern) - 1 :] if target.endswith("*") else target), place

    def listed(self, setting: str, path: str) -> list[str]:
        """The `hooks` or `restricted_actions` of the resource at this path."""
        return sorted({item for rules in self._matching(path) for item in rules.lists.get(setting, ())})

    def targets(self) -> Iterator[Mapped]:
        pending = [self._root]
        while pending:
            rules = pending.pop()
            yield from rules.types.values()
            pending += rules.inside.values()

    def _matching(self, path: str) -> list[_Rules]:
        found = [self._root]
        for name in path.split("/"):
            found = [inner for rules in found for inner in rules.matching(name)]
        return found


def _base_url(data: dict[str, Any], inherited: str) -> str:
    base = data.get("base_url")
    return base.removesuffix("/") + "/" if base and isinstance(base, str) else inherited


def _map_type(rules: _Rules, name: str, target: Any, base: str, place: Place, problems: Problems) -> None:
    if target is None:
        prefix, is_pattern = name[:-1], name.endswith("*")
        removed = [key for key in rules.types if key.startswith(prefix)] if is_pattern else [name]
        for key in removed:
            rules.types.pop(key, None)
    elif isinstance(target, str):
        rules.types[name] = (target if "::" in target or not base else beside(base, target), place)
    else:
        problems.error(place, f"{name!r} must map to a type or a template file, not {kind_of(target)}")


def _add_rules(rules: _Rules, data: Any, base: str, place: Place, problems: Problems) -> None:
    entries = as_map(data, place, "an entry of 'resources'", problems)
    base = _base_url(entries, base)
    for key, value in entries.items():
        if key in _LISTS:
            names = value if isinstance(value, list) else [] if value is None else [value]
            rules.lists[key] = [name for name in names if name in _LISTS[key]]
            for name in names:
                if name not in _LISTS[key]:
                    problems.error(place / key, f"{key} has no {name!r}", suggest(name, _LISTS[key]))
        elif isinstance(value, dict):
            _add_rules(rules.enter(key), value, base, place / key, problems)
        elif key != "base_url":
            _map_type(rules, key, value, base, place / key, problems)
