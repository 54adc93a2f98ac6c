"""A deployment on a server that workers can reach: a component instance does what an agent would."""

import json
import re
from collections.abc import Mapping
from typing import Any

from stackroll_schemas.tasks import Verb
from stackroll_workers.guests.deployments import part_for
from stackroll_workers.guests.errands import Errand
from stackroll_workers.software.model import InstanceProperties
from stackroll_workers.software.tools import find_tool, program_for

_FILE_NAME = re.compile(r"[\w.-]{1,128}", re.ASCII)


def as_instance(verb: Verb, errand: Errand, server: str, reach: str) -> dict[str, Any]:
    """The instance's properties."""
    part = part_for(verb, errand.config) if errand.group == "component" else None
    tool, config = (part["tool"], part.get("config") or "") if part else (errand.group, errand.config)
    script = config if isinstance(config, str) else json.dumps(config)
    return {
        "server": server,
        "connect": reach,
        "tool": tool,
        **dict.fromkeys(("config", "delete", "suspend", "resume"), script),
        "inputs": {given["name"]: given["value"] for given in errand.inputs},
        "outputs": [output["name"] for output in errand.outputs],
        "options": errand.options.get(tool, errand.options) if tool == "ansible" else {},
        "as_agent": True,
    }


def require_runnable(instance: Mapping[str, Any]) -> None:
    """Raises ValueError for what only an agent's hook could do."""
    try:
        tool = find_tool(instance["tool"])
    except ValueError as error:
        raise ValueError(
            f"its server has no agent, so its config's `group` must name a tool: {error}"
        ) from None
    if strange := [name for name in instance["options"] if name not in tool.Options.model_fields]:
        raise ValueError(
            f"its server has no agent, and the tool {tool.name!r} has no option {strange[0]!r:.80}"
        )
    if unfit := [name for name in instance["outputs"] if not _FILE_NAME.fullmatch(name)]:
        raise ValueError(f"the name of its output {unfit[0]!r:.80} can have only letters, digits and _.-")
    program_for(InstanceProperties.model_validate(instance), instance["config"], {})


def as_signal(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """An agent sends only the outputs that were written."""
    return {name: value for name, value in attributes.items() if value is not None}
