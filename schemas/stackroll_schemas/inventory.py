"""The inventory: the hosts that servers are placed on, and the flavors that say what a server needs."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from stackroll_schemas.base import Input, Model

STORED = "stored"
"""The context in which to validate an inventory that was accepted once, and so must open."""

HOST_LEVEL = "host"
"""The level of the topology in which each provider stands alone."""
ZONE_LEVEL = "zone"
"""The level at which an import puts Nova's availability zones."""

MAX_AMOUNT = 10**12
LABEL_PATTERN = r"^[^\s,=\x00-\x1f\x7f]+$"

Label = Annotated[str, Field(pattern=LABEL_PATTERN, max_length=255)]
Amount = Annotated[int, Field(ge=0, le=MAX_AMOUNT)]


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
    used: Amount = 0
    """By servers that no stack here has placed."""

    @property
    def usable(self) -> int:
        spare = max(0, self.total - self.reserved)
        whole = spare if self.overcommit == 1 else math.floor(spare * Fraction(str(self.overcommit)))
        return max(0, whole - self.used)


def _total_alone(value: Any) -> Any:
    return value if isinstance(value, dict | Capacity) else {"total": value}


class NovaHost(_Entry):
    zone: str | None = None
    host: str | None = None
    """The compute service's. Without it, the provider stands for its whole zone."""


class NovaFlavor(_Entry):
    id: str
    name: str | None = None
    """By default, the flavor's name in the inventory."""
    private: bool = False
    """It is not listed, since not every project may know of it."""


class Cloud(_Entry):
    """The OpenStack that Nova's providers and flavors are of."""

    id: str | None = None
    """Of its identity service. A stack in another cloud or region cannot be placed on them."""
    region: str | None = None
    host_roles: list[str] = ["admin"]
    """The Keystone roles that Nova's policy lets name a host."""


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
    nova: NovaHost | None = None
    """It takes Nova's servers, and no others."""

    @field_validator("topology")
    @classmethod
    def _leaves_the_host_level(cls, topology: dict[str, str]) -> dict[str, str]:
        if HOST_LEVEL in topology:
            raise ValueError(f"the level {HOST_LEVEL!r} is built in, and is the provider's own name")
        return topology

    @field_validator("connect")
    @classmethod
    def _names_a_host(cls, connect: str | None, info: ValidationInfo) -> str | None:
        if connect and info.context == STORED:  # An earlier release took a password, and never used it.
            return re.sub(r"^(ssh://[^:/]*):[^/]*@", r"\1@", connect)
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
    nova: NovaFlavor | None = None

    @property
    def is_private(self) -> bool:
        return bool(self.nova and self.nova.private)


class Inventory(_Entry):
    providers: dict[Label, Provider] = {}
    flavors: dict[Label, Flavor] = {}
    cloud: Cloud = Field(default_factory=Cloud)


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


class ImportRequest(Input):
    levels: list[Label] = Field(default=["rack"], max_length=16)
    """Of the topology. An aggregate gives one by metadata of that key, or by a name that begins with it."""
    dry_run: bool = False


class Imported(Model):
    providers: int
    flavors: int
    notes: list[str]
    """What could not be translated."""


class Binding(Model):
    """What Nova is told."""

    zone: str | None = None
    host: str | None = None
    node: str | None = None


class Placement(Model):
    """Where one server is."""

    host: str
    """For a server that Nova places within a zone, the zone."""
    address: str
    connect: SkipJsonSchema[str | None] = Field(default=None, exclude=True)
    """Its account and port are for admins only."""
    topology: dict[str, str]
    flavor: str
    resources: dict[str, int]
    binding: Binding | None = None
    charged_to: SkipJsonSchema[str | None] = Field(default=None, exclude=True)
    """If `host` is a zone, the provider whose room is claimed. Nova tells a member no host's name."""

    def stored(self) -> dict[str, Any]:
        charge = {"charged_to": self.charged_to} if self.charged_to else {}
        return self.model_dump() | {"connect": self.connect} | charge
