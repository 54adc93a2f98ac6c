"""One template file, compiled."""

import re
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from stackroll.errors import suggest
from stackroll.limits import Limits
from stackroll.template import versions
from stackroll.template.confined import Confined
from stackroll.template.document import Document, Place, Problems, TemplateError
from stackroll.template.expressions import NULL, Expression, MapOf
from stackroll.template.functions.conditions import Condition, define_condition
from stackroll.template.functions.registry import Compiler
from stackroll.template.hidden import hidden_defaults, passed_literals
from stackroll.template.loader import load
from stackroll.template.parameters import Parameter, check_parameter_groups, compile_parameter
from stackroll.template.shapes import as_list, as_map, check_versioned_keys, kind_of

COMPONENT = "Stackroll::Component"
"""The type of a component. No template can name it."""

_RESOURCE_NAME = re.compile(r"[^/\x00-\x1f\x7f-\x9f]{1,255}")
_ENVIRONMENT = {"parameter_defaults", "resource_registry", "policies", "hosting"}
_CLOUDFORMATION = {"AWSTemplateFormatVersion", "HeatTemplateFormatVersion"}


@dataclass(slots=True)
class ResourceDefinition:
    name: str
    type: str
    place: Place
    properties: Expression = NULL
    metadata: Expression = NULL
    update_policy: Expression = NULL
    deletion_policy: Expression = NULL
    external_id: Expression = NULL
    depends_on: tuple[str, ...] = ()
    condition: Condition | None = None

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return self.properties, self.metadata, self.update_policy, self.deletion_policy, self.external_id


@dataclass(frozen=True, slots=True)
class Output:
    value: Expression
    place: Place
    description: str | None
    condition: Condition | None


@dataclass(slots=True, eq=False)
class Template:
    document: Document
    data: dict[str, Any]
    version: str
    description: str = ""
    parameters: dict[str, Parameter] = field(default_factory=dict)
    parameter_groups: list[dict[str, Any]] = field(default_factory=list)
    conditions: dict[str, Condition] = field(default_factory=dict)
    resources: dict[str, ResourceDefinition] = field(default_factory=dict)
    """With the components."""
    components: Set[str] = frozenset()
    hosting: dict[str, Expression] = field(default_factory=dict)
    outputs: dict[str, Output] = field(default_factory=dict)
    policies: dict[str, Expression] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)
    """The section `placements`: a host for a server's path."""
    files: list[str] = field(default_factory=list)
    """What `get_file` names."""


def compile_template(document: Document, limits: Limits, problems: Problems, confined: Confined) -> Template:
    """Raises only if nothing can be made of the file. Lesser problems go to `problems`."""
    data, root = load(document, limits, problems), document.root
    if not isinstance(data, dict):
        problem = (
            "the template is empty" if data is None else f"a template must be a map, not {kind_of(data)}"
        )
        raise TemplateError(problem, root, f"begin it with 'heat_template_version: {versions.STACKROLL}'")
    document.secret_paths = set(hidden_defaults(data))
    if document.may_hold_secrets:
        document.secret_paths.update(path for path, _ in passed_literals(data, document.hidden_in_nested))
    if "heat_template_version" not in data and data.keys() & _CLOUDFORMATION:
        raise TemplateError("this template is in CloudFormation's format", root, "only HOT is supported")
    if "heat_template_version" not in data and "resources" not in data and data.keys() & _ENVIRONMENT:
        raise TemplateError(
            "this is an environment, not a template", root, "give it with -e, beside a template"
        )
    version = versions.parse_version(data.get("heat_template_version"), root / "heat_template_version")
    check_versioned_keys(data, versions.SECTIONS, version, root, "section", problems)
    resources = as_map(data.get("resources"), root / "resources", "resources", problems)
    compiler = Compiler(version, problems, resources=resources)

    def section(name: str) -> list[tuple[str, Any, Place]]:
        place = root / name
        return [
            (key, item, place / key) for key, item in as_map(data.get(name), place, name, problems).items()
        ]

    parameters = {
        name: compile_parameter(name, item, at, version, problems, confined)
        for name, item, at in section("parameters")
    }
    groups = as_list(data.get("parameter_groups"), root / "parameter_groups", "parameter_groups", problems)
    check_parameter_groups(groups, parameters, root / "parameter_groups", problems)
    conditions = {name: define_condition(item, at, compiler) for name, item, at in section("conditions")}
    compiled = {name: _resource(name, item, at, compiler) for name, item, at in section("resources")}
    for name, item, at in section("components"):
        if name in resources:
            problems.error(at, f"{name!r} is the name of both a resource and a component")
        else:
            compiled[name] = _component(name, item, at, compiler)
    return Template(
        document,
        data,
        version,
        description=str(data.get("description") or ""),
        parameters=parameters,
        parameter_groups=groups,
        conditions=conditions,
        resources=compiled,
        components=compiled.keys() - resources.keys(),
        hosting={name: compiler.compile(item, at) for name, item, at in section("hosting")},
        outputs={name: _output(name, item, at, compiler) for name, item, at in section("outputs")},
        policies={name: compiler.compile(item, at) for name, item, at in section("policies")},
        pins={path: str(host) for path, host, _ in section("placements")},
        files=compiler.files,
    )


