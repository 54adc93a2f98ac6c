"""Commands for access tokens. They work on the store itself, so they run on a server's machine."""

import click

from stackroll.cli.admin import admin
from stackroll.cli.reading import print_records
from stackroll.cli.running import asynchronous, json_option


@click.group(epilog="Example: stackroll token create --role admin")
def token() -> None:
    """Make, list and revoke the tokens that a server accepts."""


@token.command(epilog="Example: stackroll token create --role member --project shop --name deploy-bot")
@click.option("--role", required=True, type=click.Choice(["reader", "approver", "member", "admin"]))
@click.option("--project", default="default", show_default=True)
@click.option("--name", help="Who holds it, as gates and revisions will record.")
@json_option
@asynchronous()
async def create(role: str, project: str, name: str | None, as_json: bool) -> None:
    """Make a token, and print it. It cannot be shown again."""
    from stackroll.cli.backend import local_store
    from stackroll.cli.printing import print_json, show
    from stackroll.service.access import create_token

    async with local_store() as store:
        view, secret = await create_token(store, project, role, name)
    return print_json(view.model_dump() | {"token": secret}) if as_json else show(secret)


@token.command("list", epilog="Example: stackroll token list")
@json_option
@asynchronous()
async def list_tokens(as_json: bool) -> None:
    """List the tokens."""
    from stackroll.cli.backend import local_store

    async with local_store() as store:
        print_records(await store.tokens.all(), ("id", "name", "project", "role", "revoked"), as_json=as_json)


@token.command(epilog="Example: stackroll token revoke 3fa2c81b90de")
@click.argument("token_id", metavar="ID")
@json_option
@asynchronous()
async def revoke(token_id: str, as_json: bool) -> None:
    """Revoke a token, by the id that `token list` shows."""
    from stackroll.cli.backend import local_store
    from stackroll.cli.printing import print_json
    from stackroll.service.access import revoke_token

    async with local_store() as store:
        await revoke_token(store, token_id)
    if as_json:
        print_json({"id": token_id, "revoked": True})


COMMANDS = (token, admin)
