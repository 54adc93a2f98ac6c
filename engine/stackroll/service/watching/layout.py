"""Has Graphviz place a graph's boxes and route its arrows.

It runs this file as a process of its own: Graphviz holds the GIL and cannot be interrupted, and the
server has leases to renew. It is given only numbers, so no user's text reaches it.
"""

import json
import subprocess
import sys
import threading
from functools import lru_cache
from typing import Any

BOX_WIDTH, BOX_HEIGHT = 196, 60
_POINTS_PER_INCH = 72
_PATIENCE_SECONDS = 20
_one_at_a_time = threading.Lock()

Arrows = tuple[tuple[int, int], ...]


@lru_cache(256)
def lay_out(boxes: int, arrows: Arrows) -> dict[str, Any] | None:
    """None if it takes too long. A graph's shape rarely changes, so nearly every call is a repeat."""
    with _one_at_a_time:
        try:
            done = subprocess.run(
                [sys.executable, "-P", __file__],
                input=json.dumps([boxes, arrows]).encode(),
                capture_output=True,
                timeout=_PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return None
    if done.returncode:
        raise RuntimeError(f"the layout ended with code {done.returncode}: {done.stderr.decode()}")
    return dict(json.loads(done.stdout))


def _draw(boxes: int, arrows: Arrows) -> dict[str, Any]:
    from pygraphviz import AGraph

    graph = AGraph(directed=True, rankdir="LR", nodesep=0.25, ranksep=0.7, pack=18, packmode="array_t")
    size = {"width": BOX_WIDTH / _POINTS_PER_INCH, "height": BOX_HEIGHT / _POINTS_PER_INCH}
    graph.node_attr.update(shape="box", fixedsize=True, label="", **size)
    graph.edge_attr.update(arrowhead="none", tailport="e", headport="w")
    graph.add_nodes_from(range(boxes))
    graph.add_edges_from(arrows)
    graph.tred()
    graph.layout("dot")
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> tuple[float, float]:
        """Graphviz counts upwards from the bottom."""
        x, y = map(float, text.split(","))
        return round(x - left, 1), round(top - y, 1)

    centres = (point(graph.get_node(box).attr["pos"]) for box in range(boxes))
    return {
        "width": right - left,
        "height": top - bottom,
        "corners": [(x - BOX_WIDTH / 2, y - BOX_HEIGHT / 2) for x, y in centres],
        "arrows": [
            {
                "source": int(edge[0]),
                "target": int(edge[1]),
                "points": [*map(point, edge.attr["pos"].split())],
            }
            for edge in graph.edges()
        ],
    }


if __name__ == "__main__":
    print(json.dumps(_draw(*json.load(sys.stdin))))
