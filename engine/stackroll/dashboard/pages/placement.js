// Where the servers are: a card for each rack, or for each domain of another level.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { capital, count } from "../app/format.js";
import { icon } from "../parts/icons.js";
import { STATE_NAMES } from "../parts/status.js";
import { andMore, cell, choices, empty, pager } from "../parts/widgets.js";

const MOST_LABELS = 6;

export function load({ stack, options: { by, offset } }) {
  return stackView(stack, "placement", { by, offset });
}

export function view({ levels, by, servers, domains }, route) {
  if (!servers) {
    return h(
      "div.card",
      empty(
        "rack",
        "No placed servers",
        "Servers that get a host from the inventory, such as ",
        h("code", "Fleet::Server"),
        ", appear here by rack.",
      ),
    );
  }
  const labelled = domains.items.every((domain) =>
    domain.hosts.items.every((host) => host.servers.total <= MOST_LABELS),
  );
  return h(
    "section.card",
    h(
      "div.toolbar",
      h("p.trail", h("b", count(servers, "server")), ` in ${count(domains.total, by)}`),
      choices(
        route,
        "by",
        levels.map((level) => [level, capital(level)]),
        by,
      ),
    ),
    h(
      "div.domains",
      domains.items.map((domain) => domainCard(domain, by, route, labelled)),
    ),
    pager(route, domains),
  );
}

function domainCard({ name, servers, hosts }, level, route, labelled) {
  const server = (one, index) =>
    cell(route, one, index, { labelled, note: `${one.flavor}, ${STATE_NAMES[one.state].toLowerCase()}` });
  const host = (one) =>
    h(
      "li",
      { key: one.name },
      h("span.muted.host", { title: one.name }, one.name),
      h("div.cells", one.servers.items.map(server), andMore(one.servers)),
    );
  return h(
    "section.domain",
    { key: name, "aria-label": `${level} ${name ?? "unknown"}` },
    h("h3", icon("rack"), h("span", name ?? `No ${level}`), h("span.muted", count(servers, "server"))),
    h("ul", hosts.items.map(host)),
    andMore(hosts, "hosts"),
  );
}
