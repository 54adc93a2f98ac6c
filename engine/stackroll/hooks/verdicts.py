"""The three things that a hook can say."""

from stackroll_schemas.gates import MAX_REASON, Verdict


def approve(reason: str = "") -> Verdict:
    """Let the batch go on."""
    return Verdict(verdict="approve", reason=reason[:MAX_REASON])


def abort(reason: str = "") -> Verdict:
    """Stop the rollout, which then rolls back or holds, as its policy says."""
    return Verdict(verdict="abort", reason=reason[:MAX_REASON])


def wait(reason: str = "", *, retry_in: float = 5) -> Verdict:
    """Move the gate's deadline, and be asked again in `retry_in` seconds."""
    return Verdict(verdict="wait", reason=reason[:MAX_REASON], retry_in=retry_in)
