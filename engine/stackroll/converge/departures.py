"""Targets that the revision being reached does not have. Their members leave by batches, as in any shrink.

Only an earlier revision's consumers can name those members, so the consumers stay at that revision
until the last has left, and then *switch*. Meanwhile they cannot name a target that has joined since.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from stackroll.converge.container import Container
from stackroll.converge.group import GroupNode
from stackroll.converge.members import is_serving, stored_members
from stackroll.converge.nested import Nested, Top
from stackroll.converge.node import Node
from stackroll.converge.state import Listing
from stackroll.converge.walk import Walk
from stackroll.rollout.schedule import Survey
from stackroll.template.scope import lineage
from stackroll.template.template import COMPONENT

if TYPE_CHECKING:
    from stackroll.converge.pool import Pool
    from stackroll.converge.run import Run


def note_listing(run: Run, policy: str, targets: list[str]) -> None:
    """The consumers have come to the revision that is being reached."""
    assert run.top
    stack, earlier = run.stack, run.stack.header.listings.get(policy, Listing())
    if earlier.revision != stack.operation.revision:
        present = [path for path in targets if not run.top.lacks(path)]
        read = [path for path in present if _is_read(run, run.top.trail(path), path, targets)]
        had = sorted({*earlier.had, *targets})
        stack.header.listings[policy] = Listing(stack.operation.revision, present, read, had)
        stack.changes.header = True


def _is_read(run: Run, trail: list[Node], path: str, targets: list[str]) -> bool:
    """By anything outside the pool, itself or through a template that it is in."""
    for node in trail:
        if isinstance(owner := node.parent, Nested):
            hosted = {site.component.name for site in node.sites}
            users = run.pools.references(owner).users[node.name]
            if any(name not in hosted and owner.nodes[name].path not in targets for name in users):
                return True
    return trail[-1].path != path  # Its template has yet to be opened.


def departing_targets(run: Run, policy: str) -> list[str]:
    """The targets that the policy has had, and that this walk is to delete."""
    assert run.top
    return [
        path
        for path in run.stack.header.listings.get(policy, Listing()).had
        if run.top.lacks(path) and (not run.confined or run.confined.covers(path))
        if not run.top.trail(path)[-1].member  # That would be a change to a member of another pool.
    ]


def consumers_lag(pool: Pool) -> bool:
    return bool(_still_named(pool) or _yet_unreadable(pool))


def _still_named(pool: Pool) -> set[str]:
    stack, named = pool.stack, (path for path in pool.departing if path in pool.listing.read)
    return {path for path in named if any(is_serving(stack, row) for row in stored_members(stack, path))}


def _yet_unreadable(pool: Pool) -> set[str]:
    """A new group can be read once its stage has begun, and a new single resource once it is made."""
    top, listing = pool.owner.top, pool.listing
    assert top

    def is_readable(path: str) -> bool:
        row = pool.stack.current.get(path)
        return bool(row and (row.established or (row.kind == "group" and row.action != "INIT")))

    joining = (path for path in pool.policy.targets if listing.read and path not in listing.targets)
    return {path for path in joining if not (is_readable(path) or top.lacks(path))}


def former_top(pool: Pool) -> Top | None:
    """The revision that lagging consumers are at, bound down to its targets. A plan does without."""
    if (definition := pool.owner.former.get(pool.listing.revision)) is None:
        return None
    top = Top(Walk(pool.owner, definition))
    for path in pool.listing.targets:
        owner: Container = top
        for name in path.split("/")[:-1] if path in pool.stack.current else ():
            assert isinstance(owner, Nested | GroupNode)
            inner = owner.nodes.get(name) or owner.spawn(name)
            assert isinstance(inner, Nested | GroupNode)
            inner.bind(inner.evaluate())
            owner = inner
    return top


def sort_by_listing(survey: Survey, pool: Pool) -> None:
    """A member that the consumers cannot name does not serve, so it costs nothing to change or remove."""
    stack, listing = pool.stack, pool.listing
    named, unmade = _still_named(pool), _yet_unreadable(pool)
    doubtful = pool.paths if named or unmade else pool.departing
    survey.unlisted = {path for path in doubtful if path not in listing.targets}
    for paths, free in ((survey.to_change, survey.to_repair), (survey.to_remove, survey.to_discard)):
        free += (idle := list(filter(survey.is_unlisted, paths)))
        paths[:] = [path for path in paths if not survey.is_unlisted(path)]
        survey.serving -= len(idle)
    waiting = (m for path in survey.unlisted for m in stored_members(stack, path) if is_serving(stack, m))
    survey.hidden = len({member.path for member in waiting} - {*survey.to_repair, *survey.to_discard})
    # A single resource is named whether or not it is withdrawn.
    singles = [path for path in survey.to_remove if path in named]
    survey.pinned = singles or [path for path in survey.to_remove if path.rpartition("/")[0] in named][-1:]
    survey.to_remove = [path for path in survey.to_remove if path not in survey.pinned]
    survey.awaited = unmade
    survey.to_create.sort(key=lambda path: path not in unmade)


def only_make_room(survey: Survey, pool: Pool) -> None:
    """Before the last stage no more of them leave than the ceiling asks, since successors may come later."""
    theirs = [path for path in survey.to_remove if (target := pool.target_of(path)) and not target.node]
    remaining = survey.existing + len(survey.to_create) - len(survey.to_discard) - len(survey.to_remove)
    staying = set(theirs[::-1][: max(0, pool.policy.ceiling(survey.old_size, survey.new_size) - remaining)])
    survey.to_remove = [path for path in survey.to_remove if path not in staying]
    survey.awaited, survey.pinned = survey.awaited.union(survey.pinned), []


def leave_out_the_drained(survey: Survey, pool: Pool) -> None:
    """They have had their batch, and only wait for the end."""
    withdrawn = pool.stack.header.withdrawn.intersection(survey.to_discard)
    drained = {path for path in withdrawn if outlasts_its_batch(pool, path)}
    survey.to_discard = [path for path in survey.to_discard if path not in drained]
    survey.existing -= len(drained)


def outlasts_its_batch(pool: Pool, member: str) -> bool:
    """Once drained, what is retained or is still in use is left to the end, like any dropped resource."""
    stack, target = pool.stack, pool.target_of(member)
    if not target or target.node or not (row := stack.current.get(target.path)):
        return False
    siblings = stack.children(stack.resources[row.parent]) if member == target.path else ()
    used = any(row.id in sibling.needs and sibling.type != COMPONENT for sibling in siblings)
    return used or any(stack.current[path].retain for path in lineage(target.path) if path in stack.current)
