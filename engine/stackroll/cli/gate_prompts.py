"""What a person is told, and asked, at their gate."""

from stackroll.cli.asking import NO, YES, ask
from stackroll.cli.narration import name_members
from stackroll.cli.printing import as_text, say
from stackroll_schemas.gates import MAX_REASON
from stackroll_schemas.jobs import VerdictJob
from stackroll_schemas.views import GateView

_APPROVALS, _ABORTS = (*YES, "approve"), (*NO, "abort")


def instructions(gate: GateView) -> str:
    return (
        f"{_question(gate)}\n"
        f"  To go on:  stackroll approve {gate.gate}\n"
        f"  To stop:   stackroll abort {gate.gate} --reason WHY"
    )


async def ask_verdict(gate: GateView) -> VerdictJob | None:
    """None if they would rather not say. There is no default: a stray Enter decides nothing."""
    say(f"\n{_question(gate)}")
    while (line := await ask("Approve? [y to go on, n to abort; a reason may follow] ")) is not None:
        word, _, reason = line.partition(" ")
        if (word := word.lower().rstrip(",:")) in (*_APPROVALS, *_ABORTS):
            verdict = "approve" if word in _APPROVALS else "abort"
            return VerdictJob(gate=gate.gate, verdict=verdict, reason=reason.strip()[:MAX_REASON])
    return None


def _question(gate: GateView) -> str:
    batch = f"{'rollback ' if gate.rollback else ''}batch {gate.batch}/{gate.batches}"
    members = name_members({member.path: member.action for member in gate.members})
    when = gate.when.removesuffix("_batch")
    return f"Gate {gate.name}, {when} {batch} ({members}), waits for a person until {as_text(gate.deadline)}."
