"""Runs that were given up for dead. A worker that was only frozen or cut off can still change the world.

Each is remembered by its run's id, so that its late report can be told from a repeated one, and so
that nothing is cleaned up after a resource that was retained.
"""

from stackroll.converge.stack import Stack
from stackroll.converge.state import LostRun, Resource
from stackroll_schemas.tasks import Result

REMEMBERED_SECONDS = 86400
MAX_REMEMBERED = 1000
"""Resources. The oldest is forgotten first."""


def remember(stack: Stack, resource: Resource) -> None:
    task, lost = resource.task, stack.header.lost_runs
    if task and task.claim and task.verb in ("create", "update"):
        run = LostRun(resource.path, resource.type, resource.aimed_at, stack.now + REMEMBERED_SECONDS)
        lost[resource.id] = lost.pop(resource.id, {}) | {task.claim: run}
        stack.changes.header = True
        forget_old(stack)


def forget_old(stack: Stack) -> None:
    lost = stack.header.lost_runs
    while lost:
        oldest, runs = next(iter(lost.items()))
        if len(lost) <= MAX_REMEMBERED and any(run.forget_at > stack.now for run in runs.values()):
            return
        forget(stack, oldest)


def forget(stack: Stack, resource_id: int) -> None:
    if stack.header.lost_runs.pop(resource_id, None) is not None:
        stack.changes.header = True


def note_report(stack: Stack, result: Result, host: str) -> None:
    never_started = result.outcome == "returned" and not result.granted
    if not never_started and (run := stack.header.lost_runs.get(result.resource, {}).get(result.run)):
        run.host, run.physical_id = host, result.physical_id
        stack.changes.header = True


def take_reported(stack: Stack, resource_id: int) -> LostRun | None:
    runs = stack.header.lost_runs.get(resource_id, {})
    for name, run in runs.items():
        if run.host is not None:
            del runs[name]
            stack.changes.header = True
            if not runs:
                forget(stack, resource_id)
            return run
    return None
