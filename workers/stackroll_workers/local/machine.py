"""A file or a process is on one machine, and its task may reach a worker on another."""

from stackroll_workers.resource_type import Context, PermanentError


def was_made_elsewhere(ctx: Context) -> bool:
    return ctx.task.made_on not in (None, ctx.host)


def out_of_reach() -> PermanentError:
    return PermanentError(
        "it was made under another STACKROLL_HOME, and is not on this worker's machine; give --allow-local "
        "only to the workers that made it or, if their machine is gone, use `down --abandon`"
    )
