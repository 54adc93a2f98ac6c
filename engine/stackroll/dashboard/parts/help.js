// The list of keyboard shortcuts.

import { h } from "../app/dom.js";
import { ask } from "./dialog.js";

const SHORTCUTS = [
  [["s"], "All stacks"],
  [["/"], "Search"],
  [["j", "k"], "Next or previous row, box or member"],
  [["1", "…", "6"], "A stack's tabs"],
  [["a", "x"], "Approve or abort at the first open gate"],
  [["p"], "Pause or resume"],
  [["c"], "Cancel the operation"],
  [["r"], "Go into the resource that is open"],
  [["Esc"], "Close a dialog or the resource"],
  [["t"], "Light or dark"],
];

export function showHelp() {
  const entry = ([keys, meaning]) => [
    h(
      "dt",
      keys.map((key) => (key === "…" ? key : h("kbd", key))),
    ),
    h("dd", meaning),
  ];
  ask({
    title: "Keyboard",
    body: [h("dl.shortcuts", SHORTCUTS.map(entry)), h("p.muted", "Whatever changes a stack asks first.")],
    dismiss: "Close",
  });
}
