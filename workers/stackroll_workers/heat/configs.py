"""Types that hold a script or other configuration, for something else to run."""

import json
from collections.abc import Mapping, Set
from typing import Any, Literal

import yaml

from stackroll_workers.property_types import Boolean, String
from stackroll_workers.resource_type import Change, Computed, P, PropertyModel


class Config(Computed[P]):
    """A config never changes, so that its id stands for its content."""

    attributes = {"config": "The configuration."}
    inlined_attribute = "config"

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        return Change.REPLACE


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


class _ToolProperties(PropertyModel):
    group: String = "Heat::Ungrouped"
    """The tool that is to run it, such as `script`."""
    inputs: list[ConfigInput] | None = None
    """The values that it takes."""
    outputs: list[ConfigOutput] | None = None
    """The values that it gives."""
    options: dict[str, Any] | None = None
    """Settings for the tool."""


class SoftwareConfigProperties(_ToolProperties):
    config: String | None = None
    """The script or manifest."""


class SoftwareConfig(Config[SoftwareConfigProperties]):
    """A script or manifest, with its inputs and outputs."""

    name = "OS::Heat::SoftwareConfig"
    Properties = SoftwareConfigProperties

    @classmethod
    def compute(cls, want: SoftwareConfigProperties) -> dict[str, Any]:
        return {"config": want.config}

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        return {"config": properties["config"]}


class StructuredConfigProperties(_ToolProperties):
    config: dict[str, Any] | None = None
    """The configuration. `{get_input: NAME}` in it is left as it is."""


class StructuredConfig(Config[StructuredConfigProperties]):
    """A software config that is a map, and not text."""

    name = "OS::Heat::StructuredConfig"
    Properties = StructuredConfigProperties

    @classmethod
    def compute(cls, want: StructuredConfigProperties) -> dict[str, Any]:
        return {"config": want.config}

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        return {"config": properties["config"]}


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
