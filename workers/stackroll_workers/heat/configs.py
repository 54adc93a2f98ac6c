"""Types that hold a script or other configuration, for something else to run."""

import json
from collections.abc import Mapping, Set
from typing import Any, ClassVar, Literal, Self

import yaml
from pydantic import Field, model_validator

from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import Change, Computed, P, PropertyModel


class Config(Computed[P]):
    """A config never changes, so that its id stands for its content."""

    attributes = {"config": "The configuration."}
    inlined_attribute: ClassVar[str | None] = "config"
    listed_as = "config"

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        return Change.REPLACE

    @classmethod
    def content(cls, properties: Mapping[str, Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
        """What a deployment takes from it."""
        return {
            "group": properties.get("group", "Heat::Ungrouped"),
            "config": attributes.get("config"),
            "inputs": properties.get("inputs") or [],
            "outputs": properties.get("outputs") or [],
            "options": properties.get("options") or {},
        }


class _Port(PropertyModel):
    name: String
    description: String | None = None
    type: Literal["String", "Number", "CommaDelimitedList", "Json", "Boolean"] = "String"


class ConfigInput(_Port):
    default: Any = None
    replace_on_change: Boolean = False


class ConfigOutput(_Port):
    error_output: Boolean = False
    """A value in this output means that the run failed."""


class _Interface(PropertyModel):
    inputs: list[ConfigInput] | None = None
    """The values that it takes."""
    outputs: list[ConfigOutput] | None = None
    """The values that it gives."""
    options: dict[str, Any] | None = None
    """Settings for the tool."""


class _ToolProperties(_Interface):
    group: String = "Heat::Ungrouped"
    """The tool that is to run it, such as `script`."""


class _Verbatim(Config[P]):
    """Its attribute `config` is the property of that name."""

    @classmethod
    def compute(cls, want: P) -> dict[str, Any]:
        return {"config": dict(want)["config"]}

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        return {"config": properties["config"]}


class SoftwareConfigProperties(_ToolProperties):
    config: String | None = None
    """The script or manifest."""


class SoftwareConfig(_Verbatim[SoftwareConfigProperties]):
    """A script or manifest, with its inputs and outputs."""

    name = "OS::Heat::SoftwareConfig"
    Properties = SoftwareConfigProperties


class StructuredConfigProperties(_ToolProperties):
    config: dict[str, Any] | None = None
    """The configuration. `{get_input: NAME}` in it is left as it is."""


class StructuredConfig(_Verbatim[StructuredConfigProperties]):
    """A software config that is a map, and not text."""

    name = "OS::Heat::StructuredConfig"
    Properties = StructuredConfigProperties


class ActionConfig(PropertyModel):
    actions: list[String] = Field(default=["CREATE", "UPDATE"], min_length=1)
    """Such as CREATE, UPDATE, SUSPEND, RESUME and DELETE."""
    config: String | None = None
    """The script or manifest."""
    tool: String
    """The agent's hook that is to run it, such as `script`."""


class SoftwareComponentProperties(_Interface):
    configs: list[ActionConfig] = Field(min_length=1)
    """At most one for each action."""

    @model_validator(mode="after")
    def _one_for_each_action(self) -> Self:
        actions = [action for part in self.configs for action in set(part.actions)]
        if len(set(actions)) < len(actions):
            raise ValueError("an action can have only one config")
        return self


class SoftwareComponent(Config[SoftwareComponentProperties]):
    """A software config with a script for each action of its deployments."""

    name = "OS::Heat::SoftwareComponent"
    Properties = SoftwareComponentProperties
    attributes = {"configs": "The configs, as they were given."}
    inlined_attribute = None

    @classmethod
    def compute(cls, want: SoftwareComponentProperties) -> dict[str, Any]:
        return {"configs": want.model_dump()["configs"]}

    @classmethod
    def content(cls, properties: Mapping[str, Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
        own = {"group": "component", "config": {"configs": properties["configs"]}}
        return super().content(properties, attributes) | own


class CloudConfigProperties(PropertyModel):
    cloud_config: dict[str, Any] | None = None
    """What cloud-init is to do."""


class CloudConfig(Config[CloudConfigProperties]):
    """A `#cloud-config` document for cloud-init."""

    name = "OS::Heat::CloudConfig"
    Properties = CloudConfigProperties

    @classmethod
    def compute(cls, want: CloudConfigProperties) -> dict[str, Any]:
        unshared = json.loads(json.dumps(want.cloud_config))  # Or a value used twice would become an alias.
        return {"config": f"#cloud-config\n{yaml.dump(unshared, Dumper=yaml.CSafeDumper)}"}
