"""The members of a pool, and what each of them needs.

Nothing is compared beforehand. Every member is walked at once, and the first step in it that would
change something is parked until the member's batch. A member that finishes with nothing parked is
unchanged, and so is skipped.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import TYPE_CHECKING

from stackroll.converge.group import GroupNode
from stackroll.converge.node import Node
from stackroll.converge.stack import Stack
from stackroll.converge.state import Resource
from stackroll.converge.steps import Step
from stackroll.rollout.schedule import Survey
from stackroll.template.scope import child_path
from stackroll_schemas.gates import MemberAction
from stackroll_schemas.values import reveal
from stackroll_workers.resource_type import Catalog

if TYPE_CHECKING:
    from stackroll.converge.pool import Pool


class Member(Step):
    """Done when its node has converged."""

    __slots__ = ("action", "admitted", "decided", "node", "outer", "parked", "pool")

    def __init__(self, pool: Pool, node: Node) -> None:
        super().__init__(node.agenda)
        self.pool, self.node, self.outer = pool, node, node.member
        self.admitted = False
        self.parked: list[Step] = []
        self.action: MemberAction = "update"
        self.decided = Step(node.agenda)
        """Done once it is known whether the member changes."""
        node.member = self

    def park(self, step: Step, action: MemberAction) -> None:
        self.parked.append(step)
        self.action = action
        self.decided.finish()

    def admit(self) -> None:
        self.admitted = True
        for step in self.parked:
            step.wake()
        self.parked = []

    def finish(self) -> None:
        self.decided.finish()
        super().finish()


@dataclass(slots=True)
class Target:
    """A group or a single resource in a pool."""

    node: Node
    release: Step
    """To be finished when the pool is through with it."""
    members: dict[str, Member] = field(default_factory=dict)


def is_sound(stack: Stack, member: Resource) -> bool:
    parts = (part for part in stack.subtree(member) if part.current) if member.kind != "leaf" else (member,)
    return bool(member.established) and not any(part.broken for part in parts)


def is_serving(stack: Stack, member: Resource) -> bool:
    return member.path not in stack.header.withdrawn and is_sound(stack, member)


def stored_members(stack: Stack, target: str) -> list[Resource]:
    """Those of a target that have been started."""
    resource = stack.current.get(target)
    if resource is None:
        return []
    members = stack.children(resource) if resource.kind == "group" else (resource,)
    return [member for member in members if member.current and member.action != "INIT"]


def take_survey(
    stack: Stack, catalog: Catalog, targets: Iterable[Target], others: Iterable[str], removes: bool
) -> Survey:
    """`others` are the pool's targets that are done, or not yet reached. They only count."""
    survey = Survey(0, 0, 0, 0)
    for path in others:
        members = stored_members(stack, path)
        survey.old_size += len(members)
        survey.new_size += len(members)
        survey.existing += len(members)
        survey.serving += sum(is_serving(stack, member) for member in members)
    parts = [_survey_target(stack, target, survey, removes) for target in targets]
    for kind in ("to_verify", "to_repair", "to_discard", "to_create", "to_change", "to_remove"):
        setattr(survey, kind, _in_step([getattr(part, kind) for part in parts]))
    unverified = stack.header.unverified
    for paths in (survey.to_repair, survey.to_change):
        paths.sort(key=lambda path: path not in unverified)
    if stack.operation.action == "ROLLBACK":
        survey.suspect = len(unverified.intersection([*survey.to_repair, *survey.to_change]))
    survey.withdrawn = stack.header.withdrawn.intersection(survey.to_verify)
    survey.spares = _spares([t.node for t in targets if isinstance(t.node, GroupNode)], stack, catalog)
    return survey


def _survey_target(stack: Stack, target: Target, total: Survey, removes: bool) -> Survey:
    """Adds to the counts in `total`, and gives the target's own lists."""
    lists, node, header = Survey(0, 0, 0, 0), target.node, stack.header
    total.new_size += len(target.members)
    if isinstance(node, GroupNode):
        total.old_size += node.resource.remembered("settled", 0)
        for leaver in reversed(node.leaving()):
            if leaver.action != "INIT":
                total.existing += 1
                total.serving += (serving := is_serving(stack, leaver))
                if removes:
                    (lists.to_remove if serving else lists.to_discard).append(leaver.path)
    else:
        total.old_size += node.resource.action != "INIT"
    for path, member in reversed(target.members.items()):
        resource = member.node.resource
        if resource.action == "INIT":
            lists.to_create.append(path)
            continue
        total.existing += 1
        total.serving += (serving := is_serving(stack, resource))
        if not member.done:
            (lists.to_change if serving else lists.to_repair).append(path)
        elif path in header.withdrawn or path in header.unverified:
            lists.to_verify.append(path)
    lists.to_create.reverse()
    return lists


def _in_step(groups: list[list[str]]) -> list[str]:
    """Merge the groups' lists so that each advances at the same rate, and all have their turn early."""
    ranked = [(index / len(paths), path) for paths in groups for index, path in enumerate(paths)]
    return [path for _, path in sorted(ranked, key=lambda entry: entry[0])]


def _spares(groups: list[GroupNode], stack: Stack, catalog: Catalog) -> Iterator[str]:
    def paths(group: GroupNode) -> Iterator[str]:
        return (child_path(group.path, name) for name in group.spare_names())

    able = [group for group in groups if _can_surge(group, stack, catalog)]
    for turn in zip_longest(*map(paths, able)):
        yield from turn


def _can_surge(group: GroupNode, stack: Stack, catalog: Catalog) -> bool:
    """A spare is no use in a group that is emptying, or whose members each hold something of their own."""
    if not group.nodes or group.group.member_types:
        return False
    parts = (part for part in stack.subtree(group.resource) if part.type in catalog and part.established)
    return not any(catalog[part.type].holdings(reveal(part.properties)) for part in parts)
