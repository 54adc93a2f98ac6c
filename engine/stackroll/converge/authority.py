"""A stack stays in the cloud and project where it was made, and acts as whoever last changed it."""

from stackroll.converge.facts import JobArrived
from stackroll.converge.stack import Stack
from stackroll.errors import Refused
from stackroll_schemas import jobs
from stackroll_schemas.authority import Authority

_ACTING = frozenset({"apply", "plan", "delete", "rollback", "retire", "resume", "suspend", "unsuspend"})


def acts_as_sender(job: jobs.Job) -> bool:
    """Other jobs only look, or steer what someone else has asked for, so they keep the stack's authority."""
    if isinstance(job, jobs.DeleteJob) and job.abandon:  # The way out when the project itself is gone.
        return False
    return job.action in _ACTING or (isinstance(job, jobs.CheckJob) and job.repair)


def require_authority(stack: Stack, arrived: JobArrived) -> None:
    have, offered = stack.header.authority, arrived.authority
    if offered and offered.keeps_trust and not (have and have.trust_id and have.is_same_user(offered)):
        raise Refused(f"another request has changed stack {stack.name!r} meanwhile; try again", "conflict")
    if have is None or not acts_as_sender(arrived.job):
        return
    if offered is None or not have.is_where(offered):
        brought = (
            f"these credentials are for {offered.where}" if offered else "this request has no credentials"
        )
        raise Refused(f"stack {stack.name!r} is in {have.where}, and {brought}", "forbidden")


def take_authority(stack: Stack, offered: Authority | None) -> None:
    if offered and not offered.keeps_trust:
        replaced, stack.header.authority, stack.changes.header = stack.header.authority, offered, True
        let_go(stack, replaced)


def let_go(stack: Stack, authority: Authority | None) -> None:
    """Have its trust deleted, unless the stack acts by it."""
    if authority and authority.trust_id and authority is not stack.header.authority:
        stack.header.spent_trusts.append(authority)
        stack.changes.header = True


def let_go_if_gone(stack: Stack) -> None:
    header = stack.header
    if header.authority and header.authority.trust_id and header.gone:
        take_authority(stack, header.authority.with_trust(None))


def forget_trust(stack: Stack, deleted: Authority) -> None:
    header = stack.header
    header.spent_trusts = [spent for spent in header.spent_trusts if spent != deleted]
    stack.changes.header = True
