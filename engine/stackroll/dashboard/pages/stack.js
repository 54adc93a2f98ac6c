// One stack: what is happening, then a tab, and perhaps a resource beside them.

import { Problem, stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { capital } from "../app/format.js";
import { currentRoute, href } from "../app/route.js";
import { controls } from "../parts/controls.js";
import { badge, isRunning, stackStatusName } from "../parts/status.js";
import { empty } from "../parts/widgets.js";
import * as events from "./events.js";
import * as graph from "./graph.js";
import { now } from "./now.js";
import * as placement from "./placement.js";
import * as resource from "./resource.js";
import * as resources from "./resources.js";
import * as revisions from "./revisions.js";
import * as rollout from "./rollout.js";

const TABS = new Map(Object.entries({ rollout, graph, resources, events, placement, revisions }));

export async function load(route) {
  const overview = stackView(route.stack, "overview");
  if (!TABS.has(route.tab)) chooseTab(route, await overview);
  const [stack, tab, opened] = await Promise.all([overview, loadTab(route), resource.load(route)]);
  return { stack, tab, opened };
}

/** A tab that cannot be shown must not take the gates and the controls with it. */
async function loadTab(route) {
  const tab = TABS.get(route.tab);
  try {
    const data = await tab.load(route);
    return (context) => tab.view(data, route, context);
  } catch (problem) {
    if (!(problem instanceof Problem) || problem.isOutage) throw problem;
    return () => h("div.card", empty("warning", capital(problem.message)));
  }
}

/** It goes in the address, so that the page does not change tabs when the rollout ends. */
function chooseTab(route, stack) {
  route.tab = stack.rolling.length || stack.held || stack.status.startsWith("ROLLBACK") ? "rollout" : "graph";
  if (currentRoute().stack === route.stack && !TABS.has(currentRoute().tab))
    history.replaceState(null, "", href(route));
}

export const isAtRest = ({ stack }) => !isRunning(stack);
export const title = ({ stack }) => `${stack.name}: ${stackStatusName(stack)}`;

export function view({ stack, tab, opened }, route, caller) {
  const link = (name, index) =>
    h(
      "a",
      {
        href: href({ stack: route.stack, tab: name }),
        "aria-current": name === route.tab && "page",
        "aria-keyshortcuts": index + 1,
      },
      name,
    );
  return [
    h(
      "header.heading",
      h(
        "div",
        h("h1", stack.name, badge(stack.state, stackStatusName(stack))),
        stack.description && h("p.muted", stack.description),
      ),
      controls(stack, caller),
    ),
    now(stack, route, caller),
    h("nav.tabs", { "aria-label": "Views" }, [...TABS.keys()].map(link)),
    h("div.tab", { key: route.tab }, tab({ stack, caller })),
    opened && resource.view(opened, route),
  ];
}
