"""Commands that take a template, and `down`."""

from pathlib import Path
from typing import Any

import click

from stackroll.cli.running import asynchronous, json_option
from stackroll.cli.source_options import source_options

yes_option = click.option("-y", "--yes", is_flag=True, help="Consent to deleting and replacing.")


@click.command(epilog="Example: stackroll up web -t web.yaml -e production.yaml -p release=v2")
@click.argument("stack")
@source_options
@yes_option
@click.option("--timeout", metavar="TIME", help="As 90s or 2h, not counting gates and pauses. [default: 1h]")
@click.option("--rollback-on-failure", is_flag=True, help="Go back to the last revision if anything fails.")
@click.option("--if-plan", metavar="ID", help="Refuse unless the plan is the one with this id.")
@click.option("--if-revision", type=int, help="Refuse unless the stack is at this revision.")
@json_option
@asynchronous()
async def up(stack: str, yes: bool, timeout: str | None, as_json: bool, **options: Any) -> int:
    """Create or update a stack, and wait. Run it again to resume an interrupted run."""
    from stackroll.cli import following, jobs
    from stackroll.cli.backend import connect

    job = jobs.template_job("apply", stack, options, allow_destroy=yes, timeout=jobs.seconds(timeout))
    async with connect(changing=True) as backend:
        reply = await following.carry_out_with_consent(backend, job)
    return following.conclude(reply, f"{stack} is at revision {reply.revision}.", as_json=as_json)


@click.command(epilog="Example: stackroll plan web -t web.yaml -p release=v2")
@click.argument("stack")
@source_options
@click.option(
    "--export",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the template here, with its servers' hosts decided.",
)
@json_option
@asynchronous()
async def plan(stack: str, export: Path | None, as_json: bool, **options: Any) -> None:
    """Show what `up` would do, and change nothing."""
    from stackroll.cli import jobs, plans
    from stackroll.cli.backend import connect
    from stackroll.cli.printing import print_diagnostics, print_json, show

    job = jobs.template_job("plan", stack, options)
    async with connect() as backend:
        planned = await backend.plan(job)
    if export:
        from stackroll.exporting import export_placed

        export_placed(job.source, planned, export, protected=[options["template"], *options["environments"]])
    print_diagnostics(planned.warnings)
    if as_json:
        return print_json(planned)
    return show("\n".join([*plans.describe(planned), f"Plan {planned.id}"]))


@click.command(epilog="Example: stackroll validate -t web.yaml")
@source_options
@json_option
@asynchronous()
async def validate(as_json: bool, **options: Any) -> None:
    """Check a template. It needs neither parameter values nor a cloud."""
    from stackroll.cli import jobs
    from stackroll.cli.backend import check_source
    from stackroll.cli.printing import print_diagnostics, print_json, show

    warnings = await check_source(jobs.template_job("plan", "validated", options).source)
    print_diagnostics(warnings)
    if as_json:
        return print_json({"status": "valid", "diagnostics": warnings})
    return show("The template is valid.")


@click.command(epilog="Example: stackroll down web --yes")
@click.argument("stack")
@yes_option
@click.option("--abandon", is_flag=True, help="Forget the resources, and leave them in the world.")
@json_option
@asynchronous()
async def down(stack: str, yes: bool, abandon: bool, as_json: bool) -> int:
    """Delete a stack and its resources."""
    from stackroll.cli import asking, following, jobs
    from stackroll.cli.backend import connect

    job = jobs.job("delete", stack=stack, abandon=abandon)
    async with connect(changing=True) as backend:
        if not yes:
            found = await backend.show(stack)
            count = sum(found.resources.values())
            contents = f"its {count} resource{'' if count == 1 else 's'}"
            await asking.require_consent(
                f"{'abandon' if abandon else 'delete'} stack {stack!r} and {contents}"
            )
            job.if_revision = found.revision  # The yes is for what was counted.
        reply = await following.carry_out(backend, job)
    done = (
        f"{stack} is forgotten, and its resources are left as they are." if abandon else f"{stack} is gone."
    )
    return following.conclude(reply, done, as_json=as_json)


COMMANDS = (up, plan, validate, down)
