// How a state looks and what it is called. Each has a shape as well as a colour.

import { h } from "../app/dom.js";
import { capital, number, sum } from "../app/format.js";
import { icon } from "./icons.js";

const VERBS = {
  CREATE: ["creating", "created"],
  UPDATE: ["updating", "updated"],
  DELETE: ["deleting", "deleted"],
  ROLLBACK: ["rolling back", "rolled back"],
  SUSPEND: ["suspending", "suspended"],
  RESUME: ["resuming", "resumed"],
  CHECK: ["checking", "checked"],
  ADOPT: ["adopting", "adopted"],
};

export const STATE_NAMES = {
  failed: "Failed",
  drifted: "Drifted",
  running: "In progress",
  pending: "Not started",
  complete: "Complete",
};
export const STATE_OF = { IN_PROGRESS: "running", COMPLETE: "complete", FAILED: "failed" };

export const isRunning = (stack) => stack.status.endsWith("_IN_PROGRESS");
export const causeOf = (stack) => stack.cause ?? stack.reason.replace(/^(held|rolled back): /, "");
export const isAllComplete = (tally) => (tally.complete ?? 0) === sum(tally);
export const actionOf = (stack) => stack.status.split("_")[0];

/** "Updating", for UPDATE_IN_PROGRESS. */
export function statusName(status) {
  const action = status.split("_")[0];
  if (status.endsWith("_FAILED"))
    return action === "INIT" ? "Failed" : `${capital(action.toLowerCase())} failed`;
  return action in VERBS ? capital(VERBS[action][status.endsWith("_COMPLETE") ? 1 : 0]) : STATE_NAMES.pending;
}

export function stackStatusName(stack) {
  if (stack.state === "drifted") return STATE_NAMES.drifted;
  if (stack.state !== "waiting") return statusName(stack.status);
  if (!isRunning(stack)) return "Held";
  return stack.gate ? "Needs approval" : "Paused";
}

export function badge(state, text) {
  return h("span.badge", { class: state }, icon(state), text);
}

export function mark(state) {
  return h(
    "span.mark",
    { class: state, role: "img", "aria-label": STATE_NAMES[state] ?? "Waiting" },
    icon(state),
  );
}

const BAR_ORDER = ["complete", "failed", "drifted", "running", "pending"];

export function tallyBar(tally) {
  const present = BAR_ORDER.filter((state) => tally[state]);
  const words = present
    .map((state) => `${number(tally[state])} ${STATE_NAMES[state].toLowerCase()}`)
    .join(", ");
  const part = (state) =>
    h("span", { key: state, class: state, style: `flex-grow: ${(tally[state] / sum(tally)) * 100}` });
  return h("span.tally", { role: "img", "aria-label": words || "empty", title: words }, present.map(part));
}

export function tallyLegend(tally, names = STATE_NAMES) {
  const entry = (state) =>
    h("span", h("i.cell", { class: state }), h("b", number(tally[state])), names[state].toLowerCase());
  return h("span.legend", BAR_ORDER.filter((state) => tally[state]).map(entry));
}
