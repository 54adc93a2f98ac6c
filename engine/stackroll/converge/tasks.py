"""A running action, as the message that a worker gets."""

from stackroll.converge import errands, url_keys
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll_schemas.tasks import Task
from stackroll_schemas.values import HAS_SECRET, marks, reveal, secret_texts


def task_for(stack: Stack, resource: Resource) -> Task:
    task = resource.task
    assert task
    kind, properties, previous, poll_url = resource.type, resource.aimed_at, resource.properties, None
    authority = stack.header.authority
    found = resource.finding.found if resource.finding and task.verb == "update" else None
    sensitive = [properties, resource.properties, resource.attributes, resource.metadata, found]
    if resource.guest_run:
        kind, properties = errands.for_worker(resource)
        previous = properties
    elif resource.data and (poll_url := url_keys.poll_url(stack, resource)):
        sensitive.append(url_keys.hidden(poll_url, poll_url))
    is_sensitive = marks(sensitive) & HAS_SECRET
    is_half_deleted = task.before == ("DELETE", "FAILED") and not task.intact
    return Task(
        stack_id=stack.id,
        resource=resource.id,
        step=resource.steps,
        attempt=task.attempt,
        project=stack.project,
        stack=stack.name,
        operation=resource.operation,
        path=resource.path,
        type=kind,
        verb=task.verb,
        key=resource.remembered("inherited_key") or stack.key(resource),
        properties=reveal(properties) if is_sensitive else properties,
        previous=reveal(previous) if task.verb == "update" else None,
        after_failure=task.before == ("UPDATE", "FAILED") or is_half_deleted,
        metadata=reveal(resource.metadata),
        found=reveal(found) if found else None,
        physical_id=reveal(resource.physical_id),
        attributes=reveal(resource.attributes),
        secrets=sorted(secret_texts(sensitive)) if is_sensitive else None,
        earlier_hosts=list(task.hosts) if task.hosts else None,
        made_on=resource.remembered("made_on"),
        authority=authority and authority.revealed(),
        poll_url=poll_url,
        deadline=task.deadline,
        traceparent=None if task.scheduled else stack.operation.traceparent,
    )
