"""Has Graphviz place a graph's boxes and route its arrows.

It runs this file as a process of its own: Graphviz holds the GIL and cannot be interrupted, and the
server has leases to renew. It is given only numbers, so no user's text reaches it.
"""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

BOX_WIDTH, BOX_HEIGHT = 184, 60
_GAP, _LEAST_COLUMNS = 18, 5
_POINTS_PER_INCH = 72
_PATIENCE_SECONDS = 20
_one_at_a_time = ThreadPoolExecutor(1, "layout")

Arrows = tuple[tuple[int, int], ...]
Point = tuple[float, float]


class Layout(NamedTuple):
    width: float
    height: float
    corners: list[Point]
    arrows: list[dict[str, Any]]


async def lay_out(boxes: int, arrows: Arrows) -> Layout | None:
    """None if it takes too long."""
    return await asyncio.get_running_loop().run_in_executor(_one_at_a_time, _lay_out, boxes, arrows)


@lru_cache(256)
def _lay_out(boxes: int, arrows: Arrows) -> Layout | None:
    """A graph's shape rarely changes, so nearly every call is a repeat."""
    try:
        corners, curves, (width, height) = _ask_graphviz(arrows) if arrows else ([], [], (0, 0))
    except subprocess.TimeoutExpired:
        return None
    placed = {box: (x, y) for box, x, y in corners}
    # Graphviz would put the boxes with no arrow in one long column, so they go in rows beneath.
    across, down = BOX_WIDTH + _GAP, BOX_HEIGHT + _GAP
    columns, top = max(_LEAST_COLUMNS, int((width + _GAP) // across)), height + 2 * _GAP if arrows else 0
    for number, box in enumerate([box for box in range(boxes) if box not in placed]):
        placed[box] = x, y = number % columns * across, top + number // columns * down
        width, height = max(width, x + BOX_WIDTH), y + BOX_HEIGHT
    return Layout(width, height, [placed[box] for box in range(boxes)], curves)


def _ask_graphviz(arrows: Arrows) -> Any:
    command, question = [sys.executable, "-P", __file__], json.dumps(arrows).encode()
    done = subprocess.run(command, input=question, capture_output=True, timeout=_PATIENCE_SECONDS)
    if done.returncode:
        raise RuntimeError(f"the layout ended with code {done.returncode}: {done.stderr.decode()}")
    return json.loads(done.stdout)


def _draw(arrows: Arrows) -> Any:
    from pygraphviz import AGraph

    graph = AGraph(directed=True, rankdir="LR", nodesep=_GAP / _POINTS_PER_INCH, ranksep=0.55)
    size = {"width": BOX_WIDTH / _POINTS_PER_INCH, "height": BOX_HEIGHT / _POINTS_PER_INCH}
    graph.node_attr.update(shape="box", fixedsize=True, label="", **size)
    graph.edge_attr.update(arrowhead="none", tailport="e", headport="w")
    graph.add_edges_from(arrows)
    graph.tred()
    graph.layout("dot")
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def points(part: Any) -> list[Point]:
        """Graphviz counts upwards from the bottom."""
        pairs = (map(float, text.split(",")) for text in part.attr["pos"].split())
        return [(round(x - left, 1), round(top - y, 1)) for x, y in pairs]

    corners = [
        (int(box), x - BOX_WIDTH / 2, y - BOX_HEIGHT / 2) for box in graph.nodes() for x, y in points(box)
    ]
    curves = [
        {"source": int(edge[0]), "target": int(edge[1]), "points": points(edge)} for edge in graph.edges()
    ]
    return corners, curves, (right - left, top - bottom)


if __name__ == "__main__":
    print(json.dumps(_draw(json.load(sys.stdin))))
