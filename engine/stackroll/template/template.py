"""One template file, compiled."""

import re
from dataclasses import dataclass, field
from typing import Any

from stackroll.errors import suggest
from stackroll.limits import Limits
from stackroll.template import versions
from stackroll.template.document import Document, Place, Problems, TemplateError
from stackroll.template.expressions import NULL, Expression
from stackroll.template.functions.conditions import Condition
from stackroll.template.functions.registry import Compiler
from stackroll.template.loader import load
from stackroll.template.parameters import Parameter, compile_parameter
from stackroll.template.shapes import as_map, kind_of

_RESOURCE_NAME = re.compile(r"[^/\x00-\x1f\x7f-\x9f]{1,255}")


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
    conditions: dict[str, Condition] = field(default_factory=dict)
    resources: dict[str, ResourceDefinition] = field(default_factory=dict)
    outputs: dict[str, Output] = field(default_factory=dict)
    policies: dict[str, Expression] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    """What `get_file` names."""


def compile_template(document: Document, limits: Limits, problems: Problems) -> Template:
    """Raises only if nothing can be made of the file. Lesser problems go to `problems`."""
    data, root = load(document, limits, problems), document.root
    if not isinstance(data, dict):
        raise TemplateError(f"a template must be a map, not {kind_of(data)}", root)
    version = versions.parse_version(data.get("heat_template_version"), root / "heat_template_version")
    compiler = Compiler(version, problems)
    _check_keys(data, versions.SECTIONS, root, "section", compiler)

    def section(name: str) -> list[tuple[str, Any, Place]]:
        place = root / name
        return [
            (key, item, place / key) for key, item in as_map(data.get(name), place, name, problems).items()
        ]

    return Template(
        document,
        data,
        version,
        description=str(data.get("description") or ""),
        parameters={
            n: compile_parameter(n, item, at, version, problems) for n, item, at in section("parameters")
        },
        conditions={name: Condition(item, at, compiler) for name, item, at in section("conditions")},
        resources={name: _resource(name, item, at, compiler) for name, item, at in section("resources")},
        outputs={name: _output(name, item, at, compiler) for name, item, at in section("outputs")},
        policies={name: compiler.compile(item, at) for name, item, at in section("policies")},
        files=compiler.files,
    )


def _resource(name: str, data: Any, place: Place, compiler: Compiler) -> ResourceDefinition:
    problems = compiler.problems
    if not _RESOURCE_NAME.fullmatch(name):
        rule = "needs 1 to 255 characters, with no '/' and no control character"
        problems.error(place, f"the resource name {name!r:.80} {rule}")
    data = as_map(data, place, f"resource {name!r}", problems)
    _check_keys(data, versions.RESOURCE_KEYS, place, "resource key", compiler)
    kind = data.get("type")
    if not isinstance(kind, str):
        problems.error(place / "type", f"resource {name!r} needs a type, as plain text")
        kind = "OS::Heat::None"
    resource = ResourceDefinition(name, kind, place)
    for key in ("properties", "metadata", "update_policy", "deletion_policy", "external_id"):
        if key in data:
            setattr(resource, key, compiler.compile(data[key], place / key))
    if needed := data.get("depends_on"):
        names = needed if isinstance(needed, list) else [needed]
        if all(type(item) in (str, int) for item in names):
            resource.depends_on = tuple(map(str, names))
        else:
            problems.error(place / "depends_on", f"depends_on of {name!r} must be a name or a list of names")
    resource.condition = _condition(data, place, compiler)
    return resource


def _output(name: str, data: Any, place: Place, compiler: Compiler) -> Output:
    data = as_map(data, place, f"output {name!r}", compiler.problems)
    _check_keys(data, versions.OUTPUT_KEYS, place, "output key", compiler)
    if "value" not in data:
        compiler.problems.error(place, f"output {name!r} has no 'value'")
    value = compiler.compile(data.get("value"), place / "value")
    return Output(value, place, data.get("description"), _condition(data, place, compiler))


def _condition(data: dict[str, Any], place: Place, compiler: Compiler) -> Condition | None:
    given = data.get("condition")
    return None if given is None else Condition(given, place / "condition", compiler)


def _check_keys(
    data: dict[str, Any], known: dict[str, str], place: Place, what: str, compiler: Compiler
) -> None:
    for key in data:
        if key not in known:
            compiler.problems.error(place.key(key), f"unknown {what} {key!r}", suggest(key, known))
        elif known[key] > compiler.version:
            message = f"the {what} {key!r} needs heat_template_version {known[key]} or later"
            compiler.problems.error(place.key(key), message)
