"""A stack's environments, merged into one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from stackroll.limits import Limits
from stackroll.template.document import Document, Place, Problems
from stackroll.template.expressions import Expression
from stackroll.template.functions.registry import Compiler
from stackroll.template.loader import load
from stackroll.template.registry import Registry
from stackroll.template.shapes import as_map, check_keys
from stackroll.template.template import Template

_SECTIONS = ("parameters", "parameter_defaults", "resource_registry", "policies")


@dataclass(slots=True)
class Environment:
    parameters: dict[str, Any] = field(default_factory=dict)
    """For the top template only."""
    parameter_defaults: dict[str, Any] = field(default_factory=dict)
    """For every template, nested ones too."""
    places: dict[str, Place] = field(default_factory=dict)
    """Where each of `parameters` was set."""
    registry: Registry = field(default_factory=Registry)
    policies: dict[str, tuple[Expression, Place]] = field(default_factory=dict)


def merge_environments(
    documents: Iterable[Document], template: Template, limits: Limits, problems: Problems
) -> Environment:
    """Later documents win."""
    merged = Environment()
    for document in documents:
        with problems.collecting():
            data = as_map(load(document, limits, problems), document.root, "an environment", problems)
            _merge(merged, data, document.root, template, problems)
    return merged


def _merge(
    merged: Environment, data: dict[str, Any], root: Place, template: Template, problems: Problems
) -> None:
    check_keys(data, _SECTIONS, root, "environment section", problems)
    sections = {name: as_map(data.get(name), root / name, name, problems) for name in _SECTIONS}
    merged.parameters |= sections["parameters"]
    merged.places |= {name: (root / "parameters").key(name) for name in sections["parameters"]}
    merged.parameter_defaults |= sections["parameter_defaults"]
    merged.registry.add(sections["resource_registry"], root / "resource_registry", problems)
    compiler = Compiler(template.version, problems)
    for name, policy in sections["policies"].items():
        place = root / "policies" / name
        merged.policies[name] = (compiler.compile(policy, place), place)
