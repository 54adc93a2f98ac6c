"""The `types` command."""

import click

from stackroll.cli.running import asynchronous, json_option


@click.command(epilog="Example: stackroll types Local::File")
@click.argument("name", metavar="[TYPE]", required=False)
@json_option
@asynchronous(describes=True)
async def types(name: str | None, as_json: bool) -> None:
    """List this installation's resource types, or describe one."""
    from stackroll.cli.printing import print_json, print_table, show
    from stackroll.template.reference import describe_type, describe_types
    from stackroll_workers.catalog import load_catalog

    if name is None:
        every = describe_types(load_catalog())
        summaries = ((kind.name, kind.description.partition(". ")[0]) for kind in every)
        return print_json(every) if as_json else print_table(("type", "description"), summaries)
    found = describe_type(name, load_catalog())
    if as_json:
        return print_json(found)
    show(f"{found.name}: {found.description}")
    for heading, settings in (("property", found.properties), ("update_policy", found.update_policy)):
        if settings:
            show("")
            rows = ((s.name, s.type, s.default, "yes" * s.forces_replacement, s.meaning) for s in settings)
            print_table((heading, "type", "default", "replaces", "description"), rows)
    if found.unsupported:
        show("")
        print_table(("not supported", "why"), found.unsupported.items())
    show("")
    return print_table(("attribute", "description"), found.attributes.items())


COMMANDS = (types,)
