"""The dependency graph of one template in a stack. Its groups and nested templates are a box each."""

import asyncio
from collections import Counter, defaultdict

from stackroll.converge.state import Resource
from stackroll.service.session import Session
from stackroll.service.views import natural_order
from stackroll.service.watching import layout
from stackroll.service.watching.tree import TELLING_FIRST, Tree, needs_among, resource_at, tree_inside
from stackroll_schemas.watching import Box, Graph, State, Tile

MAX_BOXES, MAX_ARROWS = 120, 600


async def graph(session: Session, stack: str, inside: str) -> Graph | None:
    """None for what is better listed: a group's members, and a template that is too large even by type."""
    stack_id = (await session.find(stack)).ref.id
    if inside and (await resource_at(session, stack_id, inside)).kind == "group":
        return None
    tree = await tree_inside(session, stack_id, inside)
    resources = tree.children(inside)
    needs = needs_among(resources)
    by_type = len(resources) > MAX_BOXES or sum(map(len, needs.values())) > MAX_ARROWS
    folds: defaultdict[str, list[Resource]] = defaultdict(list)
    for resource in resources:
        folds[resource.declared_type if by_type else resource.path].append(resource)
    # Sorted, so that a box stays where it is when its resource is replaced.
    boxes = [folds[key] for key in sorted(folds, key=natural_order)]
    box_of = {resource.path: number for number, box in enumerate(boxes) for resource in box}
    pairs = {(box_of[needed], box_of[path]) for path, paths in needs.items() for needed in paths}
    arrows = tuple(sorted((source, target) for source, target in pairs if source != target))
    if len(boxes) > MAX_BOXES or len(arrows) > MAX_ARROWS:
        return None
    if (drawn := await asyncio.to_thread(layout.lay_out, len(boxes), arrows)) is None:
        return None
    return Graph(
        width=drawn.width,
        height=drawn.height,
        box_width=layout.BOX_WIDTH,
        box_height=layout.BOX_HEIGHT,
        boxes=[
            Box(x=x, y=y, tile=_tile(tree, box, inside), stands_for_type=len(box) > 1)
            for box, (x, y) in zip(boxes, drawn.corners, strict=True)
        ],
        arrows=drawn.arrows,
    )


def _tile(tree: Tree, box: list[Resource], inside: str) -> Tile:
    if len(box) == 1:
        return tree.tile(box[0])
    tally = Counter[State]()
    for resource in box:
        tally.update(tree.tally(resource))
    state = min(map(tree.state, box), key=TELLING_FIRST.index)
    return Tile(
        path=inside, type=box[0].declared_type, kind="group", state=state, status="", reason="", inside=tally
    )
