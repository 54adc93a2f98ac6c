"""A stack's stored source: reading it back, and amending it as Heat's PATCH does."""

import asyncio
from collections.abc import Collection
from typing import Any

from stackroll.sandbox import sandbox
from stackroll.service.engine import Engine
from stackroll.service.vetting import refuse_too_large
from stackroll.template.definition import Definition
from stackroll.template.shapes import section
from stackroll_schemas.sources import Source
from stackroll_schemas.values import map_leaves


def define(engine: Engine, source: Source) -> Definition:
    """Reads the top template and the environments, and checks no more than that."""
    refuse_too_large(source, engine.settings.limits)
    definition = Definition(source, engine.catalog, engine.settings.limits, sandbox=sandbox)
    definition.problems.refuse_on_errors()
    return definition


def flatten(definition: Definition) -> Source:
    """The same source with one environment, which also holds the parameters. Nothing in it is masked."""
    source, environment = definition.source, definition.environment.as_data(masked=False)
    # A file was named relative to the environment that mapped it.
    targets = definition.environment.registry.targets()
    keys = {name: definition.files.locate(name, place.document.name) for name, place in targets}
    registry = map_leaves(environment["resource_registry"], lambda target: keys.get(target) or target)
    return Source(
        template=definition.template.data,
        template_name=source.template_name,
        files={name: text for name, text in source.files.items() if name not in source.environment_files},
        environment=environment | {"resource_registry": registry},
    )


async def amend(engine: Engine, old: Source, changes: Source, cleared: Collection[str]) -> Source:
    """`old`, with whatever `changes` gives laid over it. An empty template keeps the old one."""
    return await asyncio.to_thread(_amend, engine, old, changes, cleared)


def _amend(engine: Engine, old: Source, changes: Source, cleared: Collection[str]) -> Source:
    kept = flatten(define(engine, old))
    whole = {"files": kept.files | changes.files}
    template = {} if changes.template else {"template": old.template, "template_name": old.template_name}
    definition = define(engine, changes.model_copy(update=whole | template))
    new = flatten(definition)
    parameters = {
        name: value
        for name, value in section(kept.environment, "parameters").items()
        if name in definition.template.parameters and name not in cleared
    }
    environment = {
        "parameters": parameters | section(new.environment, "parameters"),
        "resource_registry": overlay(*(section(s.environment, "resource_registry") for s in (kept, new))),
    }
    for name in ("parameter_defaults", "policies"):
        if merged := section(kept.environment, name) | section(new.environment, name):
            environment[name] = merged
    return new.model_copy(update={"template": definition.source.template, "environment": environment})


def overlay(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: overlay(under.get(key), item) for key, item in over.items()}
