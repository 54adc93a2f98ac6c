"""What a resource's row says of its object: its id, its attributes, and how it is found."""

from typing import Any

from stackroll.converge import url_keys
from stackroll.converge.changes import Listing
from stackroll.converge.known_secrets import HISTORY, keep_in_history
from stackroll.converge.objects import Objects
from stackroll.converge.secrecy import computed, concealed
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll_schemas.base import Action
from stackroll_schemas.values import HAS_SECRET, Value, conceal, marks, reveal, secret_texts
from stackroll_workers.guests.errands import Addressed
from stackroll_workers.resource_type import Catalog, Computed, ResourceType


class Ledger:
    def __init__(self, stack: Stack, catalog: Catalog) -> None:
        self._stack, self._catalog = stack, catalog
        self.objects = Objects(catalog, stack.resources.values())
        self._overtaken: list[Resource] = []

    def introduce(self, resource: Resource, kind: type[ResourceType[Any]]) -> None:
        """Let guests and Heat's clients find a new resource."""
        if kind.listed_as:
            server = resource.properties.get("server")
            self._stack.changes.listings[resource.id] = Listing(kind.listed_as, server, self._stack.now)
        elif url_keys.polls(kind, resource.properties):
            url_keys.give_key(self._stack, resource)

    def new_id(self, resource: Resource) -> Value:
        return self._stack.key(resource)

    def identify(self, resource: Resource, physical_id: Value) -> None:
        if physical_id == reveal(resource.physical_id):
            return
        self.objects.remove(resource)
        if marks(resource.properties) & HAS_SECRET and physical_id != self._stack.key(resource):
            physical_id = conceal(physical_id, secret_texts(resource.properties))
        resource.physical_id = physical_id
        for other in self.objects.add(resource):
            if other is not resource and not other.external and not other.task:
                other.operation = 0  # Not this operation's failure, but the next must not trust it.
                other.action, other.status, other.intact, other.finding = "CHECK", "FAILED", False, None
                other.reason = f"{resource.path!r} has taken over its object"
                self._stack.touch(other)
                self._overtaken.append(other)

    def announce_overtaken(self) -> None:
        """Once the walk has ended, since one that was only renamed is deleted by then."""
        for resource in self._overtaken:
            if resource.id in self._stack.resources and resource.current and resource.broken:
                self._stack.announce("resource.failed", resource, resource.reason)
        self._overtaken.clear()

    def take_on(self, resource: Resource, action: Action, physical_id: Value, attributes: Value) -> None:
        """Record an object that exists already."""
        resource.operation, resource.physical_id = self._stack.operation.id, physical_id
        resource.attributes = self.concealed(resource, attributes)
        if not resource.external and (kind := self._catalog.get(resource.type)):
            self.introduce(resource, kind)
            if issubclass(kind, Addressed):
                resource.attributes = url_keys.with_url(self._stack, resource, kind, resource.attributes)
        self.objects.add(resource)
        self._stack.report(resource, action, "COMPLETE")

    def remove(self, resource: Resource) -> None:
        if (kind := self._catalog.get(resource.type)) and kind.listed_as:
            self._stack.changes.listings[resource.id] = None
        self.objects.remove(resource)
        self._stack.remove(resource)
        if (kind and kind.secret_attributes) or resource.remembered(HISTORY):
            self._stack.secrets.removed.append(resource)
        if kind and kind.secret_attributes and (successor := self._stack.current.get(resource.path)):
            self._hand_down_secrets(resource, successor, kind)

    def concealed(self, resource: Resource, attributes: Value) -> Value:
        return concealed(self._stack, resource, self._catalog.get(resource.type), attributes)

    def add_attributes(self, resource: Resource, attributes: Value) -> None:
        resource.attributes = (resource.attributes or {}) | self.concealed(resource, attributes)

    def foreseen(self, kind: type[ResourceType[Any]], properties: dict[str, Value]) -> dict[str, Value]:
        """The attributes that are known with no trip to a worker."""
        return (
            self._compute(kind, properties)
            if issubclass(kind, Computed)
            else kind.foresee(reveal(properties))
        )

    def computed_for(self, resource: Resource, kind: type[Computed[Any]]) -> Value:
        attributes = self._compute(kind, resource.aimed_at)
        return (
            url_keys.with_url(self._stack, resource, kind, attributes)
            if issubclass(kind, Addressed)
            else attributes
        )

    def mark_again(self, resource: Resource) -> None:
        """Bring the secrecy of the attributes in line with that of the properties."""
        kind = self._catalog[resource.type]
        if issubclass(kind, Computed):
            resource.attributes = self.computed_for(resource, kind)
        else:
            resource.attributes = concealed(self._stack, resource, kind, resource.attributes, stored=True)
        self._stack.touch(resource)

    def _hand_down_secrets(self, gone: Resource, successor: Resource, kind: type[ResourceType[Any]]) -> None:
        if history := successor.remembered(HISTORY) or gone.remembered(HISTORY):
            successor.remember(**{HISTORY: history})
        keep_in_history(
            successor, {name: (gone.attributes or {}).get(name) for name in kind.secret_attributes}
        )
        self._stack.touch(successor)

    def _compute(self, kind: type[Computed[Any]], properties: dict[str, Value]) -> dict[str, Value]:
        return computed(kind, properties)
