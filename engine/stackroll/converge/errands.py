"""Actions that a server's agent carries out: offering it a run, and taking its answer."""

from dataclasses import asdict, replace
from typing import Any

from stackroll.converge import url_keys
from stackroll.converge.addresses import HOW_TO_GET_ONE, NO_ADDRESS, sign
from stackroll.converge.reading import nested_stack_name
from stackroll.converge.stack import Stack
from stackroll.converge.state import GuestRun, Resource, Wait
from stackroll_schemas.base import Action
from stackroll_schemas.values import Secret, map_leaves, mask, redact, reveal
from stackroll_workers.guests.deployments import REACH
from stackroll_workers.guests.errands import Errand, Outcome, RunByAgent
from stackroll_workers.guests.without_agent import as_instance, as_signal, require_runnable
from stackroll_workers.software.model import POLLING, engine_inputs, instance_type

LAST_CALL_SECONDS = 120
"""For a server that may be dead to fetch a check or a delete script. An idle agent polls every 30 s."""


def run_id(resource_id: str, run: GuestRun) -> str:
    """An agent runs each id once."""
    return f"{resource_id}-{run.number}"


def errand_of(run: GuestRun) -> Errand:
    return Errand(**reveal(run.errand))


def _reach_of(resource: Resource) -> str:
    reach: str = reveal(resource.aimed_at).get(REACH, POLLING)
    return reach


def begin(
    stack: Stack, resource: Resource, kind: type[RunByAgent], server: Resource | None
) -> Wait | Outcome | None:
    """None if it is for a worker. `server` is None unless it is one of this stack."""
    assert resource.task
    verb, properties = resource.task.verb, reveal(resource.aimed_at)
    untouched = Outcome(resource.attributes or {})
    if server:
        resource.remember(own_server=server.id)
    if not kind.runs_on(verb, properties):
        return untouched
    try:
        errand = kind.errand(verb, properties, _engine_inputs(stack, resource), untouched.attributes)
        if _reach_of(resource) != POLLING:
            require_runnable(_as_instance(resource, errand))
    except ValueError as error:
        return untouched if verb == "delete" else Outcome({}, str(error))
    if _reach_of(resource) != POLLING:
        _record(stack, resource, errand, offered=False)
        return None
    if verb == "delete" and _has_nobody_to_ask(resource, server):
        return untouched
    if stack.addresses is None:
        return Outcome({}, f"{NO_ADDRESS}; {HOW_TO_GET_ONE}")
    if server and not url_keys.key_of(server):
        return Outcome({}, f"{server.path!r} was given no URL to poll when it was created; replace it")
    url_keys.give_key(stack, resource)
    _record(stack, resource, errand, offered=True)
    name = repr(server.path) if server else f"the server {mask(resource.aimed_at['server'])!r:.80}"
    patience = 0 if verb == "delete" and _is_written_off(resource, server) else errand.patience
    until = None if patience is None else stack.now + LAST_CALL_SECONDS + patience
    return Wait(f"the agent of {name}", until) if errand.awaited else untouched


def take_signal(stack: Stack, resource: Resource, kind: type[RunByAgent], signal: dict[str, Any]) -> Outcome:
    run, task, key = resource.guest_run, resource.task, url_keys.key_of(resource)
    assert run
    assert task
    assert key
    resource.guest_run = replace(run, answered=True, offered=kind.stays_on_offer)
    if task.verb == "delete" and not resource.established:
        return Outcome({})  # It cleans up after a failed creation, and may well find nothing.
    signature = [sign(key, "signal", run_id(stack.key(resource), run), run.expires)]
    masked = map_leaves(signal, lambda leaf: redact(leaf, signature) if type(leaf) is str else leaf)
    return _outcome(resource, kind, masked)


def _outcome(resource: Resource, kind: type[RunByAgent], signal: dict[str, Any]) -> Outcome:
    assert resource.task
    assert resource.guest_run
    errand, earlier = errand_of(resource.guest_run), resource.attributes or {}
    return kind.outcome(resource.task.verb, errand, signal, earlier)


def for_worker(resource: Resource) -> tuple[str, dict[str, Any]]:
    """The type and the properties of a component instance that does what an agent would."""
    assert resource.guest_run
    return instance_type(_reach_of(resource)), _as_instance(resource, errand_of(resource.guest_run))


def _as_instance(resource: Resource, errand: Errand) -> dict[str, Any]:
    assert resource.task
    return as_instance(resource.task.verb, errand, reveal(resource.aimed_at["server"]), _reach_of(resource))


def from_worker(resource: Resource, kind: Any, attributes: dict[str, Any]) -> Outcome:
    return _outcome(resource, kind, as_signal(attributes))


def call_off(resource: Resource) -> None:
    """An agent that has not fetched the run yet never will."""
    if resource.guest_run:
        resource.guest_run = replace(resource.guest_run, offered=False)


def _record(stack: Stack, resource: Resource, errand: Errand, *, offered: bool) -> None:
    last = resource.guest_run
    named = errand if errand.name else replace(errand, name=nested_stack_name(stack.name, resource.path))
    resource.guest_run = GuestRun(
        number=last.number + 1 if last else 1,
        action=_action_of(resource),
        errand=Secret(asdict(named)),
        begun_at=stack.now,
        expires=stack.addresses.expiry(stack.now) if stack.addresses else 0,
        offered=offered,
    )
    stack.touch(resource)


def _action_of(resource: Resource) -> Action:
    """A scheduled check is not shown as the resource's action."""
    return "CHECK" if resource.task and resource.task.scheduled else resource.action


def _has_nobody_to_ask(resource: Resource, server: Resource | None) -> bool:
    """A delete must not wait for an agent that has never answered, or whose server is known to be gone."""
    if not (resource.established or (resource.guest_run and resource.guest_run.answered)):
        return True
    if server is None:  # It went early, since its replacement needed something that it held.
        return bool(resource.remembered("own_server"))
    return not resource.host and server.broken and server.action == "CHECK"


def _is_written_off(instance: Resource, server: Resource | None) -> bool:
    return bool(instance.host and ((server and server.broken) or instance.remembered("forced")))


def _engine_inputs(stack: Stack, resource: Resource) -> dict[str, Any]:
    """An instance is told what a worker would tell it. A deployment, as in Heat, names its own template."""
    owner = stack.root if resource.host else stack.resources[resource.parent]
    return engine_inputs(
        _action_of(resource),
        reveal(resource.aimed_at["server"]),
        nested_stack_name(stack.name, owner.path),
        owner.physical_id,
        resource.path if resource.host else resource.name,
    )
