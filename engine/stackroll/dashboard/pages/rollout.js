// A rollout: a row of members for each batch, beside the number in service against the floor.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { capital, number, percent, secondsSince, span, sum } from "../app/format.js";
import { amended } from "../app/route.js";
import { verdictBy } from "../parts/gate.js";
import { icon } from "../parts/icons.js";
import { STATE_NAMES, STATE_OF, badge, mark, tallyBar, tallyLegend } from "../parts/status.js";
import { ago, andMore, cell, empty, pager, table } from "../parts/widgets.js";

const BATCH_LOOKS = { planned: "pending", open: "running", completed: "complete" };
const GATE_LOOKS = {
  open: "waiting",
  approved: "complete",
  aborted: "failed",
  expired: "failed",
  void: "pending",
};
const PROGRESS = { complete: "Done", failed: "Cut short", running: "In this batch", pending: "To go" };
const ENDINGS = { IN_PROGRESS: "In progress", COMPLETE: "Completed", FAILED: "Stopped" };
const MOST_LABELS = 12;

/** A rollback comes with the rollout that it undoes. */
export async function load({ stack, options: { before, offset } }) {
  const shown = await stackView(stack, "rollout", { before, offset });
  const undone =
    shown?.action === "ROLLBACK" &&
    shown.earlier &&
    (await stackView(stack, "rollout", { before: shown.earlier }));
  return [shown, undone && undone.status === "FAILED" && undone].filter(Boolean);
}

export function view(rollouts, route) {
  if (!rollouts.length) {
    return h(
      "div.card",
      empty(
        "group",
        "No rollout yet",
        "An update goes by batches when a policy of the type ",
        h("code", "rollout"),
        " targets what it changes.",
      ),
    );
  }
  const { earlier } = rollouts.at(-1);
  return [
    rollouts.map((rollout, index) => [
      rollout.pools.items.map((pool) =>
        poolCard(rollout, pool, index ? rewound(route, rollouts[0]) : route, route),
      ),
      andMore(rollout.pools, "pools"),
    ]),
    h(
      "nav.pager.bare",
      route.options.before &&
        h("a.button.small", { href: amended(route, { before: null, offset: null }) }, "Latest rollout"),
      earlier &&
        h("a.button.small", { href: amended(route, { before: earlier, offset: null }) }, "Earlier rollout"),
    ),
  ];
}

function rewound(route, later) {
  return { ...route, options: { before: later.earlier } };
}

function poolCard(rollout, pool, ownRoute, route) {
  const { batches } = pool;
  const begun = batches.items.filter((batch) => batch.in_service !== null);
  const scale = Math.max(
    pool.size ?? 0,
    pool.floor,
    ...begun.map((batch) => Math.max(batch.floor, batch.in_service + batch.members.total)),
  );
  const labelled = batches.items.every((batch) => batch.members.total <= MOST_LABELS);
  const layout = { pool, scale, labelled, ended: rollout.status !== "IN_PROGRESS" };
  const what = rollout.action === "ROLLBACK" ? "Rollback to" : "Rollout of";
  return h(
    "section.card.pool",
    { key: `${rollout.operation} ${pool.policy}`, "aria-label": `${what} revision ${rollout.revision}` },
    h(
      "header",
      h(
        "div",
        h(
          "h2",
          `${what} revision ${rollout.revision}`,
          badge(STATE_OF[rollout.status], ENDINGS[rollout.status]),
        ),
        h("p.muted", "Policy ", h("span.name", pool.policy), " · began ", ago(rollout.started_at)),
      ),
      gauge(
        "Members done",
        pool.members.complete ?? 0,
        sum(pool.members),
        tallyBar(pool.members),
        tallyLegend(pool.members, PROGRESS),
      ),
      pool.size !== null &&
        gauge(
          "In service now",
          pool.in_service,
          pool.size,
          meter(pool.in_service, pool.floor, scale),
          margin(pool),
        ),
    ),
    table(
      "batches",
      ["Batch", "Members", "Gates", "Fewest in service"],
      batches.items.map((batch) => row(batch, route, layout)),
    ),
    pager(
      ownRoute,
      batches,
      ownRoute.options.offset &&
        h("a.button.small", { href: amended(ownRoute, { offset: null }) }, "Latest batch"),
    ),
  );
}

function gauge(label, part, whole, picture, caption) {
  return h(
    "div.gauge",
    { role: "group", "aria-label": label },
    h("p", h("span.muted", label), h("span", h("b", number(part)), ` of ${number(whole)}`)),
    picture,
    caption,
  );
}

function margin({ in_service: serving, floor }) {
  if (!floor) return h("span.legend", "The policy sets no floor");
  const distance =
    serving === floor ? "at" : `${number(Math.abs(serving - floor))} ${serving > floor ? "above" : "below"}`;
  return h(
    "span.legend",
    { class: serving < floor && "breach" },
    h("span", h("i.floor"), capital(`${distance} the floor of ${number(floor)}`)),
  );
}

function meter(serving, floor, scale) {
  return h(
    "span.meter",
    {
      role: "img",
      "aria-label": serving === null ? `floor ${floor}` : `${serving} in service, floor ${floor}`,
    },
    serving !== null &&
      h("span", {
        class: serving < floor ? "failed" : "serving",
        style: `width: ${percent(serving, scale)}`,
      }),
    floor > 0 && h("i.floor", { style: `left: ${percent(floor, scale)}` }),
  );
}

function row(batch, route, { pool, scale, labelled, ended }) {
  const atGate = batch.gates.some((gate) => gate.status === "open");
  const look = atGate ? "waiting" : (BATCH_LOOKS[batch.state] ?? "failed");
  const seconds = batch.started_at && secondsSince(batch.started_at, batch.ended_at ?? undefined);
  const name = atGate
    ? "At a gate"
    : batch.state === "planned" && ended
      ? "Not reached"
      : capital(batch.state);
  const member = (one, index) =>
    cell(route, one, index, {
      labelled,
      note: [one.action, STATE_NAMES[one.state].toLowerCase()].filter(Boolean).join(", "),
    });
  return h(
    "tr",
    { key: batch.number, class: `batch-${batch.state} ${look}` },
    h(
      "th",
      { scope: "row" },
      h(
        "div",
        mark(look),
        h("b", number(batch.number)),
        h("span.muted", name, seconds >= 1 && ` · ${span(seconds)}`),
      ),
    ),
    h("td", h("div.cells", batch.members.items.map(member), andMore(batch.members))),
    h("td", batch.gates.map(gateMark)),
    h(
      "td",
      h(
        "div.serving-row",
        h("b", batch.in_service !== null && number(batch.in_service)),
        meter(batch.in_service, batch.floor ?? pool.floor, scale),
      ),
    ),
  );
}

function gateMark({ name, status, decided_by: by, reason }) {
  const verdict = verdictBy(status, by, name);
  const look = GATE_LOOKS[status];
  return h(
    "p.gate-mark",
    { class: look, title: reason },
    icon(look),
    h("span", h("span.name", name), h("span.muted", ` ${verdict}`, reason && `: ${reason}`)),
  );
}
