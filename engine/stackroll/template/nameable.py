"""The types that a template can name."""

from typing import Any

from stackroll.template.groups import GROUP_TYPES, GroupType
from stackroll_workers.lazy import Lazy, names_except
from stackroll_workers.resource_type import Catalog, ResourceType
from stackroll_workers.software.model import Instance


def nameable_types(catalog: Catalog) -> Lazy[type[GroupType[Any]] | type[ResourceType[Any]]]:
    """Not those of component instances, whose properties say which machine to log in to."""
    names = [*names_except(catalog, lambda kind: issubclass(kind, Instance)), *GROUP_TYPES]
    return Lazy(names, lambda name: GROUP_TYPES.get(name) or catalog[name])
