"""Commands for the hosts and flavors that servers are placed with."""

from pathlib import Path

import click

from stackroll.cli.reading import print_records, read
from stackroll.cli.running import asynchronous, json_option


@click.group(epilog="Example: stackroll inventory find --requires storage:ssd")
def inventory() -> None:
    """Load and search the hosts that servers are placed on."""


@inventory.command(epilog="Example: stackroll inventory load inventory.yaml")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@json_option
@asynchronous()
async def load(file: Path, as_json: bool) -> None:
    """Replace the whole inventory. It is refused if that would strand a server."""
    from stackroll.cli.printing import print_json, show
    from stackroll.gathering import read_text
    from stackroll.settings import Settings
    from stackroll_schemas.inventory import InventoryFile

    content = InventoryFile(name=str(file), text=read_text(file, Settings.from_environment().limits))
    counts = await read(lambda backend: backend.inventory.load(content))
    return (
        print_json(counts)
        if as_json
        else show(", ".join(f"{name}: {count}" for name, count in counts.items()))
    )


@inventory.command("import", epilog="Example: stackroll inventory import --level rack --level room")
@click.option(
    "--level",
    "levels",
    multiple=True,
    default=["rack"],
    show_default=True,
    metavar="NAME",
    help="A level of the topology that aggregates give, by a metadata key or by how their names begin.",
)
@click.option("--dry-run", is_flag=True, help="Report, and change nothing.")
@json_option
@asynchronous()
async def import_cloud(levels: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Read hosts and flavors from OpenStack, and list what could not be translated."""
    from pydantic import ValidationError

    from stackroll.cli.printing import print_json, show
    from stackroll.errors import Refused
    from stackroll_schemas.inventory import ImportRequest

    try:
        request = ImportRequest(levels=list(levels), dry_run=dry_run)
    except ValidationError:
        raise Refused("there may be 16 levels, none with a space, ',' or '=' in its name") from None
    imported = await read(lambda backend: backend.inventory.import_cloud(request))
    if as_json:
        return print_json(imported)
    for note in imported.notes:
        show(f"note: {note}")
    return show(f"providers: {imported.providers}, flavors: {imported.flavors}")


@inventory.command("show", epilog="Example: stackroll inventory show > inventory.yaml")
@json_option
@asynchronous()
async def show_inventory(as_json: bool) -> None:
    """Print the inventory, in the form that `load` takes."""
    from stackroll.cli.printing import print_json
    from stackroll.exporting import to_yaml

    found = {"providers": {}, "flavors": {}} | await read(lambda backend: backend.inventory.show())
    return print_json(found) if as_json else print(to_yaml(found), end="")


@inventory.command(
    epilog="Example: stackroll inventory find --resources VCPU=2 --requires storage:ssd --prefers avx2"
)
@click.option("--resources", multiple=True, metavar="CLASS=N,…", help="What a host must have room for.")
@click.option("--requires", multiple=True, metavar="TAG,…", help="Tags that it must have or, as !TAG, lack.")
@click.option("--prefers", multiple=True, metavar="TAG,…", help="Hosts with more of these come first.")
@json_option
@asynchronous()
async def find(
    resources: tuple[str, ...], requires: tuple[str, ...], prefers: tuple[str, ...], as_json: bool
) -> None:
    """List the providers that fit, best first."""
    from stackroll.cli.printing import print_json, print_table

    found = await read(lambda backend: backend.inventory.find(*map(",".join, (resources, requires, prefers))))
    if as_json:
        return print_json(found)
    rows = (
        (
            provider["name"],
            " ".join(
                f"{kind}={total - provider['used'].get(kind, 0)}"
                for kind, total in provider["capacity"].items()
            ),
            " ".join(
                f"{level}={domain}" for level, domain in provider["topology"].items() if level != "host"
            ),
            " ".join(provider["tags"]),
        )
        for provider in found
    )
    return print_table(("name", "free", "topology", "tags"), rows)


@inventory.command(epilog="Example: stackroll inventory flavors")
@json_option
@asynchronous()
async def flavors(as_json: bool) -> None:
    """List the flavors. Any role may."""
    print_records(
        await read(lambda backend: backend.inventory.flavors()), ("name", "description"), as_json=as_json
    )


COMMANDS = (inventory,)
