"""What all types of group have in common: members that are made from a definition in their properties."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import Field

from stackroll.rollout.policy import RolloutPolicy, heat_policy
from stackroll.template.document import Place
from stackroll.template.properties import normalise
from stackroll.template.wanted import Undetermined, Wanted, entries
from stackroll_schemas.values import Secret, Value, is_unknown, reveal
from stackroll_workers.property_types import Integer
from stackroll_workers.resource_type import PropertyModel

P = TypeVar("P", bound=PropertyModel)
_Indexer = Callable[[str], Value]
_BULKY = 2000
"""Characters."""


class Batches(PropertyModel):
    max_batch_size: Integer = Field(default=1, ge=1)
    pause_time: float = Field(default=0, ge=0)
    """Seconds between batches."""

    def policy(self) -> RolloutPolicy:
        return heat_policy(**self.model_dump())


@dataclass
class Group:
    """What a group's properties ask for, in the same terms for every type of group."""

    size: int | None
    """None leaves the size as it is, within the bounds."""
    member: Wanted
    bounds: tuple[int, int] | None = None
    cooldown: float = 0
    index_var: str | None = None
    removals: list[str] = field(default_factory=list)
    """Names or ids of members that must go."""
    remembers_removals: bool = True
    oldest_leaves_first: bool = False
    sequential: bool = False
    member_types: list[str] | None = None
    """If the members differ in type, that of each."""
    own_properties: dict[str, dict[str, Value]] | None = None
    """If the template names the members, what each has of its own."""
    rolling_update: RolloutPolicy | None = None
    batch_create: RolloutPolicy | None = None
    stated: dict[str, Value] = field(default_factory=dict)
    """The group's properties, as they are stored."""

    @property
    def fixed_names(self) -> list[str] | None:
        """The members, if the template says what each is. Then none can stand in for another."""
        if self.member_types is not None:
            return [str(index) for index in range(len(self.member_types))]
        return None if self.own_properties is None else list(self.own_properties)

    def type_of(self, name: str) -> str:
        return self.member_types[int(name)] if self.member_types else self.member.type

    def wanted(self, name: str) -> Wanted:
        properties = self._indexed(name) if self._indexed else self.member.properties
        if self.own_properties:
            properties = properties | self.own_properties[name]
        return replace(self.member, type=self.type_of(name), properties=properties)

    @cached_property
    def bulky(self) -> set[str]:
        """The properties that are large, and the same for every member."""
        return {
            name
            for name, value in self.member.properties.items()
            if len(repr(reveal(value))) > _BULKY and not (self.index_var and _indexer(value, self.index_var))
        }

    @cached_property
    def _indexed(self) -> _Indexer | None:
        return _indexer(self.member.properties, self.index_var) if self.index_var else None


class GroupType(ABC, Generic[P]):
    name: ClassVar[str]
    Properties: ClassVar[type[PropertyModel]]
    UpdatePolicy: ClassVar[type[PropertyModel]] = PropertyModel
    attributes: ClassVar[Mapping[str, str]]
    """The group's own. Any other name is passed on to the members."""
    plurals: ClassVar[Mapping[str, str] | None] = None
    """If set, every attribute is a map by member. These are the members' names for the group's own."""
    passes_on_in_heat: ClassVar[bool] = True
    """If not, other names are passed on only in stackroll's own version of the language."""
    member_keys: ClassVar[tuple[str, ...]] = ()
    """The properties that say what the members are."""
    size_of_one: ClassVar[dict[str, int]] = {}
    member_definition: ClassVar[tuple[str, ...]] = ()
    """The path to the map that describes the members."""
    member_properties: ClassVar[str] = "properties"
    """The key, in that map, of what is passed on unread, and so may be secret or not known yet."""

    @classmethod
    def read(cls, wanted: Wanted, owner: str) -> Group:
        place = member_place = wanted.place / "properties"
        path = cls.member_definition
        for step in path:
            member_place /= step
        outline, properties = _split(wanted.properties, (*path, cls.member_properties), place)
        outline, metadata = _split(outline, (*path, "metadata"), place) if path else (outline, {})
        outline = normalise(cls.Properties, outline, place, owner)
        policy = normalise(
            cls.UpdatePolicy, wanted.update_policy, wanted.place / "update_policy", owner, "policy"
        )
        if is_unknown([outline, policy]):
            raise Undetermined
        parsed: Any = cls.Properties.model_validate(reveal(outline))
        member = Wanted("", member_place, properties, metadata)
        group = cls.describe(parsed, cls.UpdatePolicy.model_validate(reveal(policy)), member)
        whole = path[0] if path else cls.member_properties
        group.stated = outline | {whole: wanted.properties.get(whole)}
        return group

    @classmethod
    def sample(cls, wanted: Wanted, owner: str) -> Group:
        """The group with one member, by which to check the members while its size is not known."""
        kept = {n: value for n, value in wanted.properties.items() if n in cls.member_keys}
        return cls.read(replace(wanted, properties=kept | cls.size_of_one, update_policy={}), owner)

    @classmethod
    @abstractmethod
    def describe(cls, properties: P, update_policy: Any, member: Wanted) -> Group:
        """`member` has its properties and metadata, and needs its type."""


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


def _indexer(value: Value, placeholder: str) -> _Indexer | None:
    """Gives the value with a member's name for the placeholder. Parts without one are shared."""
    if type(value) is str and placeholder in value:
        return lambda name: value.replace(placeholder, name)
    if type(value) is Secret and (inner := _indexer(value.value, placeholder)):
        return lambda name: value.part(inner(name))
    if type(value) is not dict and type(value) is not list:
        return None
    items = value.items() if type(value) is dict else enumerate(value)
    varying = [(key, indexer) for key, item in items if (indexer := _indexer(item, placeholder))]

    def fill(name: str) -> Value:
        filled: Any = value.copy()
        for key, indexer in varying:
            filled[key] = indexer(name)
        return filled

    return fill if varying else None
