// One resource, beside the page: why it failed, what it printed, and what it depends on.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { asText, capital } from "../app/format.js";
import { amended, href } from "../app/route.js";
import { icon } from "../parts/icons.js";
import { badge, mark, statusName, tallyBar, tallyLegend } from "../parts/status.js";
import { ago, andMore, empty, resourceLink } from "../parts/widgets.js";

export function load({ stack, options: { resource: path } }) {
  const absent = (problem) => (problem.status === 404 ? { path } : Promise.reject(problem));
  return path && stackView(stack, "resource", { path }).catch(absent);
}

export function view(resource, route) {
  const { path, tile } = resource;
  const close = {
    href: amended(route, { resource: null }),
    "aria-label": "Close",
    title: "Close",
    "aria-keyshortcuts": "Escape",
  };
  const link = (tab, text) =>
    h("a.button.small", { href: href({ stack: route.stack, tab, options: { inside: path } }) }, text);
  return h(
    "aside.panel",
    { key: path, tabindex: -1, "aria-label": `Resource ${path}`, "aria-keyshortcuts": "r" },
    h("header", h("h2", path), h("a.tool", close, icon("cross"))),
    h(
      "p.links",
      tile && badge(tile.state, tile.state === "drifted" ? "Drifted" : statusName(resource.status)),
      link("events", "Its events"),
      tile && tile.kind !== "leaf" && link("graph", "Open"),
    ),
    tile
      ? details(resource, route)
      : empty("pending", "It does not exist now", "It has yet to be created, or has been deleted."),
  );
}

function details(resource, route) {
  const { tile, reason, finding, placement } = resource;
  const { stdout, stderr, exit_code: exitCode, ...others } = tile.kind === "leaf" ? resource.attributes : {};
  const attributes = Object.entries(tile.kind === "leaf" ? others : resource.attributes);
  const isOld = tile.state === "failed" && exitCode == null; // Only a component keeps a failed run's output.
  return [
    finding &&
      part("What the last check found", [
        h("p.reason", finding.reason),
        h("ul.differences", finding.differences.map(difference)),
      ]),
    reason &&
      reason !== finding?.reason &&
      part("Reason", h("pre", { class: tile.state === "failed" && "problem" }, reason)),
    stderr && part("Standard error", output(stderr)),
    stdout && part(isOld ? "Output of the last run that succeeded" : "Standard output", output(stdout)),
    facts([
      exitCode != null && ["Exit code", asText(exitCode)],
      ["Type", resource.type],
      ["Status", resource.status],
      ["Changed", ago(resource.updated_at)],
      resource.physical_id && ["Id", resource.physical_id],
      resource.runs_on && ["Runs on", resourceLink(route, resource.runs_on)],
      placement && ["Host", placement.host],
      ...Object.entries(placement?.topology ?? {})
        .filter(([level]) => level !== "host")
        .map(([level, name]) => [capital(level), name]),
    ]),
    tile.kind !== "leaf" &&
      part("Inside", h("div.progress", tallyBar(tile.inside), tallyLegend(tile.inside))),
    neighbours("Depends on", resource.needs, route),
    neighbours("Needed by", resource.needed_by, route),
    attributes.length > 0 &&
      part(
        tile.kind === "template" ? "Outputs" : "Attributes",
        facts(attributes.map(([name, value]) => [name, h("pre.value", asText(value))])),
      ),
  ];
}

function difference({ name, wanted, found }) {
  return h(
    "li",
    h("code", name),
    facts([
      ["Wanted", h("pre.value.complete", asText(wanted))],
      ["Found", h("pre.value.drifted", asText(found))],
    ]),
  );
}

function part(title, content) {
  return h("section", { key: title }, h("h3", title), content);
}

/** It starts scrolled to the end, where the error usually is. */
function output(text) {
  return h("div.output", { tabindex: 0 }, h("pre", asText(text)));
}

function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

function neighbours(title, page, route) {
  const item = (tile) => h("li", mark(tile.state), resourceLink(route, tile.path));
  return page.total > 0 && part(title, [h("ul.neighbours", page.items.map(item)), andMore(page)]);
}
