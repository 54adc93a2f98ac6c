// What surrounds every page: where you are, who you are, and whether what you see is live.

import { h } from "../app/dom.js";
import { capital, timeOfDay } from "../app/format.js";
import { switchTheme } from "../app/theme.js";
import { token } from "../app/token.js";
import { showHelp } from "../parts/help.js";
import { icon } from "../parts/icons.js";
import { empty } from "../parts/widgets.js";

export function shell({ caller, shown, refused, outage, loading }, signOut) {
  const stack = (shown ?? refused)?.route.stack;
  return [
    h(
      "header.top",
      { class: loading && "loading" },
      h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "" }), h("span", "stackroll")),
      h(
        "nav.trail",
        { "aria-label": "Where you are" },
        h("a", { href: "#/", "aria-keyshortcuts": "s" }, "Stacks"),
        stack && [icon("next"), h("b", stack)],
      ),
      (shown || outage) &&
        h(
          "span.pulse",
          { class: outage ? "failed" : "complete", role: "status" },
          outage ? "Reconnecting" : "Live",
        ),
      caller && h("span.caller", h("b", caller.name), h("span.muted", `${caller.role} of ${caller.project}`)),
      tool("Keyboard shortcuts", "keys", showHelp, "?"),
      tool("Light or dark", "theme", switchTheme, "t"),
      token() && tool("Sign out", "leave", signOut),
    ),
    outage && outageNotice(outage, shown),
    h(
      "main",
      { key: stack, class: outage && "stale", "aria-busy": loading && "true" },
      shown?.page.view(shown.data, shown.route, caller),
      refused &&
        h(
          "div.card",
          empty(
            "search",
            capital(refused.problem.message),
            refused.problem.status === 404 && "It may have been deleted. ",
            h("a", { href: "#/" }, "See all stacks"),
          ),
        ),
    ),
  ];
}

function tool(label, picture, onclick, key) {
  return h(
    "button.tool",
    { key: label, title: label, "aria-label": label, "aria-keyshortcuts": key, onclick },
    icon(picture),
  );
}

function outageNotice(outage, shown) {
  const age = shown && `This is how things stood at ${timeOfDay(shown.at)}.`;
  return h("p.outage", { role: "alert" }, icon("warning"), h("b", `${capital(outage.message)}.`), age);
}
