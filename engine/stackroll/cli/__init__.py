"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys

import click

from stackroll.cli import (
    changing,
    completion,
    daemons,
    demo_command,
    hook,
    inventory,
    operating,
    reading,
    tokens,
    types,
)

_KNOWN_ELSEWHERE_AS = {
    "up": ("apply", "create", "deploy", "update"),
    "down": ("delete", "destroy"),
    "show": ("describe", "status"),
    "events": ("log", "logs", "watch"),
}


class _Commands(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        for name, others in _KNOWN_ELSEWHERE_AS.items():
            if args[0] in others and not ctx.resilient_parsing:
                ctx.fail(f"No such command {args[0]!r}. Did you mean {name!r}?")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: stackroll up web -t web.yaml",
)
@click.version_option(package_name="stackroll")
def main() -> None:
    """Converge stacks of resources, and roll changes through them in batches that hooks approve.

    With no settings, each command runs the engine itself, on a SQLite file in STACKROLL_HOME.
    With STACKROLL_URL and STACKROLL_TOKEN, it talks to a server.
    """
    # Whatever the locale, since what is printed gets saved and loaded again.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]


def _with_whole_summary(command: click.Command) -> click.Command:
    """In a list of commands, Click would cut each first sentence to fit on one line."""
    command.short_help = command.get_short_help_str(limit=200)
    for inner in getattr(command, "commands", {}).values():
        _with_whole_summary(inner)
    return command


for module in (
    changing,
    reading,
    operating,
    inventory,
    types,
    hook,
    daemons,
    tokens,
    demo_command,
    completion,
):
    for command in module.COMMANDS:
        main.add_command(completion.with_completion(_with_whole_summary(command)))
