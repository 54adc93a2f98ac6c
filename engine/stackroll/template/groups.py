"""Heat's groups of any type of resource, and the table of all groups."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stackroll.template.deployment_groups import DEPLOYMENT_GROUPS
from stackroll.template.document import Place, TemplateError
from stackroll.template.group_type import Batches, Group, GroupType
from stackroll.template.wanted import Wanted
from stackroll_workers.property_types import Boolean, Integer, String
from stackroll_workers.resource_type import PropertyModel, Text

__all__ = ["GROUP_TYPES", "Group", "GroupType", "refuse_oversize"]

_REFS = "The members' ids, as a list."
_REFS_MAP = "The members' ids, by name."
_BY_NAME = "An attribute of each member, by the member's name. The attribute's name follows."


class MemberDefinition(PropertyModel):
    type: String
    """A resource type, or a template's file."""
    properties: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


class RemovalPolicy(PropertyModel):
    resource_list: list[Text] = []
    """Names or ids of members."""


class RollingUpdate(Batches):
    min_in_service: Integer = Field(default=0, ge=0)
    """Spare members are added for a time if this needs them."""


class ResourceGroupProperties(PropertyModel):
    resource_def: MemberDefinition
    """What each member is."""
    count: Integer = Field(default=1, ge=0)
    """The number of members."""
    index_var: String = Field(default="%index%", min_length=3)
    """Text in the members' properties that becomes each member's name."""
    removal_policies: list[RemovalPolicy] = []
    """Members to remove. Unless `count` drops too, new ones take their places."""
    removal_policies_mode: Literal["append", "update"] = "append"
    """With `append`, a removed name is never used again."""


class ResourceGroupPolicy(PropertyModel):
    rolling_update: RollingUpdate | None = None
    """Change the members in batches, from the highest number down."""
    batch_create: Batches | None = None
    """Create the first members in batches."""


class ResourceGroup(GroupType[ResourceGroupProperties]):
    """A number of like resources, named 0, 1, 2 and so on. The highest numbers leave first."""

    name = "OS::Heat::ResourceGroup"
    Properties = ResourceGroupProperties
    UpdatePolicy = ResourceGroupPolicy
    attributes = {
        "refs": _REFS,
        "refs_map": _REFS_MAP,
        "attributes": _BY_NAME,
        "removed_rsrc_list": "The names that are not used any more.",
    }
    member_keys = ("resource_def", "index_var")
    member_definition = ("resource_def",)

    @classmethod
    def describe(
        cls, properties: ResourceGroupProperties, update_policy: ResourceGroupPolicy, member: Wanted
    ) -> Group:
        member.type = properties.resource_def.type
        # Only here does null leave a nested template's parameter at its default.
        member.properties = {name: value for name, value in member.properties.items() if value is not None}
        rolling, creating = update_policy.rolling_update, update_policy.batch_create
        return Group(
            properties.count,
            member,
            index_var=properties.index_var,
            removals=[name for policy in properties.removal_policies for name in policy.resource_list],
            remembers_removals=properties.removal_policies_mode == "append",
            rolling_update=rolling.policy() if rolling else None,
            batch_create=creating.policy() if creating else None,
        )


class ScaledMemberDefinition(MemberDefinition):
    deletion_policy: Annotated[
        Literal["Delete", "Retain"], BeforeValidator(lambda v: str(v).capitalize())
    ] = "Delete"
    update_policy: dict[str, Any] = {}
    description: String | None = None


class AutoScalingGroupProperties(PropertyModel):
    resource: ScaledMemberDefinition
    """What each member is."""
    min_size: Integer = Field(ge=0)
    """The fewest members."""
    max_size: Integer = Field(ge=0)
    """The most members."""
    desired_capacity: Integer | None = None
    """The size at first, and whenever this changes. Signals move the size in between."""
    cooldown: Integer | None = None
    """Seconds after the group has changed in which signals are ignored."""
    rolling_updates: RollingUpdate | None = None
    """How members change. By default one at a time."""

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.min_size > self.max_size:
            raise ValueError("min_size cannot be greater than max_size")
        if self.desired_capacity is not None and not self.min_size <= self.desired_capacity <= self.max_size:
            raise ValueError("desired_capacity must be between min_size and max_size")
        return self


class AutoScalingGroup(GroupType[AutoScalingGroupProperties]):
    """Like resources whose number a ScalingPolicy changes. Failed members leave first, then the oldest."""

    name = "OS::Heat::AutoScalingGroup"
    Properties = AutoScalingGroupProperties
    attributes = {
        "current_size": "The number of members.",
        "outputs": _BY_NAME,
        "outputs_list": "An attribute of each member, oldest first. The attribute's name follows.",
        "refs": _REFS,
        "refs_map": _REFS_MAP,
    }
    passes_on_in_heat = False
    member_keys = member_definition = ("resource",)
    size_of_one = {"min_size": 1, "max_size": 1}

    @classmethod
    def describe(cls, properties: AutoScalingGroupProperties, update_policy: Any, member: Wanted) -> Group:
        stated = properties.resource
        member.type, member.deletion_policy = stated.type, stated.deletion_policy
        member.update_policy = stated.update_policy
        return Group(
            properties.desired_capacity,
            member,
            bounds=(properties.min_size, properties.max_size),
            cooldown=max(0, properties.cooldown or 0),
            oldest_leaves_first=True,
            rolling_update=(properties.rolling_updates or RollingUpdate()).policy(),
        )


class ResourceChainProperties(PropertyModel):
    resources: list[String]
    """The type or template file of each member."""
    resource_properties: dict[str, Any] | None = None
    """Given to every member."""
    concurrent: Boolean = False
    """Whether a member may start before the one ahead of it is complete."""


class ResourceChain(GroupType[ResourceChainProperties]):
    """Resources of different types with the same properties, made one after another and named 0, 1, 2."""

    name = "OS::Heat::ResourceChain"
    Properties = ResourceChainProperties
    attributes = {"refs": _REFS, "attributes": _BY_NAME}
    member_keys = ("resources", "resource_properties")
    member_properties = "resource_properties"

    @classmethod
    def describe(cls, properties: ResourceChainProperties, update_policy: Any, member: Wanted) -> Group:
        types = properties.resources
        return Group(len(types), member, member_types=types, sequential=not properties.concurrent)


_OF_ANY_TYPE: tuple[type[GroupType[Any]], ...] = (AutoScalingGroup, ResourceChain, ResourceGroup)
GROUP_TYPES = {kind.name: kind for kind in _OF_ANY_TYPE + DEPLOYMENT_GROUPS}


def refuse_oversize(size: int, limit: int, place: Place) -> None:
    if size > limit:
        raise TemplateError(
            f"the stack would have more resources than the limit max_resources ({limit})", place
        )
