"""Commands that only read."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import click

from stackroll.cli.completion import event_types
from stackroll.cli.running import asynchronous, json_option

if TYPE_CHECKING:
    from stackroll.client import Backend
    from stackroll_schemas.views import ResourceView


async def read(query: Callable[["Backend"], Awaitable[Any]]) -> Any:
    from stackroll.cli.backend import connect

    async with connect() as backend:
        return await query(backend)


def print_records(records: list[Any], columns: tuple[str, ...], *, as_json: bool) -> None:
    from stackroll.cli.printing import print_json, print_table

    if as_json:
        return print_json(records)
    return print_table(columns, ([getattr(record, column) for column in columns] for record in records))


@click.command("list", epilog="Example: stackroll list --json")
@json_option
@asynchronous()
async def list_stacks(as_json: bool) -> None:
    """List the stacks."""
    stacks = await read(lambda backend: backend.stacks())
    print_records(stacks, ("name", "status", "revision", "updated_at", "reason"), as_json=as_json)


@click.command(epilog="Example: stackroll show web")
@click.argument("stack")
@json_option
@asynchronous()
async def show(stack: str, as_json: bool) -> None:
    """Show a stack's state, and what it is waiting for."""
    from stackroll.cli.printing import print_json, print_table
    from stackroll.cli.showing import describe_stack

    if as_json:
        return print_json(await read(lambda backend: backend.show(stack)))
    return print_table((), await read(lambda backend: describe_stack(backend, stack)))


@click.command(epilog="Example: stackroll outputs web --json")
@click.argument("stack")
@json_option
@asynchronous()
async def outputs(stack: str, as_json: bool) -> None:
    """Show a stack's outputs."""
    from stackroll.cli.printing import print_json, print_table, say

    found = await read(lambda backend: backend.outputs(stack))
    for name, error in found.errors.items():
        say(f"warning: output {name!r} failed: {error}")
    return print_json(found.values) if as_json else print_table((), found.values.items())


def _print_resource(found: list["ResourceView"], path: str, *, as_json: bool) -> None:
    """A script's output keeps its lines."""
    from stackroll.cli.printing import as_text, print_json, print_table
    from stackroll.errors import Refused, suggest

    by_path = {resource.path: resource for resource in found}
    if path not in by_path:
        hint = suggest(path, by_path) or "leave it out to list them"
        raise Refused(f"there is no resource {path!r}; {hint}", "not_found")
    if as_json:
        return print_json(by_path[path])
    facts = [(name.replace("_", " "), value) for name, value in by_path[path] if name != "attributes"]
    rows = [
        ("" if number else name, line)
        for name, value in (*facts, *by_path[path].attributes.items())
        for number, line in enumerate(as_text(value).splitlines())
    ]
    return print_table((), rows)


@click.command(epilog="Example: stackroll resources web")
@click.argument("stack")
@click.argument("path", required=False)
@json_option
@asynchronous()
async def resources(stack: str, path: str | None, as_json: bool) -> None:
    """List a stack's resources, at every depth, or show one with its attributes."""
    found = await read(lambda backend: backend.resources(stack))
    if path:
        return _print_resource(found, path, as_json=as_json)
    return print_records(found, ("path", "type", "status", "physical_id", "reason"), as_json=as_json)


@click.command(epilog="Example: stackroll events web --follow")
@click.argument("stack", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on printing events as they happen.")
@click.option("--resource", metavar="PATH", help="Only of this resource, and what is inside it.")
@click.option(
    "--type",
    "types",
    multiple=True,
    shell_complete=event_types,
    help="Only of this type, such as gate or '*.failed'.",
)
@json_option
@asynchronous()
async def events(
    stack: str | None, follow: bool, resource: str | None, types: tuple[str, ...], as_json: bool
) -> None:
    """Print the events of one stack, or of all. On a terminal, --follow keeps a summary under them."""
    from stackroll.cli.event_lists import follow_with_progress, print_events
    from stackroll.event_filters import event_filter

    only = event_filter(resource, types)
    if follow and not (as_json or resource or types):
        await read(lambda backend: follow_with_progress(backend, stack))
    else:
        await read(lambda backend: print_events(backend, stack, only, follow=follow, as_json=as_json))


@click.command(epilog="Example: stackroll history web")
@click.argument("stack")
@json_option
@asynchronous()
async def history(stack: str, as_json: bool) -> None:
    """List a stack's revisions."""
    found = await read(lambda backend: backend.history(stack))
    print_records(found, ("revision", "created_at", "author", "completed", "current"), as_json=as_json)


COMMANDS = (list_stacks, show, outputs, resources, events, history)
