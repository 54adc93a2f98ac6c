"""Answers the gates that say `queue: smoke`. It aborts a batch in which any member's output says broken."""

from stackroll.hooks import GateQuestion, Verdict, abort, approve, hook


@hook
async def smoke(gate: GateQuestion) -> Verdict:
    broken = [member.name for member in gate.members if "broken" in str(member.attributes.new)]
    return abort(f"broken: {', '.join(broken)}") if broken else approve()


if __name__ == "__main__":
    smoke.run("smoke")
