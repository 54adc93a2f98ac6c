"""Undoes what a lost run has done, once it has reported after all."""

from stackroll.converge.ledger import Ledger
from stackroll.converge.stack import Stack
from stackroll.converge.state import DEFAULT_TIMEOUT, ROOT, LostRun, Resource, Running, serial_id
from stackroll_schemas.values import Value, conceal, reveal, same, secret_texts
from stackroll_workers.resource_type import Catalog

_REASON = "after a worker that was given up for lost"


def mend(stack: Stack, catalog: Catalog, ledger: Ledger, resource_id: int, run: LostRun) -> Resource | None:
    """If that takes an action, gives the resource that now has it, to be sent to a worker."""
    resource = stack.resources.get(resource_id)
    if resource is None:
        return _delete_stray(stack, catalog, ledger, run, serial_id(stack.id, resource_id))
    if run.physical_id and resource.physical_id is None:
        ledger.identify(resource, run.physical_id)
        stack.touch(resource)
    elif run.physical_id not in (None, reveal(resource.physical_id)):
        return _delete_stray(stack, catalog, ledger, run, None)
    elif _is_up(resource) and not same(reveal(run.properties), reveal(resource.properties)):
        wanted, resource.properties = resource.properties, run.properties
        return _insist(stack, resource, run, wanted)
    return None


def _delete_stray(
    stack: Stack, catalog: Catalog, ledger: Ledger, run: LostRun, key: str | None
) -> Resource | None:
    """It gets a row, which keeps it known until it is gone. `key` is that of a deleted resource."""
    kind = catalog.get(run.type)
    if kind is None or (kind.holdings(reveal(run.properties)) and not (key and run.physical_id == key)):
        return None  # What a template names, such as a path, may be another stack's by now.
    path = f"{run.path.replace('/', '.')}~{stack.header.serial + 1}"
    stray = stack.add(path, ROOT, "leaf", run.type, run.type)
    stray.properties, stray.data = run.properties, {"inherited_key": key} if key else None
    stray.physical_id = conceal(run.physical_id, secret_texts(run.properties))
    if len(ledger.objects.add(stray)) > 1:
        ledger.remove(stray)
        return None
    return _insist(stack, stray, run, None)


def _insist(stack: Stack, resource: Resource, run: LostRun, wanted: dict[str, Value] | None) -> Resource:
    """An update to what is wanted, or else a delete. As it carries on from a run, nothing can withdraw it."""
    deleting, deadline = wanted is None, stack.now + (stack.header.timeout or DEFAULT_TIMEOUT)
    before, hosts = (resource.action, resource.status), (run.host or "",)
    resource.task = Running("delete" if deleting else "update", deadline, before, wanted, hosts=hosts)
    resource.operation = stack.operation.id
    stack.report(resource, "DELETE" if deleting else "UPDATE", "IN_PROGRESS", _REASON)
    return resource


def _is_up(resource: Resource) -> bool:
    untouchable = resource.broken or resource.external or resource.action == "SUSPEND"
    return bool(resource.established) and not untouchable
