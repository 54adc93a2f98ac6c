"""Types that are named before they are imported, so that a stack pays only for those that it uses."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from stackroll_workers.openstack import MODULES
from stackroll_workers.resource_type import Catalog, ResourceType

T = TypeVar("T")


class Lazy(Mapping[str, T]):
    """Each value is loaded when it is first asked for. `items` and `values` ask for all."""

    def __init__(self, names: Iterable[str], load: Callable[[str], T]) -> None:
        self._values: dict[str, T | None] = dict.fromkeys(names)
        self._load = load

    def __getitem__(self, name: str) -> T:
        if (value := self._values[name]) is None:
            value = self._values[name] = self._load(name)
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def loaded(self) -> list[T]:
        return [value for value in self._values.values() if value is not None]


def names_except(catalog: Catalog, unwanted: Callable[[type[ResourceType[Any]]], bool]) -> list[str]:
    """OpenStack's types are not put to the test: all are managed, and none acts on a worker's machine."""
    return [name for name in catalog if name in MODULES or not unwanted(catalog[name])]
