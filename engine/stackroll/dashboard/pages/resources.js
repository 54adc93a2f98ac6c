// Resources as tiles: those directly inside something, or those at any depth that match a search.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { sum } from "../app/format.js";
import { STATE_NAMES } from "../parts/status.js";
import { tileBox, trail } from "../parts/tiles.js";
import { choices, empty, pager, searchBox } from "../parts/widgets.js";

export function load({ stack, options: { inside, search, type, state, offset, deep } }) {
  return stackView(stack, "contents", { inside, search, type, state, offset, deep: Boolean(deep || search) });
}

export function view({ states, tiles }, route) {
  const { search, state } = route.options;
  const filters = Object.entries(STATE_NAMES).map(([value, name]) => [value, name, states[value] ?? 0]);
  return h(
    "section.card",
    h(
      "div.toolbar",
      trail(route),
      choices(route, "state", [["", "All", sum(states)], ...filters]),
      searchBox(route, "Search paths and types"),
    ),
    tiles.total > 0
      ? h(
          "ul.tiles",
          tiles.items.map((tile) => h("li", { key: tile.path }, tileBox(tile, route, tile.path))),
        )
      : empty(search || state ? "search" : "group", search || state ? "No resource matches" : "No resources"),
    pager(route, tiles),
  );
}
