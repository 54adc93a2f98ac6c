"""Calling a type's verbs as a worker would, with no engine."""

import time

from stackroll_schemas.tasks import Task
from stackroll_workers.resource_type import Context


def attempt_at(folder, number=1, verb="create", **fields):
    """The earlier attempts were all made on this machine."""
    names = {"stack_id": "id", "stack": "s", "project": "p", "path": "it", "type": "Any", "key": "key"}
    usual = {"resource": 1, "operation": 1, "step": 1, "properties": {}, "deadline": time.time() + 600}
    task = Task(
        **names | usual | {"earlier_hosts": ["here"] * (number - 1)} | fields, verb=verb, attempt=number
    )
    (folder / "local").mkdir(exist_ok=True)
    return Context(task, folder / "local", "here")
