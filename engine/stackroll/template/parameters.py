"""A template's parameters: how they are declared, and how given values become typed ones."""

from dataclasses import dataclass, field
from typing import Any

from stackroll.errors import suggest
from stackroll.template.confined import Confined
from stackroll.template.constraints import AllowedPattern, Constraint, Custom, compile_constraint
from stackroll.template.document import Place, Problems, TemplateError
from stackroll.template.parameter_types import CONVERTERS, EMPTY, FALSE
from stackroll.template.shapes import as_list, as_map, check_versioned_keys, kind_of
from stackroll.template.versions import PARAMETER_KEYS
from stackroll_schemas.values import HAS_UNKNOWN, MASK, UNKNOWN, Secret, Value, derive, marks, mask, reveal

PSEUDO_PARAMETERS = ("OS::stack_id", "OS::stack_name", "OS::project_id")


@dataclass(slots=True)
class Parameter:
    name: str
    type: str
    place: Place
    default: Any = None
    """UNKNOWN once it has been reported as wrong."""
    hidden: bool = False
    immutable: bool = False
    description: str = ""
    label: str | None = None
    tags: list[Any] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)

    def accept(self, given: Value, confined: Confined) -> Value:
        """The typed value. Null, which only a parent template can give, is the type's empty value."""
        found = marks(given)
        as_it_is = self.type == "json" and isinstance(given, dict | list) and not self.hidden
        if found & HAS_UNKNOWN:
            return given if as_it_is else UNKNOWN
        plain, secret = reveal(given) if found else given, bool(found) or self.hidden
        value = EMPTY[self.type] if plain is None else self._convert(plain, secret)
        if self.constraints:
            self._constrain(value, self.constraints, secret, confined)
        if as_it_is:
            return given  # Its parts stay secret one by one.
        return derive(value, given) if found else Secret(value) if self.hidden else value

    def check_default(self, confined: Confined) -> None:
        """Also a default that is overridden must keep the constraints, but it may be a mere stand-in."""
        if own := [constraint for constraint in self.constraints if not isinstance(constraint, Custom)]:
            self._constrain(self._convert(self.default, self.hidden), own, self.hidden, confined)

    def describe(self, value: Value = None, default: Value = None) -> dict[str, Any]:
        """As Heat's validate call does. `default` is that of an environment."""
        entry: dict[str, Any] = {
            "Type": self.type.title().replace("_", ""),
            "Description": self.description,
            "NoEcho": "true" if self.hidden else "false",
            "Label": self.label or self.name,
        }
        for key, shown in (
            ("Default", self.default if default is None else default),
            ("Value", value or None),
        ):
            if shown is not None and shown is not UNKNOWN:
                entry[key] = MASK if self.hidden else mask(shown)
        if self.tags:
            entry["Tags"] = self.tags
        for constraint in self.constraints:
            entry |= constraint.summary
        if said := [constraint.description for constraint in self.constraints if constraint.description]:
            entry["ConstraintDescription"] = " ".join(said)
        return entry

    def _convert(self, value: Any, secret: bool) -> Any:
        try:
            return CONVERTERS[self.type](value)
        except ValueError:
            shown = kind_of(value) if secret else f"{value!r:.80}"
            raise TemplateError(
                f"parameter {self.name!r} must be of type {self.type}; it is {shown}"
            ) from None

    def _constrain(self, value: Any, constraints: list[Constraint], secret: bool, confined: Confined) -> None:
        try:
            broken = [constraint for constraint in constraints if not constraint.admits(value, confined)]
        except TemplateError as error:
            raise TemplateError(f"parameter {self.name!r}: {error.message}") from None
        if broken:
            said = "".join(f" ({constraint.description})" for constraint in broken if constraint.description)
            rules = " and ".join(constraint.rule for constraint in broken)
            shown = "" if secret else f"; it is {value!r:.80}"
            raise TemplateError(f"parameter {self.name!r} must {rules}{said}{shown}")


def may_be_hidden(data: Any) -> bool:
    """A declaration that is wrong may have been meant to hide its default."""
    return (
        not isinstance(data, dict) or _is_set(data.get("hidden")) or not data.keys() <= PARAMETER_KEYS.keys()
    )


def compile_parameter(
    name: str, data: Any, place: Place, version: str, problems: Problems, confined: Confined
) -> Parameter:
    hidden, is_map = may_be_hidden(data), isinstance(data, dict | None)
    data = as_map(data, place, f"parameter {name!r}", problems)
    check_versioned_keys(data, PARAMETER_KEYS, version, place, "parameter key", problems)
    kind = data.get("type")
    if not isinstance(kind, str) or kind not in CONVERTERS:
        problem = "no type" if kind is None else f"the unknown type {kind!r}"
        if is_map:
            problems.error(place / "type", f"parameter {name!r} has {problem}", suggest(kind, CONVERTERS))
        return Parameter(name, "string", place, UNKNOWN, hidden)
    parameter = Parameter(
        name,
        kind,
        place,
        data.get("default"),
        hidden=hidden,
        immutable=_is_set(data.get("immutable")),
        description=str(data.get("description") or ""),
        label=data.get("label"),
        tags=as_list(data.get("tags"), place / "tags", "tags", problems),
    )
    within = place / "constraints"
    for index, entry in enumerate(as_list(data.get("constraints"), within, "constraints", problems)):
        with problems.collecting(within / index):
            constraint = compile_constraint(entry, kind, version, within / index)
            if isinstance(constraint, AllowedPattern):
                constraint.admits("", confined)  # Raises if it is no regular expression.
            parameter.constraints.append(constraint)
            if len(entry.keys() - {"description"}) > 1:
                hint = "start each with its own '-'"
                problems.warn(within / index, "only one constraint of an entry counts", hint)
    return parameter


def check_default(parameter: Parameter, problems: Problems, confined: Confined) -> None:
    place = parameter.place / "default"
    if parameter.type == "string" and isinstance(parameter.default, bool):
        message = (
            f"YAML reads the default of {parameter.name!r} as a boolean, which becomes 'True' or 'False'"
        )
        problems.warn(place, message, "put it in quotes")
    try:
        parameter.check_default(confined)
    except TemplateError as error:
        problems.error(place, f"the default of {error.message}")
        parameter.default = UNKNOWN


def check_parameter_groups(
    groups: list[Any], parameters: dict[str, Parameter], place: Place, problems: Problems
) -> None:
    grouped: set[str] = set()
    for index, group in enumerate(groups):
        names, within = group.get("parameters") if isinstance(group, dict) else None, place / index
        if not isinstance(names, list):
            problems.error(within, "a parameter group must be a map with a list of 'parameters'")
            continue
        for position, name in enumerate(map(str, names)):
            at = within / "parameters" / position
            if name not in parameters and name not in PSEUDO_PARAMETERS:
                problems.error(
                    at, f"the group lists the unknown parameter {name!r}", suggest(name, parameters)
                )
            elif name in grouped:
                problems.error(at, f"parameter {name!r} is already in a group", "list it once")
            grouped.add(name)


def _is_set(flag: Any) -> bool:
    return bool(flag) and str(flag).lower() not in FALSE
