"""Keeps an attempt that was granted, and then frozen, from acting after a later one on this machine has.

Only a retry leaves a mark, so there is one small file for each time that a worker was lost.
"""

from pathlib import Path

from stackroll_workers.resource_type import Context, PermanentError


def overtake(ctx: Context) -> None:
    """Call it before looking at what earlier attempts have done."""
    if ctx.host in (ctx.task.earlier_hosts or ()):
        for attempt in range(ctx.task.attempt):
            mark = _mark(ctx, attempt)
            mark.parent.mkdir(mode=0o700, exist_ok=True)
            mark.touch()


def refuse_if_overtaken(ctx: Context) -> None:
    """Call it after preparing something that a later attempt would use up, and before putting it to use."""
    if _mark(ctx, ctx.task.attempt).exists():
        raise PermanentError("a later attempt has taken over")


def _mark(ctx: Context, attempt: int) -> Path:
    return ctx.folder / "overtaken" / f"{ctx.key}.{ctx.task.step}.{attempt}"
