"""A stack's environments, merged into one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stackroll.limits import Limits
from stackroll.template.document import Document, Place, Problems
from stackroll.template.expressions import Expression
from stackroll.template.functions.registry import Compiler
from stackroll.template.loader import load
from stackroll.template.merging import Strategies
from stackroll.template.parameters import Parameter
from stackroll.template.registry import Registry
from stackroll.template.shapes import as_list, as_map, check_keys
from stackroll.template.template import Template
from stackroll_schemas.values import MASK

_VALUES = ("parameters", "parameter_defaults")
_MAPS = (*_VALUES, "parameter_merge_strategies", "resource_registry", "policies", "hosting")
_LISTS = ("encrypted_param_names", "event_sinks")


@dataclass(slots=True)
class Environment:
    template: Template
    declarations: Callable[[str], list[Parameter]]
    """The parameters of a name, in the top template and then in any other."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """For the top template only."""
    parameter_defaults: dict[str, Any] = field(default_factory=dict)
    """For every template, nested ones too."""
    places: dict[tuple[str, str], Place] = field(default_factory=dict)
    """Where a value was last set, by its section and name."""
    registry: Registry = field(default_factory=Registry)
    policies: dict[str, tuple[Expression, Place]] = field(default_factory=dict)
    hosting: dict[str, tuple[Expression, Place]] = field(default_factory=dict)
    files: list[tuple[str, str]] = field(default_factory=list)
    """What `get_file` names in those two sections, each with the environment that it is beside."""
    _as_written: dict[str, Any] = field(default_factory=lambda: {name: [] for name in _LISTS})
    _strategies: Strategies = field(default_factory=Strategies)

    def add(self, document: Document, limits: Limits, problems: Problems) -> None:
        """Merge a document over the earlier ones."""
        root, document.secret_paths = document.root, {()}
        data = as_map(load(document, limits, problems), root, "an environment", problems)
        self._find_secrets(data, document)
        check_keys(data, (*_MAPS, *_LISTS), root, "environment section", problems)
        maps = {name: as_map(data.get(name), root / name, name, problems) for name in _MAPS}
        self._strategies.enter(
            maps["parameter_merge_strategies"], root / "parameter_merge_strategies", problems
        )
        for section in _VALUES:
            for name, value in maps[section].items():
                with problems.collecting(place := (root / section).key(name)):
                    self._set(section, name, value, place)
        self.registry.add(maps["resource_registry"], root / "resource_registry", problems)
        compiler = Compiler(self.template.version, problems)
        for section, compiled in (("policies", self.policies), ("hosting", self.hosting)):
            for name, entry in maps[section].items():
                place = root / section / name
                compiled[name] = (compiler.compile(entry, place), place)
                self._as_written.setdefault(section, {})[name] = entry
        self.files += [(name, document.name) for name in compiler.files]
        for name in _LISTS:
            self._as_written[name] += as_list(data.get(name), root / name, name, problems)
        if data.get("event_sinks"):
            hint = "follow the event stream, or the exchange stackroll.events"
            problems.warn(root.key("event_sinks"), "no event is sent to event_sinks", hint)

    def override(self, parameters: dict[str, Any]) -> None:
        """The values of the request itself, which no strategy merges."""
        for name, value in parameters.items():
            self.parameters[name] = value
            self.places.pop(("parameters", name), None)

    def as_data(self, *, masked: bool = True) -> dict[str, Any]:
        values = {section: dict(getattr(self, section)) for section in _VALUES}
        for given in values.values() if masked else ():
            given |= {name: MASK for name in given if any(p.hidden for p in self.declarations(name))}
        return values | {"resource_registry": self.registry.as_data()} | self._as_written

    def _set(self, section: str, name: str, value: Any, place: Place) -> None:
        values = getattr(self, section)
        if value is not None:
            values[name] = self._strategies.combine(name, values.get(name), value, self.declarations)
            self.places[section, name] = place

    def _find_secrets(self, data: dict[str, Any], document: Document) -> None:
        """A value may be quoted only if the top template declares it openly, and no other can see it."""
        given, declared = data.get("parameters"), self.template.parameters
        plain = (*_MAPS[len(_VALUES) :], *_LISTS)
        document.secret_paths = {(name,) for name in data if name not in plain}
        if isinstance(given, dict):
            document.secret_paths -= {("parameters",)}
            document.secret_paths |= {
                ("parameters", name) for name in given if name not in declared or declared[name].hidden
            }
