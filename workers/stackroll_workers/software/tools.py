"""Tools: what turns a component's config and inputs into a program for its server."""

import json
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any, ClassVar

import yaml
from pydantic import Field

from stackroll_workers.resource_type import PropertyModel
from stackroll_workers.software.model import VARIABLE_NAME, Software

ENTRY_POINT_GROUP = "stackroll.tools"


@dataclass(frozen=True, slots=True)
class Program:
    command: str
    """One command for /bin/sh. Anyone on the server can see it, so inputs go in `files` or `env`."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Text by file name. While the command runs, they are in the private folder $STACKROLL_FILES."""
    env: Mapping[str, str] = field(default_factory=dict)


class Tool(ABC):
    """It runs nothing itself, so it works over every transport, and no config runs on a worker."""

    name: ClassVar[str]
    Options: ClassVar[type[PropertyModel]] = PropertyModel

    @abstractmethod
    def program(self, config: str, inputs: Mapping[str, Any], options: Any) -> Program:
        """The command must write each output to the file `$heat_outputs_path.NAME`. Raises ValueError."""


class Script(Tool):
    """A script for the interpreter in its `#!` line, or else for /bin/sh."""

    name = "script"

    def program(self, config: str, inputs: Mapping[str, Any], options: Any = None) -> Program:
        if unfit := [name for name in inputs if not VARIABLE_NAME.fullmatch(name)]:
            raise ValueError(
                f"a script cannot have the input {unfit[0]!r:.80}, since no variable has such a name"
            )
        config = _with_unix_lines(config)
        # The interpreter is called by name, since a home folder may be mounted `noexec`.
        line = re.match(r"#![ \t]*(\S.*)", config)
        interpreter = line[1].strip().split(maxsplit=1) if line else ["/bin/sh"]
        env = {name: as_variable(value) for name, value in inputs.items()}
        return Program(f'{shlex.join(interpreter)} "$STACKROLL_FILES/script"', {"script": config}, env)


def _with_unix_lines(script: str) -> str:
    """A client of the API sends a file as Windows saved it. In any other script, a CRLF is data."""
    script = script.removeprefix("\ufeff")
    return script.replace("\r\n", "\n") if script.partition("\n")[0].endswith("\r") else script


def as_variable(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


class AnsibleOptions(PropertyModel):
    tags: str | None = Field(default=None, description="Run only the tasks with these tags.")
    skip_tags: str | None = Field(default=None, description="Leave out the tasks with these tags.")
    modulepath: str | None = Field(default=None, description="Folders of modules, on the server.")


class Ansible(Tool):
    """A playbook, which the server's own ansible-playbook runs against `localhost`."""

    name = "ansible"
    Options = AnsibleOptions

    def program(self, config: str, inputs: Mapping[str, Any], options: AnsibleOptions) -> Program:
        variables = yaml.dump(dict(inputs), Dumper=_UntemplatedDumper) if inputs else ""
        variables += "heat_outputs_path: \"{{ lookup('env', 'heat_outputs_path') }}\"\n"
        settings = {
            "ANSIBLE_RUN_TAGS": options.tags,
            "ANSIBLE_SKIP_TAGS": options.skip_tags,
            "ANSIBLE_LIBRARY": options.modulepath,
            "ANSIBLE_HOST_PATTERN_MISMATCH": "error",  # Or a play for other hosts would pass.
            "ANSIBLE_DISPLAY_FAILED_STDERR": "true",  # So that the failed task is in the reason.
        }
        return Program(
            "ansible-playbook --inventory localhost, --connection local "
            '--extra-vars "@$STACKROLL_FILES/inputs.yaml" "$STACKROLL_FILES/playbook.yaml"',
            {"playbook.yaml": config, "inputs.yaml": variables},
            {name: value for name, value in settings.items() if value},
        )


class _UntemplatedDumper(yaml.SafeDumper):
    """Ansible would evaluate the Jinja in an input, unless it is tagged."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return (
            self.represent_scalar("!unsafe", text)
            if "{" in text or "#jinja2" in text
            else self.represent_str(text)
        )


_UntemplatedDumper.add_representer(str, _UntemplatedDumper.represent_text)

_BUILT_IN: dict[str, Tool] = {tool.name: tool for tool in (Script(), Ansible())}


def find_tool(name: str) -> Tool:
    """Raises ValueError."""
    if tool := _BUILT_IN.get(name) or _plug_ins().get(name):
        return tool
    raise ValueError(f"there is no tool {name!r}; there are {', '.join([*_BUILT_IN, *_plug_ins()])}")


def program_for(software: Software, script: str, engine_inputs: Mapping[str, Any]) -> Program:
    """One of the software's scripts, as its tool runs it. Raises ValueError."""
    tool = find_tool(software.tool)
    return tool.program(
        script, {**engine_inputs, **software.inputs}, tool.Options.model_validate(software.options)
    )


@cache
def _plug_ins() -> dict[str, Tool]:
    tools = [entry.load()() for entry in entry_points(group=ENTRY_POINT_GROUP)]
    return {tool.name: tool for tool in tools}
