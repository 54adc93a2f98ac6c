"""Writes a template with its placement decided."""

from typing import Any

import yaml

from stackroll.limits import Limits
from stackroll.template.document import Document, Problems
from stackroll.template.loader import load
from stackroll_schemas.plans import Plan
from stackroll_schemas.sources import Source


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)


def placed_template(source: Source, plan: Plan, limits: Limits) -> str:
    """The top template, with a `placements` section for its placement policies."""
    template = dict(load(Document(source.template_name, source.template), limits, Problems()))
    policies = template.pop("policies", None) or {}
    if kept := {n: p for n, p in policies.items() if not (isinstance(p, dict) and p.get("type") == "placement")}:
        template["policies"] = kept
    if plan.placement:
        template["placements"] = {path: placed.host for path, placed in plan.placement.items()}
    return to_yaml(template)
