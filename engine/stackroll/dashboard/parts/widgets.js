// Small pieces that several pages use.

import { h } from "../app/dom.js";
import { day, number, secondsSince, span, timeOfDay } from "../app/format.js";
import { amended, currentRoute } from "../app/route.js";
import { icon } from "./icons.js";

const TYPING_PAUSE = 150;
let typing;

export function ago(time) {
  const seconds = secondsSince(time);
  return h(
    "time",
    { datetime: time, title: `${day(time)}, ${timeOfDay(time)}` },
    seconds < 5 ? "just now" : `${span(seconds, 1)} ago`,
  );
}

export function empty(picture, title, ...advice) {
  return h("div.empty", icon(picture), h("h3", title), advice.length > 0 && h("p", advice));
}

/** Links that set one option. Each choice is its value, its name and perhaps a count. */
export function choices(route, option, all, chosen = route.options[option] ?? "") {
  const link = ([value, name, amount]) =>
    h(
      "a",
      {
        key: value,
        href: amended(route, { [option]: value, offset: null, before: null }),
        "aria-current": value === chosen && "true",
      },
      name,
      amount !== undefined && h("span.amount", { class: amount > 0 && value }, number(amount)),
    );
  return h("nav.choices", { "aria-label": option }, all.map(link));
}

export function searchBox(route, label) {
  const oninput = ({ target }) => {
    clearTimeout(typing);
    const go = () =>
      target.isConnected && location.replace(amended(currentRoute(), { search: target.value, offset: null }));
    typing = setTimeout(go, TYPING_PAUSE);
  };
  const input = {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    spellcheck: "false",
  };
  return h(
    "label.search",
    icon("search"),
    h("input", { ...input, value: route.options.search ?? "", oninput }),
    h("kbd", "/"),
  );
}

export function pager(route, { items, offset, total, limit }, ...more) {
  if (items.length === total) return null;
  const end = offset + items.length;
  const link = (text, to, possible) =>
    h("a.button.small", { href: possible && amended(route, { offset: to }) }, text);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span.muted", `${number(offset + 1)}–${number(end)} of ${number(total)}`),
    more,
    link("Previous", Math.max(0, offset - limit), offset > 0),
    link("Next", end, end < total),
  );
}

export function andMore({ items, total }, noun = "") {
  return total > items.length && h("span.muted.more", `and ${number(total - items.length)} more ${noun}`);
}

export function resourceLink(route, path) {
  return h("a.name", { href: amended(route, { resource: path }) }, path);
}

/** A resource as a square, or as a label where there is room. Only the first of a row is a tab stop. */
export function cell(route, { path, state, part = path }, index, { labelled, note }) {
  const words = `${path}: ${note}`;
  const attributes = {
    key: path,
    class: state,
    href: amended(route, { resource: part }),
    title: words,
    "aria-label": words,
  };
  return h(
    labelled ? "a.chip" : "a.cell",
    { ...attributes, tabindex: index > 0 && "-1", "data-step": true },
    labelled && [icon(state), h("span", path)],
  );
}

export function table(name, headings, rows) {
  return h(
    "table",
    { class: name },
    h(
      "thead",
      h(
        "tr",
        headings.map((text) => h("th", { scope: "col" }, text)),
      ),
    ),
    h("tbody", rows),
  );
}
