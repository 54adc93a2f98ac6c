"""A cloud's compute nodes, aggregates and flavors, as Placement and Nova describe them."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from stackroll_schemas.base import Model


class Stock(Model):
    total: int
    reserved: int = 0
    allocation_ratio: float = 1


@dataclass(slots=True)
class Node:
    """A compute node, together with the providers that are nested in it."""

    name: str
    host: str
    """Of its compute service, which is what aggregates list."""
    zone: str | None
    in_service: bool = True
    traits: list[str] = field(default_factory=list)
    stocks: list[tuple[str, Stock]] = field(default_factory=list)
    allocations: list[tuple[str, dict[str, int]]] = field(default_factory=list)
    """Each consumer's id, with what it has."""


class Aggregate(Model):
    name: str
    hosts: list[str]
    metadata: dict[str, str] = {}


class OfferedFlavor(Model):
    id: str
    name: str
    vcpus: int
    ram: int
    disk: int
    swap: int | Literal[""] = 0
    ephemeral: int = Field(default=0, alias="OS-FLV-EXT-DATA:ephemeral")
    is_public: bool = Field(default=True, alias="os-flavor-access:is_public")
    description: str | None = None
    extra_specs: dict[str, str] = {}


@dataclass(slots=True)
class Landscape:
    flavors: list[OfferedFlavor]
    zones: list[str] = field(default_factory=list)
    nodes: list[Node] | None = None
    """None if the credentials may not read them."""
    aggregates: list[Aggregate] = field(default_factory=list)
    other_providers: list[str] = field(default_factory=list)
