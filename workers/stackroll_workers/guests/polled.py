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
from stackroll_workers.software.model import BY_POLLING, Instance, InstanceProperties, Readiness
from stackroll_workers.software.runs import MAX_STREAM_BYTES
from stackroll_workers.software.tools import Program, Script, as_variable, find_tool

_TIMED_OUT = 124
"""The exit code of timeout(1)."""


class Polled(RunByAgent, Instance[InstanceProperties]):
    """A component on a server whose agent polls. No worker has a part in it."""

    name = BY_POLLING
    awaits_signals = True
    listed_as = "deployment"

    @classmethod
    def runs_on(cls, verb: Verb, properties: Mapping[str, Any]) -> bool:
        return verb in ("create", "update") or bool(properties.get(verb))

    @classmethod
    def errand(
        cls, verb: Verb, properties: Mapping[str, Any], engine_inputs: Mapping[str, Any], earlier: Any
    ) -> Errand:
        software, script = InstanceProperties.model_validate(properties), properties.get(verb)
        tool, inputs = find_tool(software.tool), {**software.inputs, **engine_inputs}
        program = tool.program(
            script or software.config, inputs, tool.Options.model_validate(software.options)
        )
        # No input's name begins with deploy_.
        lines = ["#!/bin/sh", "deploy_folder=$(mktemp -d) || exit", """trap 'rm -rf "$deploy_folder"' EXIT"""]
        lines += _run(program, software.timeout)
        if software.ready and verb in ("create", "update"):
            kept = {name: reveal(earlier).get(name) if script else None for name in software.outputs}
            check = Script().program(software.ready.script, inputs)
            lines += _await_readiness(check, software.ready, kept)
            program = Program("", env={**check.env, **program.env})
        return Errand(
            "script",
            "\n".join([*lines, ""]),
            [variable(name, value) for name, value in program.env.items()],
            [{"name": name} for name in software.outputs],
            keeps_outputs=bool(script),
        )

    @classmethod
    def outcome(cls, errand: Errand, signal: Mapping[str, Any], secrets: set[str], earlier: Any) -> Outcome:
        ending = {
            "stdout": printed(signal, "deploy_stdout", secrets, MAX_STREAM_BYTES),
            "stderr": printed(signal, "deploy_stderr", secrets, MAX_STREAM_BYTES),
            "exit_code": signal.get("deploy_status_code"),
        }
        if failure := failure_of(signal, secrets):
            return Outcome(ending, failure)
        written = {name: as_variable(text).rstrip("\n") for name, text in errand.written(signal).items()}
        return Outcome(errand.unwritten(earlier) | written | ending)


def _run(program: Program, seconds: float | None) -> Iterator[str]:
    yield from _unpack(program, "run")
    yield f"{f'timeout {math.ceil(seconds)} ' if seconds else ''}sh -c {quote(program.command)}"
    yield "deploy_code=$?"
    if seconds:
        yield f"[ $deploy_code != {_TIMED_OUT} ] || echo 'it was stopped at its timeout' >&2"
    yield "[ $deploy_code = 0 ] || exit $deploy_code"


def _await_readiness(check: Program, ready: Readiness, kept: dict[str, Any]) -> Iterator[str]:
    yield from _unpack(check, "ready")
    steps = [f"export {name}={quote(as_variable(value))}" for name, value in kept.items()]
    steps += [
        f'[ ! -f "$heat_outputs_path.{name}" ] || {name}=$(cat "$heat_outputs_path.{name}")' for name in kept
    ]
    # In a file, since the outputs may be secret and a command line is not.
    attempt = "; ".join([*steps, check.command])
    yield f'printf %s {quote(attempt)} >"$deploy_folder/try" || exit'
    yield f"deploy_end=$(($(date +%s) + {math.ceil(ready.timeout)}))"
    yield f'until timeout {math.ceil(ready.timeout)} sh "$deploy_folder/try" >"$deploy_folder/said" 2>&1; do'
    yield f'  [ "$(date +%s)" -lt $deploy_end ] && sleep {ready.interval:g} && continue'
    yield f"  echo 'it was not ready after {ready.timeout:g} s' >&2; cat \"$deploy_folder/said\" >&2; exit 1"
    yield "done"


def _unpack(program: Program, name: str) -> Iterator[str]:
    yield f'export STACKROLL_FILES="$deploy_folder/{name}"; mkdir "$STACKROLL_FILES" || exit'
    for file, text in program.files.items():
        yield f'printf %s {quote(text)} >"$STACKROLL_FILES"/{quote(file)} || exit'
