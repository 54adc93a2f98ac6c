"""The dependency graph of one template in a stack. Its groups and nested templates are a box each."""

from collections import Counter, defaultdict

from stackroll.converge.state import Resource
from stackroll.service.session import Session
from stackroll.service.views import natural_order
from stackroll.service.watching import layout
from stackroll.service.watching.tree import TELLING_FIRST, Tree, from_tree, needs_among, resource_at
from stackroll_schemas.watching import Box, Graph, State, Tile

_BOXES, _ARROWS = 120, 600


async def graph(session: Session, stack: str, inside: str) -> Graph | None:
    """None for what is better listed: a group's members, and a template that is too large even by type."""
    stack_id = (await session.find(stack)).ref.id
    if inside and (await resource_at(session, stack_id, inside)).kind == "group":
        return None
    folded = await from_tree(session, stack_id, inside, lambda tree: _fold(tree, inside))
    if folded is None:
        return None
    tiles, arrows = folded
    if (drawn := await layout.lay_out(len(tiles), arrows)) is None:
        return None
    return Graph(
        width=drawn.width,
        height=drawn.height,
        box_width=layout.BOX_WIDTH,
        box_height=layout.BOX_HEIGHT,
        boxes=[
            Box(x=x, y=y, tile=tile, stands_for_type=tile.path == inside)
            for tile, (x, y) in zip(tiles, drawn.corners, strict=True)
        ],
        arrows=drawn.arrows,
    )


def _fold(tree: Tree, inside: str) -> tuple[list[Tile], layout.Arrows] | None:
    resources = tree.children(inside)
    needs = needs_among(resources)
    by_type = len(resources) > _BOXES or sum(map(len, needs.values())) > _ARROWS
    folds: defaultdict[str, list[Resource]] = defaultdict(list)
    for resource in resources:
        folds[resource.declared_type if by_type else resource.path].append(resource)
    # Sorted, so that a box stays where it is when its resource is replaced.
    boxes = [folds[key] for key in sorted(folds, key=natural_order)]
    box_of = {resource.path: number for number, box in enumerate(boxes) for resource in box}
    pairs = {(box_of[needed], box_of[path]) for path, paths in needs.items() for needed in paths}
    arrows = tuple(sorted((source, target) for source, target in pairs if source != target))
    if len(boxes) > _BOXES or len(arrows) > _ARROWS:
        return None
    return [_tile_of_type(tree, box, inside) if box[1:] else tree.tile(box[0]) for box in boxes], arrows


def _tile_of_type(tree: Tree, box: list[Resource], inside: str) -> Tile:
    """It has the path of its template."""
    tally = Counter[State]()
    for resource in box:
        tally.update(tree.tally(resource))
    state = min(map(tree.state, box), key=TELLING_FIRST.index)
    return Tile(
        path=inside, type=box[0].declared_type, kind="group", state=state, status="", reason="", inside=tally
    )
