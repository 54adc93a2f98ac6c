"""The options that name a template, its environments and its parameters."""

from collections.abc import Callable
from typing import Any

import click


def read_pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in given):
        raise click.BadParameter("write it as KEY=VALUE")
    return {key: value for key, _, value in (pair.partition("=") for pair in given)}


def source_options(command: Callable[..., Any]) -> Callable[..., Any]:
    path = click.Path(dir_okay=False)
    options = (
        click.option("-t", "--template", required=True, type=path, help="The template file."),
        click.option(
            "-e",
            "--environment",
            "environments",
            multiple=True,
            type=path,
            help="An environment file; later ones win.",
        ),
        click.option(
            "-p",
            "--parameter",
            "parameters",
            multiple=True,
            metavar="KEY=VALUE",
            callback=read_pairs,
            help="A parameter's value.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command
