"""Shell completion. Click does commands and options; this adds the names that only an engine knows."""

import os
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, get_args

import click
from click.shell_completion import CompletionItem, get_completion_class

from stackroll.cli.running import json_option

_PATIENCE_SECONDS = 2

Lookup = Callable[[], Coroutine[Any, Any, dict[str, str]]]
"""Gives names, each with a few words about it."""


async def _stacks() -> dict[str, str]:
    from stackroll.cli.reading import read

    return {stack.name: stack.status for stack in await read(lambda backend: backend.stacks())}


async def _gates() -> dict[str, str]:
    from stackroll.cli.reading import read

    found = await read(lambda backend: backend.gates())
    return {gate.gate: f"{gate.stack}: {gate.name}, batch {gate.batch}/{gate.batches}" for gate in found}


class _Name(click.types.StringParamType):
    def __init__(self, look_up: Lookup) -> None:
        self._look_up = look_up

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        """Pressing Tab must neither print an error, nor hang, nor make a store."""
        import asyncio

        from stackroll.cli.backend import embedded_settings
        from stackroll.errors import StackrollError
        from stackroll.logs import configure_logging

        async def look_up_briefly() -> dict[str, str]:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await self._look_up()

        configure_logging("critical", as_json=False)
        found: dict[str, str] = {}
        with suppress(StackrollError, OSError):
            settings = embedded_settings()
            if os.environ.get("STACKROLL_URL") or settings.database or settings.home.exists():
                found = asyncio.run(look_up_briefly())
        # A gate's name is a user's text, and the shell reads one item to a line.
        words = {name: "".join(filter(str.isprintable, about)) for name, about in found.items()}
        return [
            CompletionItem(name, help=words[name]) for name in sorted(found) if name.startswith(incomplete)
        ]


def event_types(context: click.Context, option: click.Parameter, incomplete: str) -> list[str]:
    from stackroll_schemas.events import EventKind

    return [kind for kind in get_args(EventKind) if kind.startswith(incomplete)]


def with_completion(command: click.Command) -> click.Command:
    for parameter in command.params:
        if look_up := {"stack": _stacks, "gate": _gates}.get(parameter.name or ""):
            parameter.type = _Name(look_up)
    return command


@click.command(epilog='Example: eval "$(stackroll completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@json_option
@click.pass_context
def completion(context: click.Context, shell: str, as_json: bool) -> None:
    """Print the script that completes commands, options, stacks and open gates."""
    import json

    kind = get_completion_class(shell)
    assert kind
    script = kind(context.find_root().command, {}, "stackroll", "_STACKROLL_COMPLETE").source()
    click.echo(json.dumps({"script": script}) if as_json else script)


COMMANDS = (completion,)
