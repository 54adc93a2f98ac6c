// The timeline, the latest event first.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { capital, count, day, number, timeOfDay } from "../app/format.js";
import { amended } from "../app/route.js";
import { verdictBy } from "../parts/gate.js";
import { STATE_OF, mark, statusName } from "../parts/status.js";
import { trail } from "../parts/tiles.js";
import { choices, empty, resourceLink } from "../parts/widgets.js";

const FILTERS = [
  ["", "All"],
  ["milestones", "Milestones"],
  ["failures", "Failures"],
];

export function load({ stack, options: { before, only, inside } }) {
  return stackView(stack, "timeline", { before, only, inside });
}

export function view({ entries, earlier }, route) {
  const days = Map.groupBy(entries, (entry) => day(entry.time));
  const { before } = route.options;
  const link = (text, to) => h("a.button.small", { href: amended(route, { before: to }) }, text);
  return h(
    "section.card",
    h("div.toolbar", trail(route), choices(route, "only", FILTERS)),
    entries.length === 0 && empty("waiting", "No such events"),
    [...days].map(([name, ofDay]) => [
      h("h3.day", name),
      h(
        "ol.timeline",
        { key: name },
        ofDay.map((entry) => line(entry, route)),
      ),
    ]),
    (before || earlier) &&
      h("nav.pager", before && link("Latest", null), earlier && link("Earlier", earlier)),
  );
}

function line({ sequence, time, kind, data }, route) {
  const [noun, verb] = kind.split(".");
  const [look, ...words] = TELLERS[noun]?.(verb, data, route) ?? ["pending", kind];
  return h(
    "li",
    { key: sequence, class: noun !== "resource" && "milestone" },
    h("time.muted", { datetime: time }, timeOfDay(time)),
    mark(look),
    h("p", words, data.reason && h("span.reason", data.reason)),
    h("span.muted.figure", `#${sequence}`),
  );
}

const note = (text) => h("span.muted", text);

/** Each gives a look, and then words. */
const TELLERS = {
  operation(verb, { action, status, revision }) {
    return [STATE_OF[status], h("b", statusName(`${action}_${status}`)), note(`revision ${revision}`)];
  },
  resource(verb, { resource, type, action, status, hook }, route) {
    const link = resourceLink(route, resource);
    if (["started", "completed", "failed"].includes(verb))
      return [STATE_OF[status], link, statusName(`${action}_${status}`), note(type)];
    return [
      verb === "paused" ? "waiting" : "complete",
      link,
      capital(verb),
      hook && note(`at the hook ${hook}`),
    ];
  },
  drift(verb, { resource, finding }, route) {
    const look = verb === "cleared" ? "complete" : finding === "unchecked" ? "failed" : "drifted";
    return [
      look,
      resourceLink(route, resource),
      { complete: "No drift any more", failed: "Not checked", drifted: "Drifted" }[look],
    ];
  },
  batch(verb, { batch, batches, policy, members, outcome, in_service: serving, floor }) {
    const title = h("b", `Batch ${number(batch)} of ${number(batches)} ${outcome ?? "started"}`);
    if (outcome) return [outcome === "completed" ? "complete" : "failed", title, note(policy)];
    return [
      "running",
      title,
      note(`${policy} · ${count(members, "member")} · ${number(serving)} in service, floor ${number(floor)}`),
    ];
  },
  gate(verb, { name, batch, decided_by: by, passed }) {
    const look =
      verb === "approved" || passed
        ? "complete"
        : ["opened", "extended"].includes(verb)
          ? "waiting"
          : "failed";
    return [look, h("b", `Gate ${name} ${verdictBy(verb, by, name)}`), note(`batch ${number(batch)}`)];
  },
  rollout(verb, { by }) {
    return [verb === "resumed" ? "running" : "waiting", h("b", `Rollout ${verb}${by ? ` by ${by}` : ""}`)];
  },
};
