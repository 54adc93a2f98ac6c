"""Heat's deployments: a config, run on a server at the actions that they name."""

from collections.abc import Mapping, Set
from typing import Annotated, Any, Final, Literal

from pydantic import Field

from stackroll_schemas.tasks import Verb
from stackroll_schemas.values import reveal
from stackroll_workers.guests.errands import Errand, Outcome, RunByAgent, failure_of, printed, variable
from stackroll_workers.guests.wait_conditions import SignalTransport
from stackroll_workers.output import REASON_BYTES, RunsScripts
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import Change, ForcesReplacement, P, PropertyModel, ResourceType
from stackroll_workers.software.model import AGENT_ATTRIBUTES

CONTENT: Final = "$config"
"""The key under which the engine keeps what the config holds, among a deployment's properties."""
REACH: Final = "$reach"
"""The same, for how its server is reached."""

ServerId = Annotated[String, Field(pattern=r"^[^\x00-\x1f]{1,255}$")]


class DeploymentSettings(PropertyModel):
    config: String | None = None
    """The id of a software config, of this stack or made through the API."""
    input_values: dict[str, Any] | None = None
    """Values for the config's inputs, and any others."""
    actions: list[Literal["CREATE", "UPDATE", "DELETE", "SUSPEND", "RESUME"]] = ["CREATE", "UPDATE"]
    """When it runs. A SoftwareComponent says that itself."""
    name: String | None = None
    """An agent runs its deployments in the order of their names."""
    signal_transport: Annotated[SignalTransport, ForcesReplacement] = "CFN_SIGNAL"
    """NO_SIGNAL does not wait for the agent. With the others it answers at a signed URL."""


class StructureSettings(PropertyModel):
    input_key: Annotated[String, ForcesReplacement] = "get_input"
    """In the config, a map with only this key is replaced by the input that it names."""
    input_values_validate: Annotated[Literal["LAX", "STRICT"], ForcesReplacement] = "LAX"
    """STRICT fails if there is no such input. LAX gives null."""


class DeploymentProperties(DeploymentSettings):
    server: Annotated[ServerId, ForcesReplacement]
    """The id of a server whose agent polls, or of a Fleet::Server of this stack."""


class StructuredDeploymentProperties(DeploymentProperties, StructureSettings):
    pass


class Deployment(RunByAgent, RunsScripts, ResourceType[P]):
    """If a worker can reach its server, it is sent to one as a component instance."""

    attributes = None
    listed_as = "deployment"
    awaits_signals = retried_in_place = stays_on_offer = True

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        return Change.RECORD if changed == {REACH} else super().change(new, changed)

    @classmethod
    def outgrows(cls, old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
        if not all(
            type(side.get(key) or {}) is dict for side in (old, new) for key in (CONTENT, "input_values")
        ):
            return False  # In a plan, which then does not call its update certain.
        before = {given["name"]: given["value"] for given in _inputs(old)}
        return any(
            given.get("replace_on_change") and before.get(given["name"], given["value"]) != given["value"]
            for given in _inputs(new)
        )

    @classmethod
    def runs_on(cls, verb: Verb, properties: Mapping[str, Any]) -> bool:
        content = properties[CONTENT]
        if content.get("group") == "component":
            return part_for(verb, content["config"]) is not None
        return verb.upper() in properties["actions"]

    @classmethod
    def errand(
        cls, verb: Verb, properties: Mapping[str, Any], engine_inputs: Mapping[str, Any], earlier: Any
    ) -> Errand:
        content, transport = properties[CONTENT], properties["signal_transport"]
        injected = {**engine_inputs, "deploy_signal_transport": transport}
        inputs = [*_inputs(properties), *(variable(*item) for item in injected.items())]
        return Errand(
            content.get("group") or "Heat::Ungrouped",
            cls.derive(properties, {given["name"]: given["value"] for given in inputs}),
            inputs,
            content.get("outputs") or [],
            content.get("options") or {},
            properties["name"] or content.get("name"),
            awaited=transport != "NO_SIGNAL",
        )

    @classmethod
    def derive(cls, properties: Mapping[str, Any], inputs: Mapping[str, Any]) -> Any:
        """The config as it is run. Raises ValueError."""
        return properties[CONTENT].get("config") or ""

    @classmethod
    def outcome(cls, verb: Verb, errand: Errand, signal: Mapping[str, Any], earlier: Any) -> Outcome:
        written = errand.written(signal)
        errors = [o["name"] for o in errand.outputs if o.get("error_output") and o["name"] in written]
        faults = [
            failure_of(signal),
            *(f"{n}: {printed(signal, n, REASON_BYTES)}" for n in errors),
        ]
        attributes = (
            errand.unwritten(earlier) | written | {name: signal.get(name) for name in AGENT_ATTRIBUTES}
        )
        return Outcome(attributes, "; ".join(filter(None, faults)) or None)


class SoftwareDeployment(Deployment[DeploymentProperties]):
    """Runs a config on a server.

    Its attributes are the config's outputs, `deploy_stdout`, `deploy_stderr` and `deploy_status_code`.
    """

    name = "OS::Heat::SoftwareDeployment"
    Properties = DeploymentProperties


class StructuredDeployment(Deployment[StructuredDeploymentProperties]):
    """A SoftwareDeployment that puts the inputs into its config, in place of each `{get_input: NAME}`."""

    name = "OS::Heat::StructuredDeployment"
    Properties = StructuredDeploymentProperties

    @classmethod
    def derive(cls, properties: Mapping[str, Any], inputs: Mapping[str, Any]) -> Any:
        key, strict = properties["input_key"], properties["input_values_validate"] == "STRICT"

        def fill(part: Any) -> Any:
            if type(part) is list:
                return list(map(fill, part))
            if type(part) is not dict:
                return part
            if len(part) != 1 or type(name := part.get(key)) is not str:
                return {inner: fill(item) for inner, item in part.items()}
            if strict and name not in inputs:
                raise ValueError(f"its config reads the input {name!r}, which it is not given")
            return inputs.get(name)

        return fill(properties[CONTENT].get("config")) or {}


def attribute_names(properties: Mapping[str, Any]) -> list[str] | None:
    """None if the deployment's config is not known."""
    if type(content := properties.get(CONTENT)) is not dict:
        return None
    return [*AGENT_ATTRIBUTES, *(output["name"] for output in reveal(content.get("outputs")) or ())]


def _inputs(properties: Mapping[str, Any]) -> list[dict[str, Any]]:
    values, declared = properties["input_values"] or {}, properties[CONTENT].get("inputs") or ()
    names = {given["name"] for given in declared}
    return [
        *(
            {"type": "String", **given, "value": values.get(given["name"], given.get("default"))}
            for given in declared
        ),
        *(variable(name, value) for name, value in values.items() if name not in names),
    ]


def part_for(verb: Verb, component: Mapping[str, Any]) -> dict[str, Any] | None:
    return next((part for part in component["configs"] if verb.upper() in part.get("actions", ())), None)
