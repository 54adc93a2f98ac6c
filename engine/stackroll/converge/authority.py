"""A stack stays in the cloud and project where it was made, and acts as whoever last changed it."""

from stackroll.converge.facts import JobArrived
from stackroll.converge.stack import Stack
from stackroll.errors import Refused

ACTING = frozenset({"apply", "plan", "delete", "rollback", "retire", "suspend", "unsuspend"})
"""The jobs that bring their sender's credentials. The rest go on with those that the stack has."""


def require_authority(stack: Stack, arrived: JobArrived) -> None:
    have, offered = stack.header.authority, arrived.authority
    if have is None or arrived.job.action not in ACTING:
        return
    if offered is None:
        raise Refused(
            f"stack {stack.name!r} is in {have.where}, and this request has no OpenStack credentials",
            "forbidden",
        )
    if not have.is_where(offered):
        raise Refused(
            f"stack {stack.name!r} is in {have.where}, and these credentials are for {offered.where}",
            "forbidden",
        )


def take_authority(stack: Stack, arrived: JobArrived) -> None:
    if arrived.authority:
        stack.header.authority, stack.changes.header = arrived.authority, True
