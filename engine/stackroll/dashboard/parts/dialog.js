// A modal question. It is drawn apart from the page, so a live update cannot change what is being asked.

import { h, render } from "../app/dom.js";
import { capital } from "../app/format.js";

/** `act` gets the form's fields. The dialog closes when that succeeds, and otherwise says why it did not. */
export function ask({ title, body, confirm, tone = "primary", act, dismiss = "Go back" }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();

  async function onsubmit(event) {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target));
    draw({ busy: true });
    await act(fields).then(
      () => dialog.close(),
      (problem) => draw({ problem }),
    );
  }

  function draw({ busy, problem }) {
    const buttons = [
      h("button.button", { type: "button", onclick: () => dialog.close() }, dismiss),
      confirm && h("button.button", { class: tone, disabled: busy }, confirm),
    ];
    const refusal = problem && h("p.problem", { role: "alert", key: "problem" }, capital(problem.message));
    render(dialog, h("form", { onsubmit }, h("h2", title), body, refusal, h("footer", buttons)));
  }

  draw({});
  dialog.showModal();
}

export function option(type, name, title, explanation, attributes = {}) {
  return h(
    "label.option",
    h("input", { type, name, ...attributes }),
    h("span", h("b", title), h("span.muted", explanation)),
  );
}

export function tell(problem) {
  ask({ title: "That did not work", body: h("p.problem", capital(problem.message)), dismiss: "Close" });
}
