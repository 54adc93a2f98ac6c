"""The inventory: the hosts that servers are placed on, and the flavors that say what a server needs."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from stackroll_schemas.base import Input, Model

HOST_LEVEL = "host"
"""The level of the topology in which each provider stands alone."""

_MAX_AMOUNT = 10**12

Label = Annotated[str, Field(pattern=r"^[^\s,=\x00-\x1f\x7f]+$", max_length=255)]
Amount = Annotated[int, Field(ge=0, le=_MAX_AMOUNT)]


class _Entry(Input):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # A rack may be called 12.

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, data: Any) -> Any:
        """Except `projects`, where an empty entry could mean all or none."""
        if isinstance(data, dict) and data.get("projects", ()) is None:
            raise ValueError("'projects' is empty: leave it out for all projects, or write [] for none")
        return (
            {key: item for key, item in data.items() if item is not None} if isinstance(data, dict) else data
        )


class Capacity(_Entry):
    total: Amount
    reserved: Amount = 0
    overcommit: float = Field(default=1, gt=0, le=1000)

    @property
    def usable(self) -> int:
        spare = max(0, self.total - self.reserved)
        return spare if self.overcommit == 1 else math.floor(spare * Fraction(str(self.overcommit)))


def _total_alone(value: Any) -> Any:
    return value if isinstance(value, dict | Capacity) else {"total": value}


class Provider(_Entry):
    resources: dict[Label, Annotated[Capacity, BeforeValidator(_total_alone)]]
    """By class, such as VCPU. A number alone is the total."""
    tags: list[Label] = []
    topology: dict[Label, Label] = {}
    """Its failure domain at each level, such as `rack: r1`. A domain's name means the same on every host."""
    projects: list[Label] | None = None
    """Those that may use it. By default, all."""
    disabled: bool = False
    """It takes no new server, and keeps those it has."""
    connect: Annotated[str, Field(pattern=r"^(local|ssh://\S+)$")] | None = None
    address: Label | None = None
    """By default the host in `connect`, or else the provider's name."""

    @field_validator("topology")
    @classmethod
    def _leaves_the_host_level(cls, topology: dict[str, str]) -> dict[str, str]:
        if HOST_LEVEL in topology:
            raise ValueError(f"the level {HOST_LEVEL!r} is built in, and is the provider's own name")
        return topology

    @field_validator("connect")
    @classmethod
    def _names_a_host(cls, connect: str | None) -> str | None:
        if connect not in (None, "local"):
            parts = urlsplit(connect)
            if not parts.hostname or parts.port == 0:
                raise ValueError("expected local, or ssh://user@host")
            if parts.password is not None:
                raise ValueError("workers log in with a key, so leave the password out")
        return connect

    def address_or(self, name: str) -> str:
        reached = "127.0.0.1" if self.connect == "local" else self.connect and urlsplit(self.connect).hostname
        return self.address or reached or name


class Flavor(_Entry):
    resources: dict[Label, Amount]
    description: str = Field(default="", max_length=1000)
    requires: list[Label] = []
    forbids: list[Label] = []
    prefers: list[Label] = []


class Inventory(_Entry):
    providers: dict[Label, Provider] = {}
    flavors: dict[Label, Flavor] = {}


class FlavorView(Model):
    """All that anyone but an admin sees of the inventory."""

    name: str
    description: str


class ProviderView(TypedDict):
    """A plain dictionary, since a search may give thousands. `capacity` allows for reserve and overcommit."""

    name: str
    tags: list[str]
    topology: Mapping[str, str]
    capacity: Mapping[str, int]
    used: Mapping[str, int]


class InventoryFile(Input):
    text: str
    """YAML or JSON."""
    name: str = "inventory"
    """What diagnostics call it."""


class Placement(Model):
    """Where one server is."""

    host: str
    address: str
    connect: str | None = None
    topology: dict[str, str]
    flavor: str
    resources: dict[str, int]
