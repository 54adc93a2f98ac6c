"""The interface of a resource type: a model of its properties and a few repeatable verbs.

A type knows nothing of storage, messaging or scheduling. Its class methods are called by the
pure core and so do no I/O; its verbs run on a worker.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    Self,
    TypeVar,
    get_args,
    get_origin,
)

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from stackroll_schemas import describes_fields
from stackroll_schemas.drift import DriftKind
from stackroll_schemas.tasks import Task
from stackroll_schemas.values import Secret


class PermanentError(Exception):
    """The action failed, and trying again would not help. The message becomes the resource's reason."""


class TemporaryError(Exception):
    """A brief fault. The worker runs the verb again a few times before it gives up."""


class Drift(Exception):
    """Raised by `check`, which has looked and found the object not as its properties say.

    `Drift.gone()` and `Drift("it is in ERROR")` are repaired by replacing the object.
    `Drift(found={"size": 2})` gives the actual value of each property that differs, as a template would
    write it. Then `change` decides, and `update` gets those values in `have`. With `found={}` it is in
    no property, and an update mends it all the same.

    The reason is public, so it should not quote what was found.
    """

    def __init__(self, reason: str = "", *, found: Mapping[str, Any] | None = None) -> None:
        self.found = dict(found or {})
        self.kind: DriftKind = "broken" if found is None else "changed"
        super().__init__(reason or f"it differs in {', '.join(self.found) or 'some way'}")

    @classmethod
    def gone(cls, reason: str = "it no longer exists") -> Self:
        drift = cls(reason)
        drift.kind = "gone"
        return drift


class ForcesReplacement:
    """Marks a property, in `Annotated`, that cannot change on an existing object."""


class Change(enum.IntEnum):
    """What a change of properties takes, from the least to the most."""

    RECORD = enum.auto()
    """Nothing but storing the new values."""
    UPDATE = enum.auto()
    REPLACE = enum.auto()


Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
"""A string, which a template may also write as a number or a boolean."""


class PropertyModel(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        use_attribute_docstrings=describes_fields,
        serialize_by_alias=True,
        hide_input_in_errors=True,
    )

    old_names: ClassVar[Mapping[str, str]] = {}
    """The present name of each property that templates may still call by an earlier one."""
    unsupported: ClassVar[Mapping[str, str]] = {}
    """Properties that Heat has and that are refused here, each with the reason or what to use instead."""

    @classmethod
    def as_named_now(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """An old name that is given beside the new one stays, and so is refused."""
        read = {k: v for k, v in given.items() if k not in cls.unsupported or v not in (None, "", [], {})}
        for old, new in cls.old_names.items():
            if read.get(old) is None:
                read.pop(old, None)
            elif read.get(new) is None:
                read[new] = read.pop(old)
        return read

    @model_validator(mode="before")
    @classmethod
    def _read_nulls(cls, given: Any) -> Any:
        """As in Heat, null stands for a property's default or, if it has none, its type's empty value."""
        if type(given) is dict and (cls.old_names or cls.unsupported):
            given = cls.as_named_now(given)
        if type(given) is not dict or None not in given.values():
            return given
        optional, empty = _null_rules(cls)
        read = {key: value for key, value in given.items() if value is not None or key not in optional}
        return read | {key: kind() for key, kind in empty.items() if read.get(key, ...) is None}


@cache
def _null_rules(model: type[PropertyModel]) -> tuple[set[str], dict[str, type]]:
    """The properties that have a default, and the types of those others that have an empty value."""
    optional, empty = set[str](), dict[str, Any]()
    for name, info in model.model_fields.items():
        if not info.is_required():
            optional.add(info.alias or name)
        elif (kind := get_origin(info.annotation) or info.annotation) in (str, int, float, bool, list, dict):
            empty[info.alias or name] = kind
    return optional, empty


P = TypeVar("P", bound=PropertyModel)


def model_in(annotation: Any) -> type[PropertyModel] | None:
    """The model inside a field's type, such as that of a list's items."""
    if isinstance(annotation, type) and issubclass(annotation, PropertyModel):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)


@dataclass(slots=True)
class Done:
    """An object as an action left it."""

    physical_id: str
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Context:
    task: Task
    folder: Path
    """Where this machine's workers keep what must outlive them."""
    host: str
    """Names that folder, for comparison with `task.earlier_hosts`."""
    credentials: Any = None
    """The worker's. Only `openstack.credentials.login` knows what is inside, so use them through that."""

    @property
    def key(self) -> str:
        """The idempotency key. Mark what you create with it, and look for it first."""
        return self.task.key

    @property
    def physical_id(self) -> str:
        """The existing object's id or, if its create never finished, the key."""
        return self.task.physical_id or self.task.key


