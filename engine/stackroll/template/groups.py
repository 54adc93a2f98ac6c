"""Types whose members are made from a definition in their properties."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from stackroll.rollout.policy import RolloutPolicy, heat_policy
from stackroll.template.document import Place, TemplateError
from stackroll.template.properties import normalise
from stackroll.template.wanted import Undetermined, Wanted, entries
from stackroll_schemas.values import Secret, Value, is_unknown, reveal
from stackroll_workers.resource_type import PropertyModel, Text

P = TypeVar("P", bound=PropertyModel)


@dataclass(slots=True)
class Group:
    """What a group's properties ask for, in the same terms for every type of group."""

    size: int | None
    """None leaves the size as it is, within the bounds."""
    member: Wanted
    bounds: tuple[int, int] | None = None
    index_var: str | None = None
    removals: list[str] = field(default_factory=list)
    """Names or ids of members that must go."""
    remembers_removals: bool = True
    oldest_leaves_first: bool = False
    sequential: bool = False
    member_types: list[str] | None = None
    """If the members differ in type, that of each."""
    rolling_update: RolloutPolicy | None = None
    batch_create: RolloutPolicy | None = None

    def wanted(self, name: str) -> Wanted:
        member = self.member
        properties = (
            _substitute(member.properties, self.index_var, name) if self.index_var else member.properties
        )
        kind = self.member_types[int(name)] if self.member_types else member.type
        return Wanted(kind, member.place, properties, member.metadata)


class GroupType(ABC, Generic[P]):
    name: ClassVar[str]
    Properties: ClassVar[type[PropertyModel]]
    UpdatePolicy: ClassVar[type[PropertyModel]] = PropertyModel
    attributes: ClassVar[Mapping[str, str]]
    """The group's own. Any other name is passed on to the members."""
    member_definition: ClassVar[tuple[str, ...]] = ()
    """The path to the map that describes the members."""
    member_properties: ClassVar[str] = "properties"
    """The key, in that map, of what is passed on unread, and so may be secret or not known yet."""

    @classmethod
    def read(cls, wanted: Wanted, owner: str) -> Group:
        place, member_place = wanted.place / "properties", wanted.place / "properties"
        for step in cls.member_definition:
            member_place /= step
        outline, properties = _split(
            wanted.properties, (*cls.member_definition, cls.member_properties), place
        )
        outline, metadata = _split(outline, (*cls.member_definition, "metadata"), place)
        outline = normalise(cls.Properties, outline, place, owner)
        policy = normalise(
            cls.UpdatePolicy, wanted.update_policy, wanted.place / "update_policy", owner, "policy"
        )
        if is_unknown([outline, policy]):
            raise Undetermined
        parsed: Any = cls.Properties.model_validate(reveal(outline))
        member = Wanted("", member_place, properties, metadata)
        return cls.describe(parsed, cls.UpdatePolicy.model_validate(reveal(policy)), member)

    @classmethod
    @abstractmethod
    def describe(cls, properties: P, update_policy: Any, member: Wanted) -> Group:
        """`member` has its properties and metadata, and needs its type."""


class MemberDefinition(PropertyModel):
    type: str
    properties: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


class RemovalPolicy(PropertyModel):
    resource_list: list[Text] = []


class ResourceGroupProperties(PropertyModel):
    resource_def: MemberDefinition
    """The members' type, properties and metadata."""
    count: int = Field(default=1, ge=0)
    index_var: str = Field(default="%index%", min_length=3)
    """Text in the members' properties that becomes each member's name."""
    removal_policies: list[RemovalPolicy] = []
    """Members to remove, by name or id."""
    removal_policies_mode: Literal["append", "update"] = "append"
    """With `append`, a removed name is never used again."""


class BatchCreate(PropertyModel):
    max_batch_size: int = Field(default=1, ge=1)
    pause_time: float = Field(default=0, ge=0)


class RollingUpdate(BatchCreate):
    min_in_service: int = Field(default=0, ge=0)


class ResourceGroupPolicy(PropertyModel):
    rolling_update: RollingUpdate | None = None
    batch_create: BatchCreate | None = None


class ResourceGroup(GroupType[ResourceGroupProperties]):
    """A number of like resources, named 0, 1, 2 and so on."""

    name = "OS::Heat::ResourceGroup"
    Properties = ResourceGroupProperties
    UpdatePolicy = ResourceGroupPolicy
    attributes = {
        "refs": "The members' ids, as a list.",
        "refs_map": "The members' ids, by name.",
        "attributes": "An attribute of each member, by the member's name.",
        "removed_rsrc_list": "The names that are not used any more.",
    }
    member_definition = ("resource_def",)

    @classmethod
    def describe(
        cls, properties: ResourceGroupProperties, update_policy: ResourceGroupPolicy, member: Wanted
    ) -> Group:
        member.type = properties.resource_def.type
        rolling, creating = update_policy.rolling_update, update_policy.batch_create
        return Group(
            properties.count,
            member,
            index_var=properties.index_var,
            removals=[name for policy in properties.removal_policies for name in policy.resource_list],
            remembers_removals=properties.removal_policies_mode == "append",
            rolling_update=heat_policy(**rolling.model_dump()) if rolling else None,
            batch_create=heat_policy(**creating.model_dump()) if creating else None,
        )


GROUP_TYPES: dict[str, type[GroupType[Any]]] = {kind.name: kind for kind in (ResourceGroup,)}


def _split(
    value: dict[str, Value], path: tuple[str, ...], place: Place
) -> tuple[dict[str, Value], dict[str, Value]]:
    """The map without what is at the path, and what is there."""
    step, rest = path[0], path[1:]
    if value.get(step) is None:
        return value, {}
    inner = entries(value[step], step, place / step)
    if not rest:
        return {key: item for key, item in value.items() if key != step}, inner
    outline, found = _split(inner, rest, place / step)
    return value | {step: outline}, found


def _substitute(value: Value, placeholder: str, name: str) -> Value:
    kind = type(value)
    if kind is str:
        return value.replace(placeholder, name)
    if kind is dict:
        return {key: _substitute(item, placeholder, name) for key, item in value.items()}
    if kind is list:
        return [_substitute(item, placeholder, name) for item in value]
    return value.part(_substitute(value.value, placeholder, name)) if kind is Secret else value


def refuse_oversize(size: int, limit: int, place: Place) -> None:
    if size > limit:
        raise TemplateError(
            f"the stack would have more resources than the limit max_resources ({limit})", place
        )
