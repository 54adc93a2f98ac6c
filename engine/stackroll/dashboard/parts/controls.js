// The ways to stop a stack's operation, and to go on.

import { submit } from "../app/api.js";
import { h } from "../app/dom.js";
import { needing } from "../app/roles.js";
import { ask, option } from "./dialog.js";
import { icon } from "./icons.js";
import { actionOf, isRunning } from "./status.js";

export function controls(stack, caller) {
  const running = isRunning(stack);
  const unfinished = stack.held || ["UPDATE_FAILED", "ROLLBACK_FAILED"].includes(stack.status);
  const button = (label, picture, act, attributes) =>
    h(
      "button.button",
      { key: label, onclick: () => act(stack), ...attributes, ...needing(caller, "member") },
      icon(picture),
      label,
    );
  return h(
    "div.controls",
    stack.paused || stack.held
      ? button("Resume", "play", resume, { class: "primary", "aria-keyshortcuts": "p" })
      : stack.rolling.length > 0 && button("Pause", "pause", pause, { "aria-keyshortcuts": "p" }),
    running && button("Cancel", "stop", cancel, { class: "risky", "aria-keyshortcuts": "c" }),
    stack.state === "drifted" && button("Repair", "check", repair, { class: "primary" }),
    !running && !unfinished && button("Check for drift", "search", check),
    unfinished && button("Roll back", "undo", rollBack),
  );
}

/** The job is refused if a newer revision has come since the user looked. */
function order(stack, job) {
  return submit({ stack: stack.name, if_revision: stack.revision, ...job });
}

function pause(stack) {
  ask({
    title: `Pause ${stack.name}?`,
    body: h(
      "p",
      "The open batch finishes, and no other starts until someone resumes. An open gate keeps its deadline.",
    ),
    confirm: "Pause the rollout",
    act: () => order(stack, { action: "pause" }),
  });
}

function resume(stack) {
  ask({
    title: `Resume ${stack.name}?`,
    body: h("p", `It goes on to revision ${stack.revision} from where it stopped.`),
    confirm: "Resume the rollout",
    act: () => order(stack, { action: "resume" }),
  });
}

function cancel(stack) {
  const undoable = {
    UPDATE: "The whole stack returns to the last revision that completed.",
    CREATE: "All that it has created is deleted.",
  };
  const undoing = undoable[actionOf(stack)];
  ask({
    title: `Cancel the operation on ${stack.name}?`,
    body: [
      h(
        "p",
        "Nothing more starts, and the actions that are running finish. Members that the open batch has begun to change stay out of service.",
      ),
      undoing && option("checkbox", "rollback", "Then roll back", undoing),
    ],
    confirm: "Cancel the operation",
    tone: "danger",
    act: ({ rollback }) => order(stack, { action: "cancel", rollback: Boolean(rollback) }),
  });
}

function check(stack) {
  ask({
    title: `Check ${stack.name} for drift?`,
    body: h(
      "p",
      "Each resource is compared with the world, and none is changed. The next update mends what is found.",
    ),
    confirm: "Check",
    act: () => order(stack, { action: "check" }),
  });
}

function repair(stack) {
  ask({
    title: `Repair ${stack.name}?`,
    body: [
      h(
        "p",
        "It is checked again, and what has drifted is updated or replaced, by the batches of its policies.",
      ),
      option(
        "checkbox",
        "destroy",
        "Replace stateful resources if need be",
        "Otherwise the repair stops before it would lose data.",
      ),
    ],
    confirm: "Repair",
    act: ({ destroy }) => order(stack, { action: "check", repair: true, allow_destroy: Boolean(destroy) }),
  });
}

export function rollBack(stack, revision) {
  ask({
    title: `Roll ${stack.name} back?`,
    body: [
      h(
        "p",
        `The whole stack returns to ${revision ? `revision ${revision}` : "the last revision that completed"}, by the batches of its policies.`,
      ),
      option(
        "checkbox",
        "destroy",
        "Delete stateful resources if need be",
        "Otherwise the rollback holds before it would lose data.",
      ),
    ],
    confirm: "Roll back",
    tone: "danger",
    act: ({ destroy }) => order(stack, { action: "rollback", revision, allow_destroy: Boolean(destroy) }),
  });
}