def _resource(name: str, data: Any, place: Place, compiler: Compiler) -> ResourceDefinition:
    problems = compiler.problems
    _check_name(name, "resource", place, problems)
    if not isinstance(data, dict):
        problems.error(place, f"resource {name!r} must be a map with a 'type', not {kind_of(data)}")
        return ResourceDefinition(name, "OS::Heat::None", place)
    check_versioned_keys(data, versions.RESOURCE_KEYS, compiler.version, place, "resource key", problems)
    kind = data.get("type")
    if not isinstance(kind, str):
        problems.error(place / "type", f"resource {name!r} needs a type, as plain text")
        kind = "OS::Heat::None"
    resource = ResourceDefinition(name, kind, place, condition=_condition(data, place, compiler))
    if resource.condition:
        compiler = compiler.for_branch()
    for key in ("properties", "metadata", "update_policy", "deletion_policy", "external_id"):
        if key in data:
            setattr(resource, key, compiler.compile(data[key], place / key))
    resource.depends_on = _depends_on(name, data, place, problems)
    return resource


def _component(name: str, data: Any, place: Place, compiler: Compiler) -> ResourceDefinition:
    """Its keys are its properties, but for those that any resource may have."""
    problems = compiler.problems
    _check_name(name, "component", place, problems)
    data = as_map(data, place, f"component {name!r}", problems)
    condition = _condition(data, place, compiler)
    compiler = compiler.for_branch() if condition else compiler
    keys = (key for key in data if key not in ("condition", "depends_on", "description"))
    properties = MapOf({key: compiler.compile(data[key], place / key) for key in keys})
    needed = _depends_on(name, data, place, problems)
    return ResourceDefinition(name, COMPONENT, place, properties, depends_on=needed, condition=condition)


def _check_name(name: str, noun: str, place: Place, problems: Problems) -> None:
    if not _RESOURCE_NAME.fullmatch(name):
        rule = "needs 1 to 255 characters, with no '/' and no control character"
        problems.error(place, f"the {noun} name {name!r:.80} {rule}")


def _depends_on(name: str, data: dict[str, Any], place: Place, problems: Problems) -> tuple[str, ...]:
    if not (needed := data.get("depends_on")):
        return ()
    names = needed if isinstance(needed, list) else [needed]
    if all(type(item) in (str, int) for item in names):
        return tuple(map(str, names))
    problems.error(place / "depends_on", f"depends_on of {name!r} must be a name or a list of names")
    return ()


def _output(name: str, data: Any, place: Place, compiler: Compiler) -> Output:
    if not isinstance(data, dict) or "value" not in data:
        compiler.problems.error(place, f"output {name!r} has no 'value'", "write {value: ...}")
        return Output(NULL, place, None, None)
    for key in data:  # Heat accepts any key here.
        if (since := versions.OUTPUT_KEYS.get(key)) is None or since > compiler.version:
            hint = f"it needs heat_template_version {since}" if since else suggest(key, versions.OUTPUT_KEYS)
            compiler.problems.warn(place.key(key), f"the output key {key!r} is ignored", hint)
    condition, description = _condition(data, place, compiler), data.get("description")
    value = (compiler.for_branch() if condition else compiler).compile(data["value"], place / "value")
    return Output(value, place, None if description is None else str(description), condition)


def _condition(data: dict[str, Any], place: Place, compiler: Compiler) -> Condition | None:
    given = data.get("condition") if compiler.version >= versions.SECTIONS["conditions"] else None
    return None if given is None else Condition(given, place / "condition", compiler)
