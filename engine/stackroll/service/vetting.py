"""Compiles a source and refuses it, with every problem at once, unless this engine can run it."""

from collections.abc import Iterator

from stackroll.converge.addresses import HOW_TO_GET_ONE, NO_ADDRESS
from stackroll.coordinator.hook_http import may_call
from stackroll.limits import Limits
from stackroll.sandbox import sandbox
from stackroll.service.decoding import too_large
from stackroll.settings import Settings
from stackroll.template.check import Findings, check
from stackroll.template.definition import Definition
from stackroll.template.document import Place
from stackroll_schemas.sources import Source
from stackroll_workers.guests.deployments import Deployment
from stackroll_workers.guests.errands import Addressed
from stackroll_workers.resource_type import Catalog


def source_size(source: Source) -> int:
    texts = [source.template, source.environment, *source.files.values()]
    parsed = {
        name
        for name in ("template", "environment", "parameters")
        if not isinstance(getattr(source, name), str)
    }
    return len(source.model_dump_json(include=parsed)) + sum(
        len(t.encode()) for t in texts if isinstance(t, str)
    )


def refuse_too_large(source: Source, limits: Limits) -> None:
    if (size := source_size(source)) > limits.max_job_bytes:
        raise too_large(size, limits)


def vet(source: Source, catalog: Catalog, settings: Settings, *, to_run: bool = True) -> Definition:
    """Without `to_run`, parameters need no values and what the engine allows does not matter."""
    refuse_too_large(source, settings.limits)
    definition = Definition(source, catalog, settings.limits, sandbox=sandbox)
    findings = check(definition, values_required=to_run)
    definition.types = findings.types
    if to_run:
        _check_permissions(definition, findings, settings)
    definition.problems.refuse_on_errors()
    return definition


def _check_permissions(definition: Definition, findings: Findings, settings: Settings) -> None:
    problems = definition.problems
    # With a broker, a worker elsewhere may have been allowed what this process has not.
    for name, place in findings.types.items() if not (settings.allow_local or settings.broker) else ():
        if getattr(definition.catalog[name], "local", False):
            problems.error(
                place / "type", f"{name} acts on the server's own machine", "start it with --allow-local"
            )
    for what, place in _for_guests(definition.catalog, findings) if not settings.public_url else ():
        problems.error(place, f"{what} needs an agent or a signal, and {NO_ADDRESS}", HOW_TO_GET_ONE)
    for declared in findings.policies:
        for name, gate in declared.policy.gates.items():
            place = declared.place / "gates" / name
            if gate.run and not settings.allow_local:
                problems.error(
                    place, f"gate {name!r} runs a command on the server", "start it with --allow-local"
                )
            if gate.url and not may_call(gate.url, settings.hook_hosts):
                hint = "start the server with --allow-hook-host HOST"
                problems.error(place, f"gate {name!r} calls a host that this server may not call", hint)
            if gate.queue and not settings.broker:
                problems.error(
                    place, f"gate {name!r} uses a queue, and there is no broker", "set STACKROLL_BROKER"
                )


def _for_guests(catalog: Catalog, findings: Findings) -> Iterator[tuple[str, Place]]:
    for name, place in findings.types.items():
        kind = catalog[name]
        if (issubclass(kind, Addressed) and kind.needs_address) or (
            issubclass(kind, Deployment) and findings.only_agents
        ):
            yield name, place / "type"
    if findings.hosting and findings.only_agents:
        yield "a component on such a server", findings.hosting
