// A rollout: a card for each of its pools.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { amended } from "../app/route.js";
import { batchTable } from "../parts/batches.js";
import { progressGauge, serviceGauge } from "../parts/gauges.js";
import { STATE_OF, badge } from "../parts/status.js";
import { ago, andMore, empty, pager } from "../parts/widgets.js";

const ENDINGS = { IN_PROGRESS: "In progress", COMPLETE: "Completed", FAILED: "Stopped" };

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
  const { operation, action, revision, status } = rollout;
  const title = `${action === "ROLLBACK" ? "Rollback to" : "Rollout of"} revision ${revision}`;
  const latest = h("a.button.small", { href: amended(ownRoute, { offset: null }) }, "Latest batch");
  return h(
    "section.card.pool",
    { key: `${operation} ${pool.policy}`, "aria-label": title },
    h(
      "header",
      h(
        "div",
        h("h2", title, badge(STATE_OF[status], ENDINGS[status])),
        h("p.muted", "Policy ", h("span.name", pool.policy), " · began ", ago(rollout.started_at)),
      ),
      progressGauge(pool),
      pool.size !== null && serviceGauge(pool),
    ),
    batchTable(pool, route, { ended: status !== "IN_PROGRESS" }),
    pager(ownRoute, pool.batches, ownRoute.options.offset && latest),
  );
}
