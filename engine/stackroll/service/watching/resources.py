"""Resources, as a list to search and one at a time."""

from collections import Counter

from stackroll.converge.placements import placement_of
from stackroll.converge.state import Resource
from stackroll.service.session import Session
from stackroll.service.views import natural_order, resource_view
from stackroll.service.watching.paging import page_of
from stackroll.service.watching.tree import Tree, from_tree, needs_among, parent_path, resource_at
from stackroll_schemas.watching import Contents, ResourceDetail, State

_TILES, _NEIGHBOURS = 120, 12


async def contents(
    session: Session,
    stack: str,
    inside: str,
    *,
    deep: bool,
    search: str,
    type: str | None,
    state: State | None,
    offset: int,
) -> Contents:
    """What is directly inside a path or, if `deep`, at any depth."""
    stack_id, words = (await session.find(stack)).ref.id, search.casefold()
    if inside:
        await resource_at(session, stack_id, inside)

    def select(tree: Tree) -> Contents:
        found = [
            resource
            for resource in (tree.resources if deep else tree.children(inside))
            if type in (None, resource.declared_type)
            and (words in resource.path.casefold() or words in resource.declared_type.casefold())
        ]
        chosen = [resource for resource in found if state in (None, tree.state(resource))]
        chosen.sort(key=lambda resource: natural_order(resource.path))
        return Contents(
            states=Counter(map(tree.state, found)), tiles=page_of(chosen, tree.tile, _TILES, offset)
        )

    return await from_tree(session, stack_id, inside, select)


async def resource_detail(session: Session, stack: str, path: str) -> ResourceDetail:
    stack_id = (await session.find(stack)).ref.id
    resource = await resource_at(session, stack_id, path)
    return await from_tree(session, stack_id, parent_path(path), lambda tree: _detail(tree, resource))


def _detail(tree: Tree, resource: Resource) -> ResourceDetail:
    path = resource.path
    siblings = tree.children(parent_path(path))
    needs = needs_among(siblings)
    needed = set(needs.get(path, ()))
    return ResourceDetail(
        **dict(resource_view(resource)),
        tile=tree.tile(resource),
        needs=page_of([other for other in siblings if other.path in needed], tree.tile, _NEIGHBOURS),
        needed_by=page_of([other for other in siblings if path in needs[other.path]], tree.tile, _NEIGHBOURS),
        placement=placement_of(resource),
        runs_on=resource.host,
    )
