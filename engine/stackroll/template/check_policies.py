"""The problems of policies and pins that show before anything runs."""

from dataclasses import dataclass, field

from stackroll.errors import suggest
from stackroll.template.check_components import ComponentChecker
from stackroll.template.definition import Implementation
from stackroll.template.document import Place, Problems
from stackroll.template.policies import DeclaredPolicy
from stackroll.template.scope import child_path, lineage
from stackroll.template.template import Template


@dataclass(slots=True)
class Explored:
    """What the check of the resources has learnt, by path."""

    implementations: dict[str, Implementation] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    """Those that could not be looked into."""
    sizes: dict[str, int | None] = field(default_factory=dict)
    sequential: set[str] = field(default_factory=set)
    groups: dict[str, list[str]] = field(default_factory=dict)
    """For each, the members that have been looked into."""


class PolicyChecker:
    def __init__(self, explored: Explored, components: ComponentChecker, problems: Problems) -> None:
        self._explored, self._components, self._problems = explored, components, problems

    def check_rollouts(self, policies: list[DeclaredPolicy]) -> None:
        claimed: dict[str, str] = {}
        around: dict[str, str] = {}  # For a path, a target that is inside it.
        for declared in policies:
            for index, target in enumerate(declared.settings["targets"]):
                place, enclosing = declared.place / "targets" / index, list(lineage(target))
                self._require_resource(target, place, f"policy {declared.name!r} targets")
                self._components.check_target(declared, target, place)
                if target in self._explored.sequential:
                    message = (
                        f"policy {declared.name!r} cannot roll {target!r}, whose members wait for each other"
                    )
                    self._problems.error(place, message, "set its property 'concurrent'")
                if other := next(filter(claimed.__contains__, enclosing), around.get(target)):
                    message = f"{target!r} overlaps {other!r}, a target of policy {claimed[other]!r}"
                    self._problems.error(place, message, "a resource can be in one pool only")
                claimed[target] = declared.name
                around |= dict.fromkeys(enclosing, target)
            self._check_floor(declared)

    def check_placement(self, policies: list[DeclaredPolicy], template: Template) -> None:
        for declared in policies:
            for index, target in enumerate(declared.settings["targets"]):
                self._require_resource(
                    target, declared.place / "targets" / index, f"policy {declared.name!r} targets"
                )
        for path in template.pins:
            self._require_resource(
                path, (template.document.root / "placements").key(path), "placements names"
            )

    def _require_resource(self, path: str, place: Place, who: str) -> None:
        """Only a group's first member has been looked into, so it stands for the others."""
        explored, looked_at = self._explored, ""
        for name in path.split("/"):
            is_group = looked_at in explored.groups
            if looked_at in explored.left_out or (is_group and not explored.sizes[looked_at]):
                return
            looked_at = child_path(looked_at, "0" if is_group and name.isdecimal() else name)
        if looked_at in self._components.outputs:
            self._problems.error(place, f"{who} the component {path!r}", "name the servers that host it")
        elif looked_at not in explored.implementations and looked_at not in explored.left_out:
            hint = suggest(path, explored.implementations)
            self._problems.error(place, f"{who} the unknown resource {path!r}", hint)

    def _check_floor(self, declared: DeclaredPolicy) -> None:
        targets, floor = declared.settings["targets"], declared.policy.min_in_service
        sizes = [self._explored.sizes.get(target) for target in targets]
        if isinstance(floor, int) and None not in sizes and floor > (size := sum(filter(None, sizes))):
            message = f"policy {declared.name!r} has min_in_service {floor}, but its pool has {size} members"
            self._problems.error(declared.place / "min_in_service", message)
