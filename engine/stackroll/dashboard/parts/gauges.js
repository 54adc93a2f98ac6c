// How far a pool has come, and how many of its members serve against its floor.

import { h } from "../app/dom.js";
import { capital, number, percent, sum } from "../app/format.js";
import { tallyBar, tallyLegend } from "./status.js";

const PROGRESS = { complete: "Done", failed: "Cut short", running: "In this batch", pending: "To go" };

export function progressGauge({ members }) {
  return gauge(
    "Members done",
    members.complete ?? 0,
    sum(members),
    tallyBar(members),
    tallyLegend(members, PROGRESS),
  );
}

export function serviceGauge(pool) {
  const picture = meter(pool.in_service, pool.floor, scaleOf(pool));
  return gauge("In service now", pool.in_service, pool.size, picture, margin(pool));
}

/** A pool's meters share one scale, so that their floors line up. */
export function scaleOf({ size, floor, batches }) {
  const begun = batches.items.filter((batch) => batch.in_service !== null);
  return Math.max(
    size,
    floor,
    ...begun.flatMap((batch) => [batch.floor, batch.in_service + batch.members.total]),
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

export function meter(serving, floor, scale) {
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
