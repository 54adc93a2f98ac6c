"""The `demo` command."""

import click

from stackroll.cli.running import asynchronous, json_option


@click.command(epilog="Example: stackroll demo")
@json_option
@asynchronous()
async def demo(as_json: bool) -> int:
    """Roll a good release, and then a broken one, through a fleet of local web servers."""
    from stackroll.cli.demo.story import play

    return await play(as_json=as_json)


COMMANDS = (demo,)
