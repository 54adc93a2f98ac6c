// The card at the top of a stack: what is happening, what it waits for, and what went wrong.

import { h } from "../app/dom.js";
import { capital, count, number, secondsSince, span, sum } from "../app/format.js";
import { amended, href } from "../app/route.js";
import { changesButton } from "../parts/changes.js";
import { gateCard } from "../parts/gate.js";
import { icon } from "../parts/icons.js";
import {
  actionOf,
  causeOf,
  isAllComplete,
  isRunning,
  mark,
  statusName,
  tallyBar,
  tallyLegend,
} from "../parts/status.js";
import { ago, andMore, resourceLink } from "../parts/widgets.js";

const PHASES = {
  before: "at its gates",
  surge: "creating members",
  withdraw: "taking members out of service",
  evict: "making room",
  change: "changing members",
  publish: "putting members back in service",
  after: "at its gates",
  clean: "deleting old copies",
};
const WAITS = 5;

export function now(stack, route, caller) {
  const waits = { items: stack.waiting_for.slice(0, WAITS), total: stack.waiting_for.length };
  const reason = causeOf(stack);
  const isRepeated =
    stack.state === "drifted" || stack.failures.items.some((tile) => reason.endsWith(`: ${tile.reason}`));
  return h(
    "section.card.now",
    { class: stack.state, "aria-label": "Now" },
    h(
      "header",
      mark(stack.state),
      h("div", h("h2", { "aria-live": "polite" }, headline(stack)), h("p.muted", byline(stack))),
      !isAllComplete(stack.tally) && h("div.progress", tallyBar(stack.tally), tallyLegend(stack.tally)),
      actionOf(stack) === "UPDATE" && changesButton(stack, stack.revision, "See the changes"),
    ),
    reason && !isRepeated && fact("Cause", h("p.reason", reason)),
    stack.failures.total > 0 && fact("Failed", troubles(stack.failures, "failed", route)),
    stack.drift.total > 0 && fact("Drifted", troubles(stack.drift, "drifted", route)),
    stack.obstacles.length > 0 &&
      fact(
        "Held up by",
        stack.obstacles.map((text) => h("p.caution", icon("warning"), capital(text))),
      ),
    waits.total > 0 &&
      fact("Waiting for", [waits.items.map((text) => h("p", capital(text))), andMore(waits)]),
    stack.gates.items.map((gate) => gateCard(gate, caller)),
    andMore(stack.gates, "gates"),
  );
}

function fact(label, content) {
  return h("div.fact", { key: label }, h("h3", label), h("div", content));
}

function headline(stack) {
  const { revision, rolling, status } = stack;
  const action = actionOf(stack);
  const goal = ["UPDATE", "ROLLBACK"].includes(action) && revision > 0 ? ` to revision ${revision}` : "";
  if (stack.stopping) return "Stopping, once what has started has ended";
  if (stack.state === "drifted")
    return `${count(stack.checks.drifted, "resource has", "resources have")} drifted`;
  if (!isRunning(stack)) {
    if (stack.held) return `Held on the way${goal}`;
    return status.endsWith("_FAILED") ? statusName(status) : statusName(status) + goal;
  }
  const doing =
    action === "UPDATE" && rolling.length ? `Rolling out revision ${revision}` : statusName(status) + goal;
  if (rolling.length !== 1) return doing;
  const [{ batch, batches, phase }] = rolling;
  const where = `batch ${number(batch)} of ${number(batches)}`;
  if (phase) return `${doing}: ${where}${stack.paused ? ", then a pause" : ""}`;
  return `${doing}: ${stack.paused ? "paused " : ""}after ${where}`;
}

function byline(stack) {
  const size = count(sum(stack.tally), "resource");
  if (!isRunning(stack)) {
    return [
      `${size} · last operation `,
      ago(stack.updated_at),
      checks(stack.checks),
      stack.paused && " · paused, so its next rollout will wait",
    ];
  }
  const pools = stack.rolling
    .filter(({ phase }) => phase)
    .map(({ policy, phase }) => ` · ${stack.rolling.length > 1 ? policy : "the batch"} is ${PHASES[phase]}`);
  return [`Running for ${span(secondsSince(stack.updated_at))} · ${size}`, pools];
}

function checks(known) {
  return (
    known && [
      known.checked_at && [" · checked ", ago(known.checked_at)],
      known.every && ` · checks every ${span(known.every)}`,
    ]
  );
}

function troubles({ items, total }, state, route) {
  const all = href({ stack: route.stack, tab: "resources", options: { state, deep: true } });
  const failure = (tile) =>
    h(
      "div.failure",
      resourceLink(route, tile.path),
      h("p.reason", tile.reason),
      h("a.button.small", { href: amended(route, { resource: tile.path }) }, "Details"),
    );
  return [items.map(failure), total > items.length && h("a", { href: all }, `See all ${number(total)}`)];
}
