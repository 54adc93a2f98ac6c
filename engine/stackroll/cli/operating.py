"""Commands that steer a rollout or act on a live stack."""

from typing import Any

import click

from stackroll.cli.running import asynchronous, json_option

reason_option = click.option(
    "-m", "--reason", default="", help="Why. It is kept with your name, and a hook's gate needs one."
)


async def operate(action: str, done: str, *, as_json: bool, **fields: Any) -> int:
    """`done` is said unless the reply gives a reason. It may name the reply's `{revision}`."""
    from stackroll.cli import following, jobs
    from stackroll.cli.backend import connect

    job = jobs.job(action, **fields)
    async with connect(changing=True) as backend:
        reply = await following.carry_out(backend, job, as_json=as_json)
    return following.conclude(reply, done.format(revision=reply.revision), as_json=as_json)


@click.command(epilog="Example: stackroll gates web --all")
@click.argument("stack", required=False)
@click.option("-a", "--all", "closed_too", is_flag=True, help="Closed gates too: who decided what, and why.")
@json_option
@asynchronous()
async def gates(stack: str | None, closed_too: bool, as_json: bool) -> None:
    """List the gates that wait for a verdict, in one stack or in all."""
    from stackroll.cli.printing import print_json, print_table
    from stackroll.cli.reading import read

    found = await read(lambda backend: backend.gates(stack, closed_too=closed_too))
    if as_json:
        return print_json(found)
    last = ("status", "decided_by", "reason") if closed_too else ("transport", "deadline", "reason")
    rows = (
        [gate.gate, gate.stack, gate.revision, gate.name, gate.when, f"{gate.batch}/{gate.batches}"]
        + [getattr(gate, column) for column in last]
        for gate in found
    )
    return print_table(("gate", "stack", "revision", "name", "when", "batch", *last), rows)


@click.command(epilog="Example: stackroll approve GATE --reason 'error rate is flat'")
@click.argument("gate")
@reason_option
@json_option
@asynchronous()
async def approve(gate: str, reason: str, as_json: bool) -> int:
    """Let a batch pass a gate. GATE is the id that `stackroll gates` shows."""
    return await operate("verdict", "Approved.", gate=gate, verdict="approve", reason=reason, as_json=as_json)


@click.command(epilog="Example: stackroll abort GATE --reason 'the canary is slow'")
@click.argument("gate")
@reason_option
@json_option
@asynchronous()
async def abort(gate: str, reason: str, as_json: bool) -> int:
    """Stop a rollout at a gate. It then rolls back or holds, as its policy says."""
    return await operate("verdict", "Aborted.", gate=gate, verdict="abort", reason=reason, as_json=as_json)


@click.command(epilog="Example: stackroll pause web")
@click.argument("stack")
@json_option
@asynchronous()
async def pause(stack: str, as_json: bool) -> int:
    """Start no further batch until `resume`. The open batch finishes."""
    done = f"{stack} is paused: no batch starts until you resume it. Work outside a rollout is not held back."
    return await operate("pause", done, stack=stack, as_json=as_json)


@click.command(epilog="Example: stackroll resume web")
@click.argument("stack")
@json_option
@asynchronous()
async def resume(stack: str, as_json: bool) -> int:
    """Go on with a rollout that is paused or held."""
    return await operate("resume", f"{stack} is resumed.", stack=stack, as_json=as_json)


@click.command(epilog="Example: stackroll cancel web --rollback")
@click.argument("stack")
@click.option("--rollback", is_flag=True, help="Then go back to the last revision that completed.")
@json_option
@asynchronous()
async def cancel(stack: str, rollback: bool, as_json: bool) -> int:
    """Start nothing more of the running operation, and wait for what has started."""
    return await operate("cancel", "Cancelled.", stack=stack, rollback=rollback, as_json=as_json)


@click.command(epilog="Example: stackroll rollback web 3")
@click.argument("stack")
@click.argument("revision", required=False, type=int)
@click.option("-y", "--yes", is_flag=True, help="Delete stateful resources, where it would otherwise hold.")
@json_option
@asynchronous()
async def rollback(stack: str, revision: int | None, yes: bool, as_json: bool) -> int:
    """Go back to the last revision that completed, or to one that `history` lists."""
    fields = {"stack": stack, "revision": revision, "allow_destroy": yes}
    return await operate("rollback", "Rolled back to revision {revision}.", **fields, as_json=as_json)


@click.command(epilog="Example: stackroll retire web servers 3 7 --replace")
@click.argument("stack")
@click.argument("group")
@click.argument("members", metavar="MEMBER...", nargs=-1, required=True)
@click.option("--replace", is_flag=True, help="Keep the group's size, by adding new members.")
@click.option("--force", is_flag=True, help="Go on though the floor is lost or a delete script fails.")
@json_option
@asynchronous()
async def retire(as_json: bool, **fields: Any) -> int:
    """Remove members of a group for good, and shrink it."""
    return await operate("retire", "Retired.", **fields, as_json=as_json)


@click.command(epilog="Example: stackroll check web --repair")
@click.argument("stack")
@click.option("--repair", is_flag=True, help="Mend what has drifted, in batches where a policy says so.")
@click.option("-y", "--yes", is_flag=True, help="Let a repair replace stateful resources.")
@click.option("--every", metavar="TIME", help="Have a server do it on a schedule, as 10m. `never` ends that.")
@json_option
@asynchronous()
async def check(stack: str, repair: bool, yes: bool, every: str | None, as_json: bool) -> int:
    """Compare each resource with the world, and show the differences. Exits with 1 if any remain."""
    from stackroll.cli import jobs
    from stackroll.cli.printing import duration

    fields: dict[str, Any] = {"stack": stack, "repair": repair, "allow_destroy": yes, "as_json": as_json}
    if every is None:
        return await operate("check", "No drift.", **fields)
    if every == "never" or not (seconds := jobs.seconds(every)):
        return await operate("check", f"{stack} is no longer checked on a schedule.", every=0, **fields)
    done = (
        f"While a server runs, it checks {'and repairs ' if repair else ''}{stack} every {duration(seconds)}."
    )
    return await operate("check", done, every=seconds, **fields)


COMMANDS = (gates, approve, abort, pause, resume, cancel, rollback, retire, check)
