"""Write a hook as one async function, and serve it from a queue or as a webhook. See docs/hooks.md.

Nothing here imports the engine, and the broker's client is imported only to serve a queue.
"""

from stackroll.hooks.service import Hook, hook
from stackroll.hooks.verdicts import abort, approve, wait
from stackroll_schemas.gates import BatchEnding, BatchMember, GateQuestion, Verdict

__all__ = [
    "BatchEnding",
    "BatchMember",
    "GateQuestion",
    "Hook",
    "Verdict",
    "abort",
    "approve",
    "hook",
    "wait",
]
