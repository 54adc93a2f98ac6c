// The dependency graph of one template. A group or a nested template is one box, which opens.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { lastName } from "../app/format.js";
import { amended } from "../app/route.js";
import { tileBox, trail } from "../parts/tiles.js";
import { choices, empty } from "../parts/widgets.js";
import * as resources from "./resources.js";

const ROOMY = { width: 1400, height: 560 };

export async function load(route) {
  const { inside, type } = route.options;
  const graph = !type && (await stackView(route.stack, "graph", { inside }));
  return graph ? { graph } : { listed: await resources.load(route) };
}

export function view({ graph, listed }, route) {
  if (listed) return resources.view(listed, route);
  const { width, height, boxes, arrows } = graph;
  const sizes = `--width: ${width}; --height: ${height}; --box-width: ${graph.box_width}; --box-height: ${graph.box_height}`;
  return h(
    "section.card",
    h(
      "div.toolbar",
      trail(route),
      boxes.some((box) => box.stands_for_type) &&
        h("span.muted", "Too many to draw one by one, so they are folded by type"),
      (width > ROOMY.width || height > ROOMY.height) &&
        choices(route, "zoom", [
          ["", "Close up"],
          ["whole", "Whole graph"],
        ]),
    ),
    boxes.length === 0
      ? empty("group", "No resources")
      : h(
          "div.canvas",
          { key: route.options.inside },
          h(
            "div.graph",
            { class: route.options.zoom === "whole" && "whole", style: sizes },
            h(
              "svg",
              { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" },
              arrows.map((one) => arrow(one, boxes, route)),
            ),
            boxes.toSorted((a, b) => a.x - b.x || a.y - b.y).map((one) => box(one, route)),
          ),
        ),
  );
}

function arrow({ source, target, points }, boxes, route) {
  const [start, ...curves] = points;
  const ends = [boxes[source].tile, boxes[target].tile];
  const chosen = ends.some((tile) => tile.path === route.options.resource);
  return h(
    "g.arrow",
    { class: chosen ? "chosen" : `to-${ends[1].state}` },
    h("path.line", { d: `M${start}C${curves.join(" ")}` }),
    h("path.head", { d: `M${points.at(-1)}l-7-4v8z` }),
  );
}

function box({ x, y, tile, stands_for_type: byType }, route) {
  const style = `--x: ${x}; --y: ${y}`;
  if (!byType) return tileBox(tile, route, lastName(tile.path), { style });
  const { type } = tile;
  return tileBox(tile, route, type.split("::").at(-1), {
    style,
    key: `/${type}`,
    href: amended(route, { type }),
  });
}
