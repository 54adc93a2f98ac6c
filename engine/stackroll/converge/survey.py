"""Counts a pool's members, and sorts them by what each needs."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest

from stackroll.converge.container import Container
from stackroll.converge.group import GroupNode
from stackroll.converge.members import Target, is_serving, is_sound, stored_members
from stackroll.converge.membership import target_size
from stackroll.converge.placements import Placements
from stackroll.converge.site import Site
from stackroll.converge.stack import Stack
from stackroll.rollout.schedule import Survey
from stackroll.template.document import TemplateError
from stackroll.template.scope import child_path
from stackroll.template.wanted import Undetermined
from stackroll_schemas.values import reveal
from stackroll_workers.resource_type import Catalog

_LISTS = ("to_verify", "to_repair", "to_finish", "to_discard", "to_create", "to_change", "to_remove")


def take_survey(
    top: Container, catalog: Catalog, targets: Collection[Target], others: Iterable[str], *, removes: bool
) -> Survey:
    """`others` are the pool's targets that are done, or not yet reached. They only count."""
    stack = top.walk.stack
    survey = Survey(unverified=stack.header.unverified)
    for path in others:
        members = stored_members(stack, path)
        survey.old_size += _settled_size(stack, path)
        survey.new_size += _expected_size(top, path, len(members))
        survey.existing += len(members)
        survey.serving += sum(is_serving(stack, member) for member in members)
    parts = [_survey_target(stack, target, survey, removes) for target in targets]
    for name in _LISTS:
        paths = _in_step([getattr(part, name) for part in parts])
        setattr(survey, name, sorted(paths, key=lambda path: path not in survey.unverified))
    survey.returning = [path for path in survey.to_verify if path in stack.header.withdrawn]
    survey.spares = _spares([target.group for target in targets if target.group], stack, catalog)
    return survey


def count_singles_in(stack: Stack, targets: Iterable[str]) -> None:
    """No consumer drops a single resource, so once an interrupted batch has closed, a sound one serves.

    One with several parts stays out, since it may be half changed.
    """
    for path in stack.header.withdrawn.intersection(targets):
        row = stack.current.get(path)
        if row and row.kind == "leaf" and not (row.task or stack.hosted(path)) and is_sound(stack, row):
            stack.header.withdrawn.remove(path)
            stack.changes.header = True


def sort_by_components(survey: Survey, sites: Iterable[Site]) -> None:
    """A member whose components others need, such as a migration that runs once, goes before those."""
    turns: dict[str, int] = {}
    for path, turn in (entry for site in sites for entry in site.turns()):
        turns[path] = max(turns.get(path, 0), turn)
    for paths in (survey.to_repair, survey.to_create, survey.to_change):
        paths.sort(key=lambda path: (path not in survey.unverified, turns.get(path, 0)))
    first_new = min((turns.get(path, 0) for path in survey.to_create), default=0)
    survey.leaders = {path for path in survey.to_change if turns.get(path, 0) < first_new}


def sort_by_domain(survey: Survey, placements: Placements | None, level: str) -> str | None:
    """Bring each domain's members together. Gives one that has no domain, if there is one."""
    if placements and not placements.claim:
        return None  # Nothing has been placed yet.
    for name in ("to_repair", "to_finish", "to_create", "to_change", "to_remove"):
        paths, turns = getattr(survey, name), dict[str, int]()
        for path in paths:
            if domain := placements.domains.get(path, {}).get(level) if placements else None:
                survey.domains[path] = domain
                turns.setdefault(domain, len(turns))
            elif name == "to_create" and placements and path in placements.left_to_nova:
                continue  # It has no domain yet, and its batch takes nothing out of one.
            elif name in ("to_create", "to_change"):  # A failed one may never have had a server.
                return str(path)
        ranks = {path: turns.get(survey.domains.get(path, ""), -1) for path in paths}
        paths.sort(key=ranks.__getitem__)
    return None


def _survey_target(stack: Stack, target: Target, total: Survey, removes: bool) -> Survey:
    """Adds to the counts in `total`, and gives the target's own lists."""
    lists, header = Survey(), stack.header
    total.new_size += len(target.members)
    total.old_size += _settled_size(stack, target.path)
    for leaver in reversed(target.leaving(stack)):
        total.serving += (serving := is_serving(stack, leaver))
        if removes:
            total.existing += 1
            (lists.to_remove if serving else lists.to_discard).append(leaver.path)
    for path, member in reversed(target.members.items()):
        resource = member.node.resource
        if resource.action == "INIT":
            lists.to_create.append(path)
            continue
        total.existing += 1
        total.serving += (serving := is_serving(stack, resource))
        if not member.done:
            out_of_service = lists.to_finish if is_sound(stack, resource) else lists.to_repair
            (lists.to_change if serving else out_of_service).append(path)
        elif path in header.withdrawn or path in header.unverified:
            lists.to_verify.append(path)
    lists.to_create.reverse()
    return lists


def _settled_size(stack: Stack, path: str) -> int:
    """Without the spares and newcomers of an unfinished rollout."""
    row = stack.current.get(path)
    return row.remembered("settled", 0) if row and row.kind == "group" else len(stored_members(stack, path))


def _expected_size(top: Container, path: str, stored: int) -> int:
    """What a group that the walk has not reached will ask for, if that is plain already."""
    if (node := top.trail(path)[-1]).path != path:
        return 0 if top.lacks(path) else stored
    if isinstance(node, GroupNode):
        with suppress(TemplateError, Undetermined):
            return target_size(node.implementation.read(node.evaluate(), repr(path)), node.resource)
        return stored
    return 1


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
    if not group.nodes or group.group.fixed_names:
        return False
    parts = (part for part in stack.subtree(group.resource) if part.type in catalog and part.established)
    return not any(catalog[part.type].holdings(reveal(part.properties)) for part in parts)