class ResourceType(ABC, Generic[P]):
    name: ClassVar[str]
    Properties: ClassVar[type[PropertyModel]]
    attributes: ClassVar[Mapping[str, str] | None] = {}
    """Descriptions by name. None accepts any name."""
    secret_attributes: ClassVar[Set[str]] = frozenset()
    digests: ClassVar[Mapping[str, str]] = {}
    """By attribute, the property that it encodes. It is as secret as that, since a guess could be tested."""
    reference_attribute: ClassVar[str | None] = None
    """What `get_resource` gives in place of the physical id."""
    inlined_attribute: ClassVar[str | None] = None
    """What another type's `inline` gets for this resource's id."""
    signal_attribute: ClassVar[str | None] = None
    """The attribute that the engine fills with the address for signals to the resource."""
    needs_cloud: ClassVar[bool] = False
    """Its verbs call OpenStack, so a job that uses it must bring credentials."""
    read_when_adopted: ClassVar[bool] = False
    """Its attributes come from the object, so adoption reads them by an update that changes nothing."""
    placeholder: ClassVar[bool] = False
    """It stands in for other types, so it ignores its metadata and update_policy too."""
    kept_for_rollback: ClassVar[bool] = False
    """A replaced copy costs nothing, so it stays until the whole operation has succeeded."""
    made_anew: ClassVar[bool] = False
    """Every update that a user asks for replaces it."""
    awaits_signals: ClassVar[bool] = False
    """Its actions end with a signal from outside, which the coordinator itself waits for."""
    listed_as: ClassVar[Literal["config", "deployment"] | None] = None
    """What it is among a project's software."""
    retried_in_place: ClassVar[bool] = False
    """After a failed update, update the object again and do not replace it."""
    mended_after_failed_delete: ClassVar[bool] = False
    """If it is wanted again after a delete that failed, update the object and do not replace it."""
    prepares: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """What other resources of its template may need of it, though they do not refer to it. The properties
    name what it is prepared for, and only the users of that wait; with none, every follower does."""
    follows: ClassVar[Set[str]] = frozenset()
    """It is created after the resources that prepare these, and deleted before them."""

    @classmethod
    def inline(cls, properties: dict[str, Any], content_of: Callable[[Any], Any]) -> dict[str, Any]:
        """The properties, not yet checked, with the content of a config wherever they may have its id."""
        return properties

    @classmethod
    def change(cls, new: Mapping[str, Any], changed: Set[str]) -> Change:
        """What it takes to change the named properties. In a plan, `new` may hold UNKNOWN."""
        return Change.REPLACE if changed & _replacing_properties(cls.Properties) else Change.UPDATE

    @classmethod
    def respelled(cls, new: Mapping[str, Any], attributes: Mapping[str, Any]) -> Set[str]:
        """The properties that the object is known to have already, however they were written before."""
        return frozenset()

    @classmethod
    def outgrows(cls, old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
        """Whether a change needs a replacement, where that shows only beside the old values."""
        return False

    @classmethod
    def holdings(cls, properties: Mapping[str, Any]) -> Set[str]:
        """What only one object can have at a time. An old copy that holds it goes before the new one."""
        return frozenset()

    @classmethod
    def takes_along(cls, properties: Mapping[str, Any]) -> Set[str]:
        """What it was given and is deleted with it, named as in `holdings`. No replacement can have that."""
        return frozenset()

    @classmethod
    def hidden(cls, attribute: str, value: Any) -> Any:
        """One of the `secret_attributes`, with its secret parts marked."""
        return Secret(value)

    @classmethod
    def is_stateful(cls, properties: Mapping[str, Any]) -> bool:
        """Whether deleting the object loses data, which a rollback never does unasked."""
        return False

    @classmethod
    def foresee(cls, properties: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes that follow from the properties alone, for plans."""
        return {}


class Computed(ResourceType[P]):
    """A type with nothing in the world. The coordinator works it out, with no trip to a worker."""

    kept_for_rollback = True

    @classmethod
    @abstractmethod
    def compute(cls, want: P) -> dict[str, Any]:
        """The attributes."""


class Managed(ResourceType[P]):
    """A type whose verbs run on a worker. Any verb may be run again after it was cut short."""

    local: ClassVar[bool] = False
    """It acts on the worker's own machine, which an operator must allow."""
    claimed: ClassVar[bool] = True
    """A worker must be granted an attempt before it starts. False only if a stray run can do no harm."""
    interruptible: ClassVar[bool] = False
    """It only waits, so a newer request need not let it finish."""

    @abstractmethod
    async def create(self, ctx: Context, want: P) -> Done: ...

    async def update(self, ctx: Context, have: P, want: P) -> Done:
        raise PermanentError(f"{self.name} cannot be updated in place")

    async def delete(self, ctx: Context, have: P) -> None:
        """Remove the object, or whatever a failed create left. It may be gone already."""

    async def suspend(self, ctx: Context, have: P) -> None:
        """Stop the object without losing it."""

    async def resume(self, ctx: Context, have: P) -> None:
        """Undo `suspend`."""

    async def check(self, ctx: Context, have: P) -> None:
        """Raise Drift if the object is not as its properties say, and change nothing.

        Any other error means that the check could not look, and never leads to a repair.
        """

    async def forget(self, ctx: Context) -> None:
        """The task's result is stored, so drop whatever was kept for a retry."""

    async def close(self) -> None:
        """The worker is stopping, so close what this type shares between its tasks."""


@cache
def _replacing_properties(model: type[PropertyModel]) -> frozenset[str]:
    fields = model.model_fields.items()
    return frozenset(info.alias or name for name, info in fields if ForcesReplacement in info.metadata)


Catalog = Mapping[str, type[ResourceType[Any]]]
