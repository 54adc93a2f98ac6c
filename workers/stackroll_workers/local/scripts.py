"""What every type that runs a template's scripts has in common."""

import os

from stackroll_workers.resource_type import Context

_ENGINE_SETTINGS = "STACKROLL_"


def inherited_environment() -> dict[str, str]:
    """The engine's key and its servers' passwords are not a program's business."""
    return {name: text for name, text in os.environ.items() if not name.startswith(_ENGINE_SETTINGS)}


def begun_elsewhere(ctx: Context) -> bool:
    """Whether an earlier attempt was allowed to start on another worker's machine."""
    return any(host != ctx.host for host in ctx.task.earlier_hosts or ())


def unknown_outcome(ctx: Context) -> str:
    return (
        f"the {ctx.task.verb} script was interrupted and its outcome is unknown; see what it did and "
        "run the stack again, or mark it 'repeatable: true'"
    )
