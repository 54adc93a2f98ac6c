"""Component instances on servers whose agent polls.

Every tool's program is wrapped in one script for the agent's `script` hook. So a component behaves as it
does over SSH, and the server needs no other hook.
"""

import math
from collections.abc import Iterator, Mapping
from shlex import quote
from typing import Any

from stackroll_schemas.tasks import Verb
from stackroll_schemas.values import reveal
from stackroll_workers.guests.errands import Errand, Outcome, RunByAgent, failure_of, printed, variable
from stackroll_workers.software.model import BY_POLLING, UNREADY, Instance, InstanceProperties, Readiness
from stackroll_workers.software.runs import MAX_OUTPUT_BYTES, MAX_STREAM_BYTES
from stackroll_workers.software.tools import Program, Script, as_variable, program_for

_SENT_BYTES = 2 * MAX_STREAM_BYTES
"""More than is kept, so that a secret which this cut halves is not in what is kept."""
_OPENING = (  # No input's name begins with deploy_.
    "#!/bin/sh",
    """[ "$HOME" ] || eval "HOME=~$(id -un)"; export HOME; cd || exit""",  # A service may have no HOME.
    "deploy_folder=$(mktemp -d) || exit",
    """trap 'rm -rf "$deploy_folder"' EXIT""",
)


class Polled(RunByAgent, Instance[InstanceProperties]):
    """A component on a server whose agent polls. No worker has a part in it."""

    name = BY_POLLING
    awaits_signals = True
    listed_as = "deployment"

    @classmethod
    def runs_on(cls, verb: Verb, properties: Mapping[str, Any]) -> bool:
        return verb in ("create", "update") or bool(properties.get("ready" if verb == "check" else verb))

    @classmethod
    def errand(
        cls, verb: Verb, properties: Mapping[str, Any], engine_inputs: Mapping[str, Any], earlier: Any
    ) -> Errand:
        software, script = InstanceProperties.model_validate(properties), properties.get(verb)
        lines, env = list(_OPENING), {}
        if verb != "check":
            program = program_for(software, script or software.config, engine_inputs)
            lines, env = [*lines, *_run(program, software.timeout)], dict(program.env)
        if (ready := software.ready) and verb in ("create", "update", "check"):
            keeps = script or verb == "check"
            kept = {name: reveal(earlier).get(name) if keeps else None for name in software.outputs}
            check = Script().program(ready.script, {**engine_inputs, **software.inputs})
            lines, env = (
                [*lines, *_check_readiness(check, ready, kept, once=verb == "check")],
                {**check.env, **env},
            )
        return Errand(
            "script",
            "\n".join([*lines, ""]),
            [variable(name, value) for name, value in env.items()],
            [{"name": name} for name in software.outputs],
            patience=ready.timeout if ready and verb == "check" else None,
            keeps_outputs=bool(script),
        )

    @classmethod
    def outcome(cls, verb: Verb, errand: Errand, signal: Mapping[str, Any], earlier: Any) -> Outcome:
        if verb == "check":
            return Outcome({}, UNREADY, found={}) if failure_of(signal) else Outcome({})
        ending = {
            "stdout": printed(signal, "deploy_stdout", MAX_STREAM_BYTES),
            "stderr": printed(signal, "deploy_stderr", MAX_STREAM_BYTES),
            "exit_code": signal.get("deploy_status_code"),
        }
        if failure := failure_of(signal):
            return Outcome(ending, failure)
        written = {name: as_variable(text).rstrip("\n") for name, text in errand.written(signal).items()}
        return Outcome(errand.unwritten(earlier) | written | ending)


def _run(program: Program, seconds: float | None) -> Iterator[str]:
    yield from _unpack(program, "run")
    yield "deploy_start=$(date +%s)"
    # Into files, since the hook reads its pipes to their end, and a daemon would keep them open.
    yield f'{_within(seconds)}sh -c {quote(program.command)} >"$deploy_folder/out" 2>"$deploy_folder/err"'
    yield "deploy_code=$?"
    # The agent sends nothing at all if it has more than 950 kB to send.
    yield f'tail -c {_SENT_BYTES} "$deploy_folder/out"; tail -c {_SENT_BYTES} "$deploy_folder/err" >&2'
    yield f'if [ $(cat "$heat_outputs_path".* 2>/dev/null | wc -c) -gt {MAX_OUTPUT_BYTES} ]; then'
    yield f"  echo 'its outputs are together larger than the limit of {MAX_OUTPUT_BYTES // 1024} KiB' >&2"
    yield '  rm -f "$heat_outputs_path".*; exit 1'
    yield "fi"
    yield "if [ $deploy_code != 0 ]; then"
    if seconds:
        yield f"  [ $(($(date +%s) - deploy_start)) -lt {math.ceil(seconds)} ] ||"
        yield "    echo 'it was stopped at its timeout' >&2"
    yield "  exit $deploy_code"
    yield "fi"


def _check_readiness(check: Program, ready: Readiness, kept: dict[str, Any], *, once: bool) -> Iterator[str]:
    yield from _unpack(check, "ready")
    steps = [f"export {name}={quote(as_variable(value))}" for name, value in kept.items()]
    steps += [
        f'[ ! -f "$heat_outputs_path.{name}" ] || {name}=$(cat "$heat_outputs_path.{name}")' for name in kept
    ]
    # In a file, since the outputs may be secret and a command line is not.
    attempt = "; ".join([*steps, check.command])
    yield f'printf %s {quote(attempt)} >"$deploy_folder/try" || exit'
    yield f"deploy_end=$(($(date +%s) + {0 if once else math.ceil(ready.timeout)}))"
    yield f'until {_within(ready.timeout)}sh "$deploy_folder/try" >"$deploy_folder/said" 2>&1; do'
    yield f'  [ "$(date +%s)" -lt $deploy_end ] && sleep {ready.interval:g} && continue'
    yield f"  echo 'it was not ready after {ready.timeout:g} s' >&2"
    yield f'  tail -c {_SENT_BYTES} "$deploy_folder/said" >&2; exit 1'
    yield "done"


def _within(seconds: float | None) -> str:
    return f"timeout -k 2 {math.ceil(seconds)} " if seconds else ""


def _unpack(program: Program, name: str) -> Iterator[str]:
    yield f'export STACKROLL_FILES="$deploy_folder/{name}"; mkdir "$STACKROLL_FILES" || exit'
    for file, text in program.files.items():
        yield f'printf %s {quote(text)} >"$STACKROLL_FILES"/{quote(file)} || exit'
