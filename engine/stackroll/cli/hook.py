"""Commands for those who write hooks."""

import os
from typing import TYPE_CHECKING, Any

import click

from stackroll.cli.running import FAILED, asynchronous, json_option
from stackroll.cli.source_options import read_pairs

if TYPE_CHECKING:
    from stackroll.rollout.policy import GatePolicy


def _project(context: click.Context, option: click.Parameter, given: str) -> str:
    import re

    from stackroll_schemas.base import PROJECT_PATTERN, PROJECT_RULE

    if not re.fullmatch(PROJECT_PATTERN, given):
        raise click.BadParameter(PROJECT_RULE)
    return given


project_option = click.option(
    "--project", envvar="STACKROLL_PROJECT", default="default", show_default=True, callback=_project
)


@click.group(epilog="Example: stackroll hook test -- ./probe.sh")
def hook() -> None:
    """Try out a hook, and get the secret that it checks requests with."""


@hook.command(epilog="Example: export STACKROLL_HOOK_SECRET=$(stackroll hook secret)")
@project_option
@json_option
@asynchronous()
async def secret(project: str, as_json: bool) -> None:
    """Print the secret that signs a project's gate requests.

    It comes from the engine's key. For a server, run this on its machine or with its STACKROLL_KEY.
    """
    from stackroll.cli.printing import print_json, show

    newest = _secrets_of(project)[0]
    return print_json({"project": project, "secret": newest}) if as_json else show(newest)


@hook.command(
    "test",
    epilog="\b\nExamples:\n"
    "  stackroll hook test --url http://127.0.0.1:9000/ -a url=http://127.0.0.1:8080\n"
    "  stackroll hook test --queue drain --when before_batch\n"
    "  stackroll hook test -- ./probe.sh --quick",
)
@click.argument("command", nargs=-1)
@click.option("--url", help="A webhook.")
@click.option("--queue", help="A queue on STACKROLL_BROKER, as a gate names it.")
@click.option(
    "--when", type=click.Choice(["before_batch", "after_batch"]), default="after_batch", show_default=True
)
@click.option(
    "-a",
    "--attribute",
    "attributes",
    multiple=True,
    metavar="KEY=VALUE",
    callback=read_pairs,
    help="An attribute of the sample's one member.",
)
@click.option("--rollback", is_flag=True, help="Ask as a rollback does.")
@click.option("--timeout", default="1m", show_default=True, help="How long to wait for the verdict.")
@project_option
@json_option
@asynchronous()
async def try_out(
    command: tuple[str, ...],
    attributes: dict[str, str],
    rollback: bool,
    project: str,
    as_json: bool,
    **gate: Any,
) -> int:
    """Send a sample request to a URL, a queue or a COMMAND, then its batch.closed, and show the verdict.

    It is signed with STACKROLL_HOOK_SECRET, or else with what `hook secret` prints. The exit code is 0
    if the hook approves.
    """
    from stackroll.cli.printing import print_json, say, show
    from stackroll.hooks.signatures import SECRET_VARIABLE, check_secret
    from stackroll.service.hook_trial import Sample, try_hook
    from stackroll.settings import Settings

    sample = Sample(project, _gate_policy(gate | {"run": list(command) or None}), attributes, rollback)
    given = os.environ.get(SECRET_VARIABLE)
    sign_with = [] if command else [check_secret(given)] if given else _secrets_of(project)
    trial = await try_hook(sample, Settings.from_environment(allow_local=True, hook_hosts=("*",)), sign_with)
    verdict = trial.verdict
    if as_json:
        answer = verdict.model_dump(exclude={"version"}) if verdict else {"verdict": None}
        print_json(answer | {"problem": trial.problem, "closing_problem": trial.closing_problem})
    else:
        word, reason = (verdict.verdict, verdict.reason) if verdict else ("no verdict", trial.problem)
        show(f"{word}: {reason}" if reason else word)
        if trial.closing_problem not in (None, trial.problem):
            say(f"warning: the hook did not take batch.closed: {trial.closing_problem}")
    return 0 if verdict and verdict.verdict == "approve" else FAILED


def _gate_policy(settings: dict[str, Any]) -> "GatePolicy":
    from pydantic import ValidationError

    from stackroll.errors import Refused
    from stackroll.rollout.policy import GatePolicy

    if sum(settings[way] is not None for way in ("url", "queue", "run")) != 1:
        raise Refused("name one hook: --url URL, --queue NAME, or a command after --")
    try:
        return GatePolicy.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(f"--{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}") from None


def _secrets_of(project: str) -> list[str]:
    from stackroll.coordinator.derived_secrets import hook_secrets
    from stackroll.errors import Refused
    from stackroll.service.engine import load_keyring
    from stackroll.settings import Settings

    settings = Settings.from_environment()
    if os.environ.get("STACKROLL_URL") and not settings.key:
        # A key in the home folder may be another engine's, and its secret would verify nothing.
        raise Refused(
            "the secret comes from the server's key: set STACKROLL_KEY, "
            "or run `stackroll hook secret` on the server's machine without STACKROLL_URL"
        )
    return hook_secrets(load_keyring(settings), project)


COMMANDS = (hook,)
