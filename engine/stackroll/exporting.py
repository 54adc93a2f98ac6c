"""Writes a template with its placement decided."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from stackroll.errors import Refused
from stackroll.settings import Settings
from stackroll.template.document import Document, Problems
from stackroll.template.loader import load
from stackroll_schemas.plans import Plan
from stackroll_schemas.sources import Source


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)


def export_placed(source: Source, plan: Plan, path: Path, protected: Iterable[str]) -> None:
    """Write the top template, with a `placements` section in place of its placement policies."""
    if path.exists() and any(path.samefile(original) for original in protected):
        raise Refused(f"{path} is one of the files that the plan was made from; export to another")
    limits = Settings.from_environment().limits
    template = dict(load(Document(source.template_name, source.template), limits, Problems()))
    policies = template.pop("policies", None) or {}
    if kept := {
        n: p for n, p in policies.items() if not (isinstance(p, dict) and p.get("type") == "placement")
    }:
        template["policies"] = kept
    if plan.placement:
        template["placements"] = {path: placed.host for path, placed in plan.placement.items()}
    try:
        path.write_text(to_yaml(template), encoding="utf-8")
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None
