// Asks for a token, and keeps it once the server knows it.

import { get } from "../app/api.js";
import { h } from "../app/dom.js";
import { capital } from "../app/format.js";
import { keepToken } from "../app/token.js";

export function signIn(notice, { onSignedIn, onRefused }) {
  async function onsubmit(event) {
    event.preventDefault();
    const form = event.target;
    const given = form.elements.token.value.trim();
    try {
      await get("/views/caller", {}, { headers: { Authorization: `Bearer ${given}` } });
    } catch (problem) {
      return onRefused(
        problem.status === 401 ? "That token is unknown, or was revoked." : capital(problem.message),
      );
    }
    keepToken(given, { forGood: form.elements.keep.checked });
    onSignedIn();
  }

  const field = {
    id: "token",
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
    pattern: " *[!-~]+ *",
  };
  return h(
    "main.sign-in",
    { key: "sign-in" },
    h(
      "form.card",
      { onsubmit },
      h("img", { src: "icon.svg", alt: "" }),
      h("h1", "Sign in to stackroll"),
      notice && h("p.problem", { role: "alert" }, notice),
      h("label.field", "Token", h("input", field)),
      h("label.option", h("input", { id: "keep", type: "checkbox" }), "Stay signed in after this tab closes"),
      h("button.button.primary", "Sign in"),
    ),
    h(
      "p.muted",
      "To make a token, run this on the server's machine:",
      h("code", "stackroll token create --role approver"),
    ),
  );
}
