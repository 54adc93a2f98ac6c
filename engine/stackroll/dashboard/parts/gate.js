// An open gate: what it asks, until when, and the two answers.

import { submit } from "../app/api.js";
import { h } from "../app/dom.js";
import { count, number, secondsSince, span, timeOfDay } from "../app/format.js";
import { may, needing } from "../app/roles.js";
import { href } from "../app/route.js";
import { ask } from "./dialog.js";
import { icon } from "./icons.js";
import { andMore } from "./widgets.js";

const ASKED = { person: "a person", url: "its webhook", queue: "its queue", run: "its command" };
const SOON = 300;

export function gateCard(gate, caller, { withStack } = {}) {
  const role = gate.transport === "person" ? "approver" : "admin";
  const when = gate.when === "before_batch" ? "before" : "after";
  const button = (verdict, tone, key, ...label) =>
    h(
      "button.button",
      {
        class: tone,
        "aria-keyshortcuts": key,
        onclick: () => answer(gate, verdict),
        ...needing(caller, role),
      },
      label,
    );
  return h(
    "article.gate",
    { key: gate.gate, "aria-label": `Gate ${gate.name} of batch ${gate.batch}` },
    h(
      "div.question",
      h(
        "h3",
        withStack && [
          h("a", { href: href({ stack: gate.stack }), "data-step": true }, gate.stack),
          h("span.muted", " · "),
        ],
        `Gate ${gate.name}`,
        h(
          "span.muted",
          ` waits for ${ASKED[gate.transport]}, ${when} batch ${number(gate.batch)} of ${number(gate.batches)}`,
        ),
      ),
      h("p.members", members(gate)),
      gate.reason && h("p.reason", gate.reason),
    ),
    deadline(gate),
    h(
      "div.answers",
      button("approve", gate.transport === "person" && "primary", "a", icon("check"), "Approve"),
      button("abort", "risky", "x", icon("cross"), "Abort"),
      !may(caller, role) && h("p.muted", `Answering takes the role ${role}`),
    ),
  );
}

/** That a gate was decided by its own hook, or that it expired by timeout, goes without saying. */
export function verdictBy(verdict, by, gateName) {
  return by && verdict !== "expired" && by !== `hook ${gateName}` ? `${verdict} by ${by}` : verdict;
}

function members(gate) {
  return [gate.members.items.map((path) => h("code", path)), andMore(gate.members)];
}

function deadline(gate) {
  const left = -secondsSince(gate.deadline);
  return h(
    "div.deadline",
    { class: left < SOON && "soon" },
    h("time", { datetime: gate.deadline, title: timeOfDay(gate.deadline) }, `${span(left)} left`),
    h("span.muted", `then it ${gate.on_timeout === "abort" ? "aborts" : "approves"} by itself`),
  );
}

function answer(gate, verdict) {
  const approving = verdict === "approve";
  const overrides = gate.transport !== "person";
  const verb = approving ? "Approve" : "Abort";
  ask({
    title: `${verb} batch ${gate.batch} of ${gate.stack}?`,
    body: [
      h("p", approving ? effectOfApproval(gate) : effectOfAbort(gate)),
      h("p.members", members(gate)),
      overrides &&
        h("p.caution", `This overrides the hook of ${gate.name}, and is recorded under your name.`),
      h(
        "label.field",
        `Reason, for the record${overrides ? "" : " (optional)"}`,
        h("input", { name: "reason", required: overrides, maxlength: 4096, autocomplete: "off" }),
      ),
    ],
    confirm: `${verb} batch ${gate.batch}`,
    tone: approving ? "primary" : "danger",
    act: ({ reason }) => submit({ action: "verdict", gate: gate.gate, verdict, reason }),
  });
}

function effectOfApproval(gate) {
  const these = count(gate.members.total, "member");
  return gate.when === "before_batch"
    ? `Work begins on ${these}, and ${number(gate.in_service)} stay in service meanwhile.`
    : `You accept the change to ${these}, and the rollout goes on.`;
}

function effectOfAbort(gate) {
  const then =
    gate.on_abort === "hold"
      ? "everything stays as it is until someone resumes or rolls back"
      : "what it has changed is rolled back";
  return `The ${gate.rollback ? "rollback" : "rollout"} stops at once, and ${then}.`;
}
