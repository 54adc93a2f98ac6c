// Line drawings on a grid of 16.

import { h } from "../app/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";
const PATHS = {
  complete: `${RING}M5.3 8.2l1.9 1.9l3.5-4`,
  failed: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  waiting: `${RING}M8 4.6V8l2.3 1.5`,
  running: "M14.25 8A6.25 6.25 0 1 1 8 1.75",
  drifted: `${RING}M5 8.2c1-2 2-1.4 3-.2s2 1.8 3-.2`,
  pending: RING,
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  check: "M3 8.5l3.3 3.3L13 4.5",
  cross: "M4 4l8 8M12 4l-8 8",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M4.5 3l8.5 5l-8.5 5z",
  stop: "M4 4h8v8H4z",
  undo: "M5.5 2.5l-3 3l3 3M2.5 5.5h7a4 4 0 0 1 0 8H6",
  next: "M6 3.5L10.5 8L6 12.5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.3 10.3L14 14",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7",
  keys: "M1.5 4h13v8h-13zM4.5 6.7v.01M8 6.7v.01M11.5 6.7v.01M5 9.5h6",
  leave: "M6.5 2.5h-4v11h4M10.5 5l3 3l-3 3M13.5 8H6",
  group: "M8 2l6 3l-6 3l-6-3zM2 8l6 3l6-3M2 11l6 3l6-3",
  rack: "M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75v.01M5 11.25v.01",
};

export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": "true", class: `icon-${name}` },
    h("path", { d: PATHS[name] }),
  );
}
