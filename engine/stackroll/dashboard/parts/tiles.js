// Getting into a group or a nested template, and back out.

import { h } from "../app/dom.js";
import { amended, href } from "../app/route.js";
import { icon } from "./icons.js";

export function insideLink(route, inside) {
  return href({ ...route, options: { inside } });
}

/** A resource opens beside the page, and what holds others opens in its place. */
export function tileLink(route, { path, kind }) {
  return kind === "leaf" ? amended(route, { resource: path }) : insideLink(route, path);
}

export function trail(route) {
  const { inside, type } = route.options;
  const names = inside ? inside.split("/") : [];
  const step = (name, index) => [icon("next"), h("a", { href: insideLink(route, names.slice(0, index + 1).join("/")) }, name)];
  return h(
    "nav.trail",
    { "aria-label": "Inside" },
    h("a", { href: insideLink(route, "") }, route.stack),
    names.map(step),
    type && [icon("next"), h("b", type)],
    inside && h("a.button.small", { href: amended(route, { resource: inside }) }, "Details"),
  );
}
