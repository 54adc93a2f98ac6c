"""OS::Heat::DeployedServer."""

from typing import Any

from pydantic import Field

from stackroll_workers.guests.boot import ConfigTransport, collector_settings
from stackroll_workers.guests.errands import Addressed
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import Computed, PropertyModel
from stackroll_workers.software.model import Reachable


class SwiftData(PropertyModel):
    container: String | None = Field(default=None, min_length=1)
    object: String | None = Field(default=None, min_length=1)


class DeployedServerProperties(PropertyModel):
    name: String | None = None
    """By default, one is made from the names of the stack and the resource."""
    metadata: dict[str, Any] | None = None
    """Ignored, as in Heat."""
    software_config_transport: ConfigTransport = "POLL_SERVER_CFN"
    """With each of them, the agent polls the same signed URL."""
    deployment_swift_data: SwiftData = SwiftData()
    """Ignored, since Swift is not used."""


class DeployedServer(Reachable, Addressed, Computed[DeployedServerProperties]):
    """A machine that exists already. Give its os-collect-config the settings, and it takes deployments."""

    name = "OS::Heat::DeployedServer"
    Properties = DeployedServerProperties
    attributes = {"name": "The server's name.", "os_collect_config": "The settings for its agent."}
    purpose = "metadata"

    @classmethod
    def compute(cls, want: DeployedServerProperties) -> dict[str, Any]:
        return {"name": want.name}

    @classmethod
    def attributes_at(cls, url: str) -> dict[str, Any]:
        return {"os_collect_config": collector_settings(url)}
