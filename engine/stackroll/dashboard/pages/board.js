// All the stacks, under the gates that wait for a person.

import { get } from "../app/api.js";
import { h } from "../app/dom.js";
import { count, sum } from "../app/format.js";
import { href } from "../app/route.js";
import { gateCard } from "../parts/gate.js";
import { badge, causeOf, isRunning, mark, stackStatusName } from "../parts/status.js";
import { ago, andMore, choices, empty, pager, searchBox, table } from "../parts/widgets.js";

const STATES = {
  waiting: "Needs a person",
  failed: "Failed",
  drifted: "Drifted",
  running: "In progress",
  complete: "Complete",
};

export const load = ({ options }) => get("/views/board", options);
export const isAtRest = () => true;
export const title = ({ gates }) => (gates.total ? `(${gates.total}) Stacks` : "Stacks");

export function view({ states, stacks, gates }, route, caller) {
  const filters = Object.entries(STATES).map(([state, name]) => [state, name, states[state] ?? 0]);
  const filtered = route.options.search || route.options.state;
  return [
    h("header.heading", h("h1", "Stacks")),
    gates.total > 0 &&
      h(
        "section.card.now.waiting",
        { key: "gates" },
        h(
          "header",
          mark("waiting"),
          h("h2", `${count(gates.total, "gate waits", "gates wait")} for a person`),
        ),
        gates.items.map((gate) => gateCard(gate, caller, { withStack: true })),
        andMore(gates, "with later deadlines"),
      ),
    h(
      "section.card",
      h(
        "div.toolbar",
        choices(route, "state", [["", "All", sum(states)], ...filters]),
        searchBox(route, "Search names and tags"),
      ),
      stacks.total > 0 &&
        table("stacks", ["Stack", "State", "Details", "Revision", "Changed"], stacks.items.map(row)),
      stacks.total === 0 &&
        (filtered
          ? empty("search", "No stack matches")
          : empty(
              "group",
              "No stacks yet",
              "One appears here as soon as you run ",
              h("code", "stackroll up NAME -t TEMPLATE"),
            )),
      pager(route, stacks),
    ),
  ];
}

function row(stack) {
  return h(
    "tr.linked",
    { key: stack.id },
    h(
      "td",
      h("a.name", { href: href({ stack: stack.name }), "data-step": true }, stack.name),
      stack.tags.slice(0, 3).map((tag) => h("span.tag", tag)),
    ),
    h("td", badge(stack.state, stackStatusName(stack))),
    h("td.clipped.muted", details(stack)),
    h("td.figure", stack.revision),
    h("td.muted.figure", ago(stack.updated_at)),
  );
}

function details(stack) {
  if (stack.gate) return `At the gate ${stack.gate}`;
  if (stack.state === "drifted")
    return `${count(stack.checks.drifted, "resource differs", "resources differ")} from the template`;
  if (stack.paused && !isRunning(stack) && !stack.reason) return "Paused: its next rollout will wait";
  return causeOf(stack) || stack.description;
}
