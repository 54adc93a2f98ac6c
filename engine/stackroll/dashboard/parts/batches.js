// The grid: a row of members for each batch, with its gates and the number that serve meanwhile.

import { h } from "../app/dom.js";
import { capital, number, secondsSince, span } from "../app/format.js";
import { verdictBy } from "./gate.js";
import { meter, scaleOf } from "./gauges.js";
import { icon } from "./icons.js";
import { STATE_NAMES, mark } from "./status.js";
import { andMore, cell, table } from "./widgets.js";

const BATCH_LOOKS = { planned: "pending", open: "running", completed: "complete" };
const GATE_LOOKS = {
  open: "waiting",
  approved: "complete",
  aborted: "failed",
  expired: "failed",
  void: "pending",
};
const MOST_LABELS = 12;

export function batchTable(pool, route, { ended }) {
  const { items } = pool.batches;
  const labelled = items.every((batch) => batch.members.total <= MOST_LABELS);
  const shared = { pool, scale: scaleOf(pool), labelled, ended };
  const rows = items.map((batch) => row(batch, route, shared));
  return table("batches", ["Batch", "Members", "Gates", "Fewest in service"], rows);
}

function row(batch, route, { pool, scale, labelled, ended }) {
  const atGate = batch.gates.some((gate) => gate.status === "open");
  const look = atGate ? "waiting" : (BATCH_LOOKS[batch.state] ?? "failed");
  const seconds = batch.started_at && secondsSince(batch.started_at, batch.ended_at ?? undefined);
  const state = batch.state === "planned" && ended ? "not reached" : batch.state;
  const name = capital(atGate ? "at a gate" : state);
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
