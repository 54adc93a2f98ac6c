"""A component instance: one piece of software on one server, however that server is reached.

Each way of reaching a server has a resource type, and so a queue, of its own. Only the engine makes
resources of these types, so a template cannot choose where its scripts run.
"""

import re
from collections.abc import Mapping, Set
from typing import Annotated, Any, Final

from pydantic import AfterValidator, Field, model_validator

from stackroll_workers.output import RunsScripts
from stackroll_workers.property_types import Seconds
from stackroll_workers.resource_type import Change, ForcesReplacement, Managed, P, PropertyModel

LOCAL: Final = "local"
POLLING: Final = "poll"

OVER_SSH: Final = "Component::SSH"
ON_THE_WORKER: Final = "Component::Local"
BY_POLLING: Final = "Component::Polled"

RUN_ATTRIBUTES: Final = {
    "stdout": "The end of what the last script printed, with secrets masked.",
    "stderr": "The same, of its standard error.",
    "exit_code": "Its exit code.",
}
AGENT_ATTRIBUTES: Final = ("deploy_stdout", "deploy_stderr", "deploy_status_code")
"""What an agent, and so a deployment, calls the same three."""
UNREADY: Final = "its readiness check fails"
VARIABLE_NAME: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_ONLY_FOR_LATER = {"delete", "suspend", "resume", "ready", "repeatable", "stateful", "timeout", "connect"}


class Reachable:
    """Mixed into a resource type whose objects are servers that can host components."""

    @classmethod
    def reach(cls, properties: Mapping[str, Any]) -> Any:
        """POLLING, LOCAL, `ssh://user@host`, or None if there is no way. In a plan it may be UNKNOWN.

        LOCAL and an SSH address must come from an admin, never from what a template can write.
        """
        return POLLING

    @classmethod
    def wipes(cls, new: Mapping[str, Any], changed: Set[str]) -> bool:
        """Whether this update in place loses what was installed. In a plan, `new` may hold UNKNOWN."""
        return False


def instance_type(connect: object) -> str:
    """The type for a server whose `reach` is `connect`. In a plan that may be UNKNOWN, and any will do."""
    return ON_THE_WORKER if connect == LOCAL else BY_POLLING if connect == POLLING else OVER_SSH


def engine_inputs(action: str, server: str, stack: str, stack_id: str, resource: str) -> dict[str, str]:
    return {
        "deploy_server_id": server,
        "deploy_action": action,
        "deploy_stack_id": f"{stack}/{stack_id}",
        "deploy_resource_name": resource,
    }


def _fit_for_a_variable(name: str) -> str:
    if not VARIABLE_NAME.fullmatch(name):
        raise ValueError("a name must be up to 128 letters, digits and _, and not begin with a digit")
    return name


def _not_set_by_the_engine(name: str) -> str:
    if name == "heat_outputs_path" or name.startswith(("deploy_", "STACKROLL_")):
        raise ValueError("the engine sets heat_outputs_path, and names that begin with deploy_ or STACKROLL_")
    return name


_Name = Annotated[str, AfterValidator(_fit_for_a_variable)]
_Time = Annotated[Seconds, Field(gt=0)]


class Readiness(PropertyModel):
    script: str
    """Run by the `script` tool, with the inputs and outputs as its variables, until it exits with 0."""
    timeout: _Time = 60
    """How long it may take in all."""
    interval: _Time = 1
    """The pause between tries."""

    @model_validator(mode="before")
    @classmethod
    def _script_alone(cls, given: Any) -> Any:
        if not isinstance(given, str | dict | cls):
            raise ValueError("it should be a script, or a map with the key 'script'")
        return {"script": given} if isinstance(given, str) else given


class Software(PropertyModel):
    """What a template says of a component."""

    tool: str = "script"
    """What runs `config`, `update` and `delete`: `script`, `ansible` or a plug-in."""
    config: str
    """Runs on creation and, if there is no `update`, on every change."""
    update: str | None = None
    """Runs on a change."""
    delete: str | None = None
    """Runs on deletion. After a failed creation it runs too, and may then fail without harm."""
    suspend: str | None = None
    """Runs when the stack is suspended."""
    resume: str | None = None
    """Runs when it is resumed."""
    ready: Readiness | None = None
    """What must pass before the instance is complete."""
    inputs: dict[Annotated[_Name, AfterValidator(_not_set_by_the_engine)], Any] = {}
    """Variables for the scripts."""
    outputs: list[_Name] = Field(default=[], max_length=100)
    """Attributes, each of which a script writes to the file `$heat_outputs_path.NAME`."""
    options: dict[str, Any] = {}
    """Settings for the tool."""
    timeout: _Time | None = None
    """When a script is stopped. By default, what is left of the stack's timeout."""
    repeatable: bool = False
    """Whether a script may run again when nobody can tell how far it got."""
    stateful: bool = False
    """Whether `delete` loses data. A rollback then holds and does not run it."""


class InstanceProperties(Software):
    server: Annotated[str, ForcesReplacement]
    """The server's physical id."""
    connect: str
    """What the server's type gave as its `reach`."""
    inputs: dict[str, Any] = {}
    outputs: list[str] = []
    """A deployment's names are freer than a component's."""
    as_agent: bool = False
    """For a deployment: give AGENT_ATTRIBUTES, and leave all text as it was written."""


class Instance(RunsScripts, Managed[P]):
    """What the types of all transports share. Its attributes are its outputs and RUN_ATTRIBUTES."""

    Properties = InstanceProperties
    attributes = None
    retried_in_place = True
    log_attributes = frozenset({"stdout", "stderr"})

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        if changed and changed <= _ONLY_FOR_LATER:
            return Change.RECORD
        return super().change(new, changed)

    @classmethod
    def is_stateful(cls, properties: Mapping[str, Any]) -> bool:
        return bool(properties.get("stateful"))
