"""A stack's current resources, with what is inside each group and nested template summed up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from stackroll.aside import LARGE_STACK, aside_if
from stackroll.converge.state import Resource
from stackroll.errors import Refused
from stackroll.service.session import Session
from stackroll.service.views import status_of
from stackroll_schemas.base import Status
from stackroll_schemas.watching import State, Tile

T = TypeVar("T")

STATES: dict[Status, State] = {"IN_PROGRESS": "running", "FAILED": "failed", "COMPLETE": "complete"}
TELLING_FIRST: tuple[State, ...] = ("failed", "running", "drifted", "pending", "complete")
_REASON_LENGTH = 300


def own_state(resource: Resource) -> State:
    if resource.drifted and (resource.status == "COMPLETE" or resource.failed_its_check):
        return "drifted"
    unstarted = resource.action == "INIT" and resource.status == "COMPLETE"
    return "pending" if unstarted else STATES[resource.status]


def parent_path(path: str) -> str:
    return path.rpartition("/")[0]


class Tree:
    def __init__(self, resources: Iterable[Resource]) -> None:
        self.resources = [resource for resource in resources if resource.current and resource.path]
        self.tallies: defaultdict[str, Counter[State]] = defaultdict(Counter)
        """By the path of what holds them. The stack's is empty."""
        leaves = (resource for resource in self.resources if resource.kind == "leaf")
        for (path, state), count in Counter((parent_path(r.path), own_state(r)) for r in leaves).items():
            while path:
                self.tallies[path][state] += count
                path = parent_path(path)
            self.tallies[""][state] += count

    def children(self, path: str) -> list[Resource]:
        return [resource for resource in self.resources if parent_path(resource.path) == path]

    def tally(self, resource: Resource) -> Counter[State]:
        return Counter([own_state(resource)]) if resource.kind == "leaf" else self.tallies[resource.path]

    def state(self, resource: Resource) -> State:
        """A fold never hides a failure, nor drift once it is at rest."""
        own = own_state(resource)
        if resource.kind == "leaf":
            return own
        inside = self.tallies[resource.path]
        if inside["failed"]:
            return "failed"
        return "drifted" if inside["drifted"] and own != "running" and not resource.broken else own

    def tile(self, resource: Resource) -> Tile:
        state = self.state(resource)
        reason = resource.finding.reason if resource.finding and state == "drifted" else resource.reason
        return Tile(
            path=resource.path,
            type=resource.declared_type,
            kind=resource.kind,
            state=state,
            status=status_of(resource),
            reason=reason[:_REASON_LENGTH],
            inside=self.tallies.get(resource.path, {}),
        )


def needs_among(siblings: list[Resource]) -> dict[str, list[str]]:
    """For each one's path, the paths of those that it depends on."""
    by_id = {resource.id: resource.path for resource in siblings}
    by_name = {resource.name: resource.path for resource in siblings}
    return {
        resource.path: [by_name[name] for name in resource.awaits if name in by_name]
        or [by_id[key] for key in resource.needs if key in by_id]
        for resource in siblings
    }


async def resource_at(session: Session, stack_id: str, path: str) -> Resource:
    copies = await session.queries.resources(stack_id, at=path) if path else []
    if found := next((copy for copy in copies if copy.current), None):
        return found
    raise Refused(f"there is no resource {path!r:.200}", "not_found")


async def from_tree(session: Session, stack_id: str, inside: str, make: Callable[[Tree], T]) -> T:
    resources = await session.queries.resources(stack_id, inside=inside)
    return await aside_if(len(resources) > LARGE_STACK, lambda: make(Tree(resources)))
