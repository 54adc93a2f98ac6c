// What a revision changes. It is read once, when someone asks, since a revision never changes.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { ask, tell } from "./dialog.js";
import { andMore } from "./widgets.js";

export function changesButton(stack, revision, label) {
  const onclick = () => stackView(stack.id, "changes", { revision }).then(show, tell);
  return revision > 1 && h("button.button.small", { key: "changes", onclick }, label);
}

function show({ revision, base, changes }) {
  const list = changes.total ? h("ul.changes", changes.items.map(change)) : h("p", "Its source is the same.");
  ask({
    title: `Revision ${revision}, against revision ${base}`,
    body: [list, andMore(changes)],
    dismiss: "Close",
  });
}

function change({ path, old, new: value }) {
  const isFile = path[0] === "files";
  return h(
    "li",
    h("h3", path.join(" › ")),
    isFile
      ? h("p.muted", old && value ? "Changed" : old ? "Removed" : "Added")
      : [old !== null && h("del.failed", old), value !== null && h("ins.complete", value)],
  );
}
