"""Commands that work on the store and the broker themselves, so they run on a server's machine."""

from pathlib import Path

import click

from stackroll.cli.running import asynchronous, json_option

file_argument = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))


@click.group(epilog="Example: stackroll admin backup stackroll-monday.db")
def admin() -> None:
    """Back up, restore, prune, rotate the key, and read dead letters."""


def _print_counts(counts: dict[str, int], *, as_json: bool) -> None:
    from stackroll.cli.printing import print_json, print_table

    return print_json(counts) if as_json else print_table((), counts.items())


@admin.command(epilog="Example: stackroll admin backup stackroll-monday.db")
@file_argument
@json_option
@asynchronous()
async def backup(file: Path, as_json: bool) -> None:
    """Copy one moment of the store to a new file. Servers may go on running."""
    from stackroll.cli.backend import store_settings
    from stackroll.cli.printing import say
    from stackroll.service import upkeep

    _print_counts(await upkeep.back_up(settings := store_settings(), file), as_json=as_json)
    key = "STACKROLL_KEY" if settings.key else settings.key_file
    say(f"{file} has these rows. It is of no use without the key in {key}: keep that too, and apart.")


@admin.command(epilog="Example: stackroll admin restore stackroll-monday.db")
@file_argument
@json_option
@asynchronous()
async def restore(file: Path, as_json: bool) -> None:
    """Fill an empty store from a backup, which may be of the other kind of database."""
    from stackroll.cli.backend import store_settings
    from stackroll.cli.printing import say
    from stackroll.service import upkeep

    _print_counts(await upkeep.restore(store_settings(), file), as_json=as_json)
    say("Restored. Start the servers with the backup's key, and run `stackroll check` on each stack.")


@admin.command(epilog="Example: STACKROLL_RETENTION_DAYS=30 stackroll admin prune")
@json_option
@asynchronous()
async def prune(as_json: bool) -> None:
    """Remove what is older than the retention. A server does this every hour."""
    from stackroll.cli.backend import store_settings
    from stackroll.service import upkeep

    _print_counts(await upkeep.prune_now(store_settings()), as_json=as_json)


@admin.command("new-key", epilog="Example: export STACKROLL_KEY=$(stackroll admin new-key)")
@json_option
def new_key(as_json: bool) -> None:
    """Print a new value for STACKROLL_KEY."""
    from stackroll.cli.printing import print_json, show
    from stackroll_schemas.sealing import Keyring

    return print_json({"key": Keyring.new_key()}) if as_json else show(Keyring.new_key())


@admin.command(epilog='Example: STACKROLL_KEY="$NEW,$OLD" stackroll admin rekey')
@json_option
@asynchronous()
async def rekey(as_json: bool) -> None:
    """Seal everything in the store under the first key of STACKROLL_KEY."""
    from stackroll.cli.backend import store_settings
    from stackroll.service import upkeep

    _print_counts(await upkeep.rekey(store_settings()), as_json=as_json)


@admin.command("dead-letters", epilog="Example: stackroll admin dead-letters --limit 20")
@click.option("--limit", default=100, show_default=True, type=click.IntRange(1, 2000))
@click.option("--remove", is_flag=True, help="Remove the messages that are listed.")
@json_option
@asynchronous()
async def dead_letters(limit: int, remove: bool, as_json: bool) -> None:
    """List the messages that could not be decoded, and why."""
    from stackroll.cli.reading import print_records
    from stackroll.service import upkeep
    from stackroll.settings import Settings

    letters = await upkeep.list_dead_letters(Settings.from_environment(), limit, remove=remove)
    print_records(letters, ("time", "queue", "bytes", "problem"), as_json=as_json)
