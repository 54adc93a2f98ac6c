// Each revision: who applied it, what became of it, and the way back to it.

import { stackView } from "../app/api.js";
import { h } from "../app/dom.js";
import { needing } from "../app/roles.js";
import { changesButton } from "../parts/changes.js";
import { rollBack } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { badge, isRunning } from "../parts/status.js";
import { ago, pager, table } from "../parts/widgets.js";

const PER_PAGE = 25;

export async function load({ stack }) {
  const [history, { entries }] = await Promise.all([
    stackView(stack, "history"),
    stackView(stack, "timeline", { only: "operations" }),
  ]);
  return { history, entries };
}

export function view({ history, entries }, route, context) {
  const offset = Number(route.options.offset) || 0;
  const items = history.toReversed().slice(offset, offset + PER_PAGE);
  const failureOf = ({ revision }) =>
    entries.find(({ kind, data }) => kind === "operation.failed" && data.revision === revision)?.data.reason;
  return h(
    "section.card",
    table(
      "revisions",
      ["Revision", "Outcome", "Details", "Applied", ""],
      items.map((one) => row(one, failureOf(one), context)),
    ),
    pager(route, { items, offset, total: history.length, limit: PER_PAGE }),
  );
}

function row({ revision, author, created_at: time, completed, current }, failure, { stack, caller }) {
  const back = {
    onclick: () => rollBack(stack, revision),
    "aria-label": `Roll back to revision ${revision}`,
    ...needing(caller, "member"),
  };
  const unfinished =
    current && isRunning(stack) ? badge("running", "In progress") : badge("failed", "Not reached");
  return h(
    "tr",
    { key: revision },
    h("td", h("b", revision), current && h("span.tag", "current")),
    h("td", completed ? badge("complete", "Completed") : unfinished),
    h("td.muted.clipped", { title: !completed && failure }, !completed && failure),
    h("td.figure", ago(time), h("span.muted", ` by ${author}`)),
    h(
      "td",
      h(
        "div.controls",
        changesButton(stack, revision, "Changes"),
        completed && !current && h("button.button.small", back, icon("undo"), "Roll back"),
      ),
    ),
  );
}
