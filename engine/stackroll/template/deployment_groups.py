"""Heat's groups of deployments: one for each entry of a map of servers."""

from dataclasses import replace
from typing import Any, ClassVar

from stackroll.template.document import TemplateError
from stackroll.template.group_type import Batches, Group, GroupType
from stackroll.template.properties import normalise
from stackroll.template.wanted import Undetermined, Wanted, entries
from stackroll_schemas.values import UNKNOWN, is_unknown, reveal
from stackroll_workers.guests.deployments import (
    DeploymentSettings,
    SoftwareDeployment,
    StructuredDeployment,
    StructureSettings,
)
from stackroll_workers.property_types import String
from stackroll_workers.resource_type import PropertyModel


class DeploymentGroupProperties(DeploymentSettings):
    servers: dict[str, String]
    """The servers' ids. Each key names a member, so it should stay with its server."""


class StructuredGroupProperties(DeploymentGroupProperties, StructureSettings):
    pass


class DeploymentGroupPolicy(PropertyModel):
    rolling_update: Batches | None = None
    """Change the members in batches."""
    batch_create: Batches | None = None
    """Create the first members in batches."""


class SoftwareDeploymentGroup(GroupType[DeploymentGroupProperties]):
    """A SoftwareDeployment on each of several servers. Any output of its config is a map by member."""

    name = "OS::Heat::SoftwareDeploymentGroup"
    Properties: ClassVar[type[PropertyModel]] = DeploymentGroupProperties
    UpdatePolicy = DeploymentGroupPolicy
    member_type: ClassVar[str] = SoftwareDeployment.name
    attributes = {
        "deploy_stdouts": "What each member printed, by name.",
        "deploy_stderrs": "The same, of its standard error.",
        "deploy_status_codes": "Each member's exit code, by name.",
    }
    plurals = {name: name.removesuffix("s") for name in attributes}

    @classmethod
    def read(cls, wanted: Wanted, owner: str) -> Group:
        place = wanted.place / "properties"
        stated = normalise(cls.Properties, wanted.properties, place, owner)
        policy = normalise(
            cls.UpdatePolicy, wanted.update_policy, wanted.place / "update_policy", owner, "policy"
        )
        if is_unknown(policy):
            raise Undetermined
        servers = entries(stated["servers"], "servers", place / "servers")
        if any(not name or "/" in name or not name.isprintable() for name in servers):
            raise TemplateError(
                "a key of servers names a member, so it must be text with no '/'", place / "servers"
            )
        member = Wanted(cls.member_type, wanted.place, {n: v for n, v in stated.items() if n != "servers"})
        group = cls.describe(servers, DeploymentGroupPolicy.model_validate(reveal(policy)), member)
        return replace(group, stated=stated)

    @classmethod
    def describe(cls, properties: Any, update_policy: DeploymentGroupPolicy, member: Wanted) -> Group:
        """`properties` is only the map of servers, whose ids may not be known yet."""
        rolling, creating = update_policy.rolling_update, update_policy.batch_create
        return Group(
            len(properties),
            member,
            own_properties={name: {"server": server} for name, server in properties.items()},
            rolling_update=rolling.policy() if rolling else None,
            batch_create=creating.policy() if creating else None,
        )

    @classmethod
    def sample(cls, wanted: Wanted, owner: str) -> Group:
        properties = wanted.properties | {"servers": {"0": UNKNOWN}}
        return cls.read(replace(wanted, properties=properties, update_policy={}), owner)


class StructuredDeploymentGroup(SoftwareDeploymentGroup):
    """A StructuredDeployment on each of several servers."""

    name = "OS::Heat::StructuredDeploymentGroup"
    Properties = StructuredGroupProperties
    member_type = StructuredDeployment.name


class SoftwareDeployments(SoftwareDeploymentGroup):
    """The old name of OS::Heat::SoftwareDeploymentGroup."""

    name = "OS::Heat::SoftwareDeployments"


class StructuredDeployments(StructuredDeploymentGroup):
    """The old name of OS::Heat::StructuredDeploymentGroup."""

    name = "OS::Heat::StructuredDeployments"


DEPLOYMENT_GROUPS: tuple[type[GroupType[Any]], ...] = (
    SoftwareDeploymentGroup,
    SoftwareDeployments,
    StructuredDeploymentGroup,
    StructuredDeployments,
)
