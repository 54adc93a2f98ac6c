// Resources as tiles: those directly inside something, or those at any depth that match a search.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { count, sum } from "../app/format.js";
import { icon } from "../parts/icons.js";
import { STATE_NAMES, mark, statusName, tallyBar } from "../parts/status.js";
import { tileLink, trail } from "../parts/tiles.js";
import { choices, empty, pager, searchBox } from "../parts/widgets.js";

export function load({ stack, options: { inside, search, type, state, offset, deep } }) {
  return stackView(stack, "contents", { inside, search, type, state, offset, deep: Boolean(deep || search) });
}

export function view({ states, tiles }, route) {
  const { search, state } = route.options;
  const filters = Object.entries(STATE_NAMES).map(([value, name]) => [value, name, states[value] ?? 0]);
  return h(
    "section.card",
    h("div.toolbar", trail(route), choices(route, "state", [["", "All", sum(states)], ...filters]), searchBox(route, "Search paths and types")),
    tiles.total > 0
      ? h("ul.tiles", tiles.items.map((one) => tile(one, route)))
      : empty(search || state ? "search" : "group", search || state ? "No resource matches" : "No resources"),
    pager(route, tiles),
  );
}

function tile(one, route) {
  const folded = one.kind !== "leaf";
  const about = one.state === "failed" && one.reason ? one.reason : `${statusName(one.status)} · ${folded ? count(sum(one.inside), "resource") : one.type}`;
  return h(
    "li",
    { key: one.path },
    h(
      "a.box",
      {
        class: `${one.state} ${folded ? "folded" : ""}`,
        href: tileLink(route, one),
        title: `${one.path}\n${about}`,
        "aria-current": one.path === route.options.resource && "true",
        "data-step": true,
      },
      h("span.title", mark(one.state), h("b", one.path), folded && icon("next")),
      h("span.muted", about),
      folded && tallyBar(one.inside),
    ),
  );
}
