"""Every resource type that this installation has."""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from stackroll_workers import fleet, guests, heat, local, openstack, software
from stackroll_workers.lazy import Lazy
from stackroll_workers.resource_type import Catalog

ENTRY_POINT_GROUP = "stackroll.resource_types"


@cache
def load_catalog() -> Catalog:
    plug_ins = [entry.load() for entry in entry_points(group=ENTRY_POINT_GROUP)]
    types: list[Any] = [*heat.TYPES, *local.TYPES, *fleet.TYPES, *guests.TYPES, *software.TYPES, *plug_ins]
    loaded = {kind.name: kind for kind in types}
    return Lazy([*loaded, *openstack.MODULES], lambda name: loaded.get(name) or _import_type(name))


def _import_type(name: str) -> Any:
    return getattr(import_module(openstack.MODULES[name]), name.rpartition("::")[2])
