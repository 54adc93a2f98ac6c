// A resource as a box, and the way into a group or a nested template and back out.

import { h } from "../app/dom.js";
import { count, number, sum } from "../app/format.js";
import { amended, href } from "../app/route.js";
import { icon } from "./icons.js";
import { isAllComplete, mark, statusName, tallyBar } from "./status.js";

function insideLink(route, inside) {
  return href({ ...route, options: { inside } });
}

/** A resource opens beside the page, and what holds others opens in its place. */
export function tileBox(tile, route, name, attributes) {
  const { path, type, kind, state, status, reason, inside } = tile;
  const folded = kind !== "leaf";
  return h(
    "a.box",
    {
      key: path,
      class: folded ? `${state} folded` : state,
      href: folded ? insideLink(route, path) : amended(route, { resource: path }),
      title: [path, type, status, reason].filter(Boolean).join("\n"),
      "aria-current": path === route.options.resource && "true",
      "data-step": true,
      ...attributes,
    },
    h("span.title", mark(state), h("b", name), folded && icon("next")),
    h("span.muted", caption(tile)),
    !isAllComplete(inside) && tallyBar(inside),
  );
}

function caption({ type, kind, state, status, reason, inside }) {
  const amiss = state === "failed" || state === "drifted";
  if (amiss && inside[state]) return `${number(inside[state])} of ${number(sum(inside))} ${state}`;
  if (amiss) return reason || statusName(status);
  if (kind === "leaf" || state === "pending") return type;
  return count(sum(inside), "resource");
}

export function trail(route) {
  const { inside, type } = route.options;
  const names = inside ? inside.split("/") : [];
  const step = (name, index) => [
    icon("next"),
    h("a", { href: insideLink(route, names.slice(0, index + 1).join("/")) }, name),
  ];
  return h(
    "nav.trail",
    { "aria-label": "Inside" },
    h("a", { href: insideLink(route, "") }, route.stack),
    names.map(step),
    type && [icon("next"), h("b", type)],
    inside && h("a.button.small", { href: amended(route, { resource: inside }) }, "Details"),
  );
}
