"""A stack's configs and deployments, in the shape of the records that Heat's clients and agents read."""

from typing import Any

from stackroll.converge import errands, url_keys
from stackroll.converge.addresses import Addresses
from stackroll.converge.deploying import content_of
from stackroll.settings import Settings
from stackroll.store.records import timestamp
from stackroll.store.software import OfStack, Record
from stackroll_schemas.sealing import Keyring
from stackroll_schemas.values import reveal
from stackroll_workers.guests.errands import variable
from stackroll_workers.heat.configs import Config
from stackroll_workers.resource_type import Catalog


def addresses_of(settings: Settings, keyring: Keyring) -> Addresses | None:
    if not settings.public_url:
        return None
    return Addresses(settings.public_url, settings.guest_url_days * 86400, keyring.derived("guests")[0])


def config_record(found: Record | OfStack, catalog: Catalog) -> Record:
    """A stack's keeps the marks on its secrets."""
    if not isinstance(found, OfStack):
        return found
    kind = catalog[found.resource.type]
    assert issubclass(kind, Config)
    content = content_of(kind, found.stack.name, found.resource)
    return {"id": found.id, **content, "creation_time": timestamp(found.resource.created_at)}


def run_record(deployment: OfStack, addresses: Addresses | None) -> Record:
    """The config as its last run had it, with the values of the inputs."""
    run, key = deployment.resource.guest_run, url_keys.key_of(deployment.resource)
    assert run
    errand, run_id = errands.errand_of(run), errands.run_id(deployment.id, run)
    url = addresses.url(key, "signal", run_id, run.expires) if key and addresses and errand.awaited else None
    return {
        "id": run_id,
        **{name: getattr(errand, name) for name in ("name", "group", "config", "outputs", "options")},
        "inputs": [*errand.inputs, *(signal_inputs(url) if url else ())],
        "creation_time": timestamp(run.begun_at),
    }


def signal_inputs(url: str) -> list[dict[str, Any]]:
    """PUT, since the agent's HTTP library repeats that when a server dies or is unavailable, and not POST."""
    return [variable("deploy_signal_id", url), variable("deploy_signal_verb", "PUT")]


def deployment_record(found: Record | OfStack) -> Record | None:
    """None for one of a stack that has not run."""
    if not isinstance(found, OfStack):
        return found
    resource, run = found.resource, found.resource.guest_run
    if run is None:
        return None
    properties, is_last_action = reveal(resource.aimed_at), resource.action == run.action
    return {
        "id": found.id,
        "config_id": errands.run_id(found.id, run),
        "server_id": properties["server"],
        "action": run.action,
        "status": resource.status if is_last_action else "COMPLETE",
        "status_reason": resource.reason if is_last_action else "",
        "input_values": properties.get("input_values") or properties.get("inputs") or {},
        "output_values": reveal(resource.attributes),
        "creation_time": timestamp(resource.created_at),
        "updated_time": timestamp(resource.updated_at),
    }
