"""The types that a template can name."""

from typing import Any

from stackroll.template.groups import GROUP_TYPES, GroupType
from stackroll_workers.resource_type import Catalog, ResourceType
from stackroll_workers.software.model import Instance


def nameable_types(catalog: Catalog) -> dict[str, type[GroupType[Any]] | type[ResourceType[Any]]]:
    """Not those of component instances, whose properties say which machine to log in to."""
    return {name: kind for name, kind in catalog.items() if not issubclass(kind, Instance)} | GROUP_TYPES
